"""Textual screens and plain Rich output."""
