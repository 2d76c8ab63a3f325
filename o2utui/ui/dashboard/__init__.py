"""The live view of a run, drawn from its folder alone."""
