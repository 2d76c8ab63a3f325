"""The options of `scan` and `train`."""

SETTING_OF = {
    "method": "method",
    "backbone": "model.backbone",
    "image_size": "model.image_size",
    "weights": "model.weights",
    "noise": "noise",
    "remove": "remove",
    "device": "device",
    "seed": "seed",
    "compare": "compare",
}


def with_flags(message: str) -> str:
    """The core names a setting in backticks. On the command line, its flag is of more use."""
    for name, setting in (SETTING_OF | {"preset": "preset"}).items():
        message = message.replace(f"`{setting}`", "--" + name.replace("_", "-"))
    return message
