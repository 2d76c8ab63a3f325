"""Looking at images and deciding on their labels, one key each."""

from o2utui.ui.review.screen import ReviewApp, ReviewScreen

__all__ = ["ReviewApp", "ReviewScreen"]
