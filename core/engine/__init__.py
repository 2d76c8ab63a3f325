"""The training loop, and the hardware that it keeps out of the methods."""
