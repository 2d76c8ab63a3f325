"""The run folder: launch, state, verdicts, export."""
