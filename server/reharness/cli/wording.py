"""Phrases that several commands print."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reharness_policies.rules import Effect, Guard


def by_split(cases: Mapping[str, int]) -> str:
    return ", ".join(f"{cases.get(split, 0)} {split}" for split in ("feedback", "selection", "heldout"))


def calls_of(functions: "Iterable[Guard | Effect]") -> str:
    return ", ".join(function.call for function in functions) or "none"
