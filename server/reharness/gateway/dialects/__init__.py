"""The model APIs that an agent may speak."""
