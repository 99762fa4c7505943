"""Validation errors as text."""

from pydantic import ValidationError


def describe(error: Exception, unknown: str = "unknown key") -> str:
    """Name each wrong field and its fault, without the value, which may be a secret or a hidden case."""
    if not isinstance(error, ValidationError):
        return str(error)
    return "; ".join(
        f"`{'.'.join(map(str, fault['loc'])):.80}`: " * bool(fault["loc"])
        + (unknown if fault["type"] == "extra_forbidden" else fault["msg"])
        for fault in error.errors()[:10]
    )
