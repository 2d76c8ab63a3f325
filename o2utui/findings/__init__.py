"""Duplicates, leaks and outliers. See docs/findings.md."""
