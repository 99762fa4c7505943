"""A retail agent whose only gate is prose."""
