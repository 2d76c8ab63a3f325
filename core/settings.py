"""From a preset and overrides to checked `Settings`."""

import difflib
import math
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import asdict, is_dataclass, replace
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import numpy as np

from o2utui.core.config import Settings
from o2utui.core.errors import UserError
from o2utui.core.noise import parse_noise

_PRESETS = resources.files("o2utui.presets")


def preset_names() -> list[str]:
    return sorted(file.name[:-5] for file in _PRESETS.iterdir() if file.name.endswith(".toml"))


def preset_text(name: str) -> str:
    if name in preset_names():
        return (_PRESETS / f"{name}.toml").read_text("utf-8")
    if Path(name).is_file():
        return Path(name).read_text("utf-8-sig", errors="replace")
    raise UserError(f"No preset or file {name}.{_nearest(name, preset_names())} See: o2u presets")


def resolve(
    preset: str | Settings = "quick", overrides: Mapping[str, Any] | None = None
) -> Settings:
    """The preset, then `overrides` by dotted key, with `scale` applied."""
    overrides = _changes(overrides or {})
    if weights := overrides.get("model.weights"):
        if not Path(weights).is_file():
            raise UserError(f"--weights {weights} is not a file.")
        overrides["model.weights"] = str(Path(weights).absolute())
    base = _preset_values(preset) if isinstance(preset, str) else dict(flatten(asdict(preset)))
    settings = _scaled(from_dict(base | overrides))
    if settings.noise:
        parse_noise(settings.noise)
    if settings.method.startswith("coteaching") and settings.remove is None:
        raise UserError("Co-teaching must be told the noise rate: add --remove FRACTION.")
    if (
        settings.method in ("auto", "dst", "dividemix")
        and settings.dst.warmup >= settings.dst.epochs
    ):
        raise UserError("dst.epochs includes the warm-up, so it must be above dst.warmup.")
    return settings


def from_dict(values: Mapping[str, Any]) -> Settings:
    """Nested or dotted keys. What is left out keeps its default."""
    settings = Settings()
    known = [key for key, _ in flatten(asdict(settings))]
    for key, value in flatten(values):
        if key not in known:
            raise UserError(f"There is no setting {key}.{_nearest(key, known)}")
        settings = _with(settings, key.split("."), value, key)
    return settings


def parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise UserError(f"--set {text}: write KEY=VALUE, as in o2u.cycles=4.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value.strip()  # a word needs no quotes


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _preset_values(name: str) -> dict[str, Any]:
    try:
        values = tomllib.loads(preset_text(name))
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{name} is not valid TOML: {error}") from error
    base = values.pop("extends", None)
    if base is not None and base not in preset_names():
        raise UserError(f"{name} extends {base}, which is not a built-in preset.")
    return (_preset_values(base) if base else {}) | _changes(values)


def _changes(values: Mapping[str, Any]) -> dict[str, Any]:
    changes = {k: v.item() if isinstance(v, np.generic) else v for k, v in flatten(values)}
    if changes.keys() & {"model.backbone", "model.image_size"}:
        changes.setdefault("model.small_image_size", 0)  # it suits the default backbone only
    return changes


def _with(section: Any, path: list[str], value: Any, key: str) -> Any:
    current = getattr(section, path[0])
    if is_dataclass(current):
        return replace(section, **{path[0]: _with(current, path[1:], value, key)})
    kind = get_type_hints(type(section), include_extras=True)[path[0]]
    return replace(section, **{path[0]: _checked(kind, value, key)})


def _checked(kind: Any, value: Any, key: str) -> Any:
    options = get_args(kind)
    if type(None) in options:
        return None if value is None else _checked(options[0], value, key)
    if get_origin(kind) is Literal:
        valid, wanted = value in options, f"one of {', '.join(options)}"
    elif get_origin(kind) is Annotated:
        number, (low, high) = options
        typed = isinstance(value, int | number) and not isinstance(value, bool)
        valid = typed and math.isfinite(value) and low <= value <= (high or math.inf)
        wanted = f"{'a whole' if number is int else 'a'} number " + (
            f"from {low} to {high}" if high else "above 0" if 0 < low < 1 else f"of at least {low}"
        )
    else:
        valid, wanted = isinstance(value, kind), "true or false" if kind is bool else "text"
    if not valid:
        raise UserError(f"{key} must be {wanted}, not {value!r}.")
    return value


def _scaled(settings: Settings) -> Settings:
    def fewer(count: int, least: int = 1) -> int:
        return max(least, round(count * settings.scale))

    if settings.scale == 1:
        return settings
    train, o2u, dst = settings.train, settings.o2u, settings.dst
    cyclical_epochs = fewer(o2u.cycles * o2u.cycle_length, 2)
    length = min(o2u.cycle_length, cyclical_epochs)  # whole cycles only
    return replace(
        settings,
        train=replace(train, epochs=fewer(train.epochs)),
        o2u=replace(
            o2u,
            pretrain=replace(o2u.pretrain, epochs=fewer(o2u.pretrain.epochs)),
            cycles=round(cyclical_epochs / length),
            cycle_length=length,
        ),
        dst=replace(dst, warmup=fewer(dst.warmup), epochs=fewer(dst.epochs, fewer(dst.warmup) + 1)),
    )


def _nearest(word: str, known: list[str]) -> str:
    close = [key for key in known if key.endswith(f".{word}")]
    close += difflib.get_close_matches(word, known, n=1, cutoff=0.3)
    return f" Did you mean {close[0]}?" if close else ""
