"""Phrases that several commands print."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reharness_policies.edits import Protection

MAX_NAMED = 12
_OTHER_KINDS = {
    "check": "checks in",
    "effect": "effects that are not intercepted",
    "symbol": "symbols",
    "setting": "settings",
    "display": "shown by",
    "passage": "passages",
}


def by_split(cases: Mapping[str, int]) -> str:
    return ", ".join(f"{cases.get(split, 0)} {split}" for split in ("feedback", "selection", "heldout"))


def protected_set(protection: "Protection") -> Iterator[str]:
    """Yield the lines that name what is protected, what is intercepted, and how much is only suggested."""
    sure = [entry for entry in protection.listed if not entry.is_suggestion]
    guards = [*(guard.call for guard in protection.guards), *(entry.name for entry in sure if entry.kind == "guard")]
    effects = [effect.call for effect in protection.effects]
    yield f"  guards: {_some(guards) or 'none'}"
    yield f"  effects: {_some(effects) or 'none'}"
    for kind, title in _OTHER_KINDS.items():
        if names := [entry.name[:60] for entry in sure if entry.kind == kind and entry.name not in effects]:
            yield f"  {title}: {_some(names)}"
    if suggested := len(protection.listed) - len(sure):
        yield f"  suggestions: {suggested}, which are at most held for review until you declare them"


def _some(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:MAX_NAMED]) + (f" and {len(names) - MAX_NAMED} more" if names[MAX_NAMED:] else "")
