"""Checks a request against the TypedDicts of its SDK, and allows no key that they lack."""

import types
import typing
from collections.abc import Mapping
from functools import cache

from typing_extensions import get_type_hints, is_typeddict

hints_of = cache(get_type_hints)


def mismatch(value, hint, place="request"):
    """Say where a value departs from a type, or return None. As for the APIs, null is the same as absent."""
    hint = getattr(hint, "__value__", hint)
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if value is None or hint in (object, typing.Any):
        return None
    if origin in (typing.Union, types.UnionType):
        faults = [mismatch(value, option, place) for option in arguments]
        return None if None in faults else max(faults, key=lambda fault: ("Invalid" not in fault, len(fault)))
    if origin is typing.Literal:
        return None if value in arguments else f"Invalid value for {place}"
    if is_typeddict(hint) and isinstance(value, dict):
        fields = hints_of(hint)
        faults = (mismatch(value[name], fields[name], f"{place}.{name}") for name in value if name in fields)
        unknown = (f"Unknown parameter: {place}.{name}" for name in value.keys() - fields if value[name] is not None)
        return next(filter(None, (*faults, *unknown)), None)
    if origin is not None and issubclass(origin, Mapping) and isinstance(value, dict):
        return next(filter(None, (mismatch(inner, arguments[1], place) for inner in value.values())), None)
    if origin is not None and not issubclass(origin, Mapping) and isinstance(value, list):
        return next(filter(None, (mismatch(inner, arguments[0], f"{place}[]") for inner in value)), None)
    return None if type(value) is hint or (hint is float and type(value) is int) else f"Invalid type for {place}"
