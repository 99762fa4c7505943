"""A coding agent whose gate is a subclass and a YAML file."""
