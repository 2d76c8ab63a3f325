"""Held-out evidence on every label, without being told the noise rate. See docs/methods.md."""
