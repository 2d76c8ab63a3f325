"""Find the wrong labels in an image dataset and train in spite of them."""

from typing import TYPE_CHECKING, Any

from o2utui.core.errors import UserError

if TYPE_CHECKING:
    from o2utui.api import Result, load_model, predict, scan, train

__all__ = ["Result", "UserError", "load_model", "predict", "scan", "train"]


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that the command line starts at once."""
    if name not in __all__:
        raise AttributeError(name)
    from o2utui import api

    return getattr(api, name)
