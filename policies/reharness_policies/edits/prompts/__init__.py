"""The sentences of prompts, the rules among them, and their way to the model."""
