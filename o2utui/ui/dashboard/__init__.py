"""The live view of a run, drawn from its folder alone."""

from o2utui.ui.dashboard.app import watch

__all__ = ["watch"]
