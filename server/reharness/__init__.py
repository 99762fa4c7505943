"""Improve an agent by revising its harness, not its model."""

from reharness.context import Context

__all__ = ["Context"]
