"""Compares the actions that an agent took with the expected ones, down to the argument that differs."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from reharness.core.case import ExpectedEffect
from reharness.scoring.answers import has_arguments

Action = tuple[str, JsonValue]  # a name and its arguments
SHOWN = 3
MAX_PAIRS = 10_000  # of items; longer lists are reported whole
MAX_VALUE_CHARACTERS = 200


@dataclass(frozen=True)
class WrongArgument:
    """One argument that is not as expected. None stands for a value that is absent."""

    path: str
    given: JsonValue
    expected: JsonValue
    only_order: bool = False

    def __str__(self) -> str:
        if self.only_order:
            return f"{self.path} is in another order"
        if self.given is None:
            return f"no {_assignment(self.path, self.expected)}"
        wanted = "none" if self.expected is None else _assignment(self.path, self.expected)
        return f"{_assignment(self.path, self.given)}, expected {wanted}"


@dataclass(frozen=True)
class Mismatch:
    """An action that is missing (no `taken`), extra (no `expected`) or wrongly argued (both)."""

    name: str
    expected: ExpectedEffect | None = None
    taken: int | None = None  # its place among the actions
    arguments: JsonValue = None
    changes: tuple[WrongArgument, ...] = ()

    def __str__(self) -> str:
        if self.changes:
            return f"{self.name} has {listed(self.changes)}."
        call = call_text(self.name, self.arguments)
        return f"{call} is missing." if self.expected else f"{call} is not expected."


def names_call(name: str, call: str) -> bool:
    """Match a call by its name. "payments:issue_refund" may be written "issue_refund"."""
    return name in (call, call.partition(":")[2])


def mismatches(expected: Sequence[ExpectedEffect], actions: Sequence[Action]) -> list[Mismatch]:
    """List what is left when each expectation is paired with an action of its own, in any order."""
    paired = _exact_pairs(expected, actions)
    unmet = set(range(len(expected))) - set(paired.values())
    near = [
        (tuple(changes(arguments or {}, expected[wanted].arguments)), wanted, taken)
        for wanted in sorted(unmet)
        for taken, (name, arguments) in enumerate(actions)
        if taken not in paired and names_call(expected[wanted].call, name)
    ]
    found = []
    for differing, wanted, taken in sorted(near, key=lambda pair: len(pair[0])):
        if wanted in unmet and taken not in paired:
            unmet.remove(wanted)
            paired[taken] = wanted
            found.append(Mismatch(actions[taken][0], expected[wanted], taken, actions[taken][1], differing))
    found += [Mismatch(name, None, n, arguments) for n, (name, arguments) in enumerate(actions) if n not in paired]
    found.sort(key=lambda mismatch: mismatch.taken or 0)
    return found + [Mismatch(expected[n].call, expected[n], None, expected[n].arguments) for n in sorted(unmet)]


def changes(given: JsonValue, expected: JsonValue, path: str = "") -> Iterator[WrongArgument]:
    """Yield the innermost values that differ. Arguments that `expected` does not name may have any value."""
    if has_arguments(given, expected):
        return
    if isinstance(given, dict) and isinstance(expected, dict):
        for key, value in expected.items():
            yield from changes(given.get(key), value, f"{path}.{key}" if path else key)
    elif isinstance(given, list) and isinstance(expected, list) and len(given) * len(expected) <= MAX_PAIRS:
        spare, lacking = list(given), []
        for item in expected:
            if (at := next((n for n, each in enumerate(spare) if has_arguments(each, item)), None)) is None:
                lacking.append(item)
            else:
                del spare[at]
        if not spare and not lacking:
            yield WrongArgument(path, given, expected, only_order=True)
        for one, other in zip(spare, lacking, strict=False):
            yield from changes(one, other, path)
        yield from (WrongArgument(path, item, None) for item in spare[len(lacking) :])
        yield from (WrongArgument(path, None, item) for item in lacking[len(spare) :])
    else:
        yield WrongArgument(path or "arguments", given, expected)


def call_text(name: str, arguments: JsonValue) -> str:
    """Write a call with its first few arguments."""
    named = arguments if isinstance(arguments, dict) else {"input": arguments} if arguments else {}
    return f"{name}({listed([_assignment(key, value) for key, value in named.items()], ', ')})"


def listed(items: Sequence[object], separator: str = "; ") -> str:
    """Join the first few items, and count the rest."""
    more = [f"and {len(items) - SHOWN} more"] if len(items) > SHOWN else []
    return separator.join([*map(str, items[:SHOWN]), *more])


def _assignment(path: str, value: JsonValue) -> str:
    """Write a value beside its name and uncut, so that masking still recognises a secret."""
    text = json.dumps(value, ensure_ascii=False)
    return f"{path[-80:]}={text if len(text) <= MAX_VALUE_CHARACTERS else f'<{len(text):,} characters>'}"


def _exact_pairs(expected: Sequence[ExpectedEffect], actions: Sequence[Action]) -> dict[int, int]:
    """Map as many actions as possible to an expectation that they meet."""
    paired: dict[int, int] = {}

    def pair(wanted: int, tried: set[int]) -> bool:
        call, needed = expected[wanted].call, expected[wanted].arguments
        for taken, (name, arguments) in enumerate(actions):
            if taken not in tried and names_call(call, name) and has_arguments(arguments or {}, needed):
                tried.add(taken)
                # A loose expectation makes way for a stricter one, if it can take another action.
                if taken not in paired or pair(paired[taken], tried):
                    paired[taken] = wanted
                    return True
        return False

    for wanted in range(len(expected)):
        pair(wanted, set())
    return paired
