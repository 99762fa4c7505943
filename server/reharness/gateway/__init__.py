"""The only way from the sandbox to a model."""
