"""The trained model: one safetensors file with its class names and preprocessing."""

import json
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from PIL import Image
from torch import Tensor, nn

from o2utui.core.dataset import Split, square
from o2utui.core.engine.batches import Pixels
from o2utui.core.engine.hardware import Hardware
from o2utui.core.errors import UserError
from o2utui.core.files import replacing
from o2utui.core.inputs.loading import Inputs
from o2utui.core.inputs.pixels import Failures
from o2utui.core.models.heads import Head
from o2utui.core.settings import Model

FORMAT = 2


@dataclass(frozen=True)
class Prediction:
    path: str
    label: str
    confidence: float
    second_label: str


class Classifier(nn.Module):
    """Normalised images, or embeddings if it was trained on those, to logits over `classes`."""

    def __init__(
        self, card: dict[str, Any], networks: list[nn.Module], backbone: nn.Module | None
    ) -> None:
        super().__init__()
        self.card, self.classes = card, card["classes"]
        self.backbone, self.networks = backbone or nn.Identity(), nn.ModuleList(networks)
        width = card["embedding_width"] or 0
        self.centre, self.scale = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(width))
        self.eval()

    def forward(self, inputs: Tensor) -> Tensor:
        return self.classify(self.backbone(inputs))

    def classify(self, inputs: Tensor) -> Tensor:
        """From the frozen backbone's embeddings, if there is one; else the same as calling it."""
        if self.card["embedding_width"]:
            inputs = (inputs - self.centre) * self.scale
        return torch.stack([network(inputs) for network in self.networks]).mean(0)

    def preprocess(self, image: Image.Image) -> Tensor:
        """An RGB picture as the [3, size, size] input."""
        card = self.card
        pixels = torch.tensor(square(image, card["image_size"] + card["margin"]))
        prepare = Pixels(
            size=card["image_size"], mean=card["mean"], std=card["std"], device=pixels.device
        )
        return prepare(pixels[None], augment=False)[0]

    def save(self, path: Path) -> None:
        tensors = {name: value.cpu().contiguous() for name, value in self.state_dict().items()}
        with replacing(path) as file:
            file.write(safetensors.torch.save(tensors, {"o2u": json.dumps(self.card)}))


def assemble(networks: list[nn.Module], inputs: Inputs) -> Classifier:
    model, scaling = inputs.model, inputs.scaling
    card: dict[str, Any] = {
        "format": FORMAT,
        "classes": inputs.classes,
        "networks": len(networks),
        "embedding_width": scaling and len(scaling.centre),
        "hidden": model.hidden,
        "backbone": None,
    }
    backbone = None
    if inputs.train.split.images is not None:
        from o2utui.core.models.backbones import create_backbone, normalisation

        card |= {"backbone": model.backbone, "image_size": model.image_size, "margin": model.margin}
        card["depths"] = model.depths and model.frozen
        card |= normalisation(model.backbone)
        backbone = create_backbone(model) if scaling else None
    classifier = Classifier(card, networks, backbone).cpu()
    if scaling:
        classifier.centre.copy_(torch.from_numpy(scaling.centre))
        classifier.scale.copy_(torch.from_numpy(scaling.scale))
    return classifier


def load(path: Path) -> Classifier:
    try:
        with safetensors.safe_open(path, "pt") as file:
            card = json.loads((file.metadata() or {})["o2u"])
        tensors = safetensors.torch.load_file(path)
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise UserError(
            f"{path} is damaged, or is not a model that o2u wrote ({error})."
        ) from error
    if card["format"] > FORMAT:
        raise UserError(
            f"{path} has model format {card['format']}; this o2u reads {FORMAT}. Upgrade o2u."
        )

    if card["format"] == 1:  # one scale for all values, and only the backbone's own output
        tensors["scale"] = tensors["scale"].expand(card["embedding_width"] or 0)
        card |= {"format": 2, "depths": False}

    def timm_model(classes: int) -> nn.Module:
        from o2utui.core.models.backbones import create_backbone

        return create_backbone(_model_of(card), classes, load_weights=False)

    width, classes = card["embedding_width"], len(card["classes"])
    networks = [
        Head(width, card["hidden"], classes) if width else timm_model(classes)
        for _ in range(card["networks"])
    ]
    classifier = Classifier(card, networks, timm_model(0) if width and card["backbone"] else None)
    classifier.load_state_dict(tensors)
    return classifier


def predict(
    classifier: Classifier, split: Split, hardware: Hardware
) -> Iterator[tuple[list[Prediction], list[tuple[str, str]]]]:
    """For each batch, its predictions, and the id and reason of each unreadable image."""
    classes = classifier.classes
    for rows, logits, failures in _logits(classifier, split, hardware):
        best = logits.softmax(1).topk(2)
        answers = zip(rows, best.indices.tolist(), best.values[:, 0].tolist(), strict=True)
        predictions = [
            Prediction(split.ids[row], classes[first], confidence, classes[second])
            for row, (first, second), confidence in answers
            if row not in failures
        ]
        yield predictions, [(split.ids[row], reason) for row, reason in failures.items()]


@torch.no_grad()
def _logits(
    classifier: Classifier, split: Split, hardware: Hardware
) -> Iterator[tuple[Any, Tensor, Failures]]:
    width, rows = classifier.card["embedding_width"], range(len(split.ids))
    if split.embeddings is not None:
        if split.embeddings.shape[1] != width:
            takes = f"embeddings of {width} values" if width else "images"
            raise UserError(
                f"This model takes {takes}, not embeddings of {split.embeddings.shape[1]}."
            )
        for start in rows[::4096]:
            part = torch.from_numpy(split.embeddings[start : start + 4096].astype(np.float32))
            yield rows[start : start + 4096], classifier.classify(part), {}
        return
    if split.images is None or classifier.card["backbone"] is None:
        raise UserError("This model was trained on embeddings, so it cannot read images.")
    from o2utui.core.inputs.inference import Inference

    network = deepcopy(classifier.backbone if width else classifier)
    encoder = Inference(network, _model_of(classifier.card), hardware)
    for some, outputs, failures in encoder(split.images, rows):
        values = torch.from_numpy(outputs)
        yield some, classifier.classify(values) if width else values, failures


def _model_of(card: dict[str, Any]) -> Model:
    return Model(**{key: card[key] for key in ("backbone", "image_size", "margin", "depths")})
