"""Backbones, the papers' networks, heads and the saved classifier."""
