"""Rules that are written in prompts: which they are, that they arrive, and that nothing takes them back."""
