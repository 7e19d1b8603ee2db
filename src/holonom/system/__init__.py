"""The compiled equations of a model, and its assembled start."""
