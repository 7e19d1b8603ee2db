"""Questions asked of a model, beyond one run."""
