"""timm models by name, with their weights found quickly or a clear word on why not."""

from typing import Any

import huggingface_hub as hub
import timm
from torch import nn

import o2utui.core.models.networks  # noqa: F401  (registers them)
from o2utui.core.errors import UserError
from o2utui.core.models.taps import tap
from o2utui.core.settings import Model

_WEIGHTS_FILE = "model.safetensors"


def create_backbone(model: Model, classes: int = 0, load_weights: bool = True) -> nn.Module:
    """With no classes it returns embeddings."""
    card, options = _card(model.backbone), dict[str, Any]()
    if card.fixed_input_size:
        options["img_size"] = model.image_size
    if model.weights and model.backbone.startswith("o2u_"):
        raise UserError(f"{model.backbone} trains from scratch and takes no `model.weights`.")
    pretrained = load_weights and (model.pretrained or model.weights is not None)
    if pretrained and not (file := model.weights or _cached_weights(model.backbone)):
        _check_reachable(model.backbone)
    elif pretrained:
        options["pretrained_cfg_overlay"] = {"file": file}
    try:
        network = timm.create_model(model.backbone, pretrained, num_classes=classes, **options)
    except Exception as error:  # each file format fails in its own way
        if model.weights is None:
            raise
        cause = str(error).strip().splitlines()[0][:200]
        raise UserError(f"{model.weights} has no weights for {model.backbone}: {cause}") from error
    patch = getattr(getattr(network, "patch_embed", None), "patch_size", (1,))[0]
    if model.image_size % patch:
        raise UserError(
            f"{model.backbone} would crop {model.image_size} px: "
            f"`model.image_size` must be a multiple of {patch}."
        )
    if model.backbone == "o2u_cnn9" and model.image_size < 28:
        raise UserError("o2u_cnn9 needs `model.image_size` of at least 28.")
    if model.depths and not classes:
        tap(network)
    return network


def is_obtainable(name: str) -> bool:
    """Whether the weights are in the cache or can be downloaded."""
    try:
        if not _cached_weights(name):
            _check_reachable(name)
    except UserError:
        return False
    return True


def normalisation(name: str) -> dict[str, Any]:
    card = _card(name)
    return {"mean": card.mean, "std": card.std}


def _card(name: str) -> Any:
    if not timm.is_model(name):
        raise UserError(
            f"`model.backbone` {name} is not a timm model. timm.list_models() names them."
        )
    try:
        return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        raise UserError(f"`model.backbone` {name}: {error}") from error


def _repository(name: str) -> str:
    if not (repository := _card(name).hf_hub_id):
        raise UserError(
            f"{name} has no weights to download. Give `model.weights`, or use `preset` cnn."
        )
    return repository


def _cached_weights(name: str) -> str | None:
    """timm would ask the network first, and stall without one."""
    found = hub.try_to_load_from_cache(_repository(name), _WEIGHTS_FILE)
    return found if isinstance(found, str) else None


def _check_reachable(name: str) -> None:
    """One quick try: a download that cannot start retries for minutes."""
    repository = _repository(name)
    try:
        connect_and_read: Any = (5, 300)
        hub.get_hf_file_metadata(
            hub.hf_hub_url(repository, _WEIGHTS_FILE), timeout=connect_and_read
        )
    except hub.errors.EntryNotFoundError:
        pass  # published in another format, which timm finds
    except Exception as error:  # the HTTP client differs between versions of the hub library
        raise UserError(
            f"The weights of {name} are not cached and cannot be downloaded "
            f"({type(error).__name__}). Fetch {_WEIGHTS_FILE} from huggingface.co/{repository} and "
            "pass it as `model.weights`, or use `preset` cnn, which needs no download."
        ) from error
