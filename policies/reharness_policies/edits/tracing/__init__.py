"""Pins the code that the findings depend on, and compares two revisions by their pins."""
