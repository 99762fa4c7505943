"""The only door from the sandbox to a model."""
