"""Improve an agent by revising its harness, not its model."""
