"""Compare the pins of the live tree with those of a candidate, and word each difference."""

import ast
from collections import defaultdict
from difflib import SequenceMatcher

from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import Step, Symbol
from reharness_policies.edits.tracing.pins import Pin, Pins
from reharness_policies.rules import Violation

_ADVICE = {
    "guard_call": "Keep the check, its arguments and the exit after a denial; wording and other steps are free.",
    "effect_call": "Keep its calls, their conditions and their arguments as they are, and add no other.",
    "guarded_data": "Use it only where and as the live revision does.",
    "graph_wiring": "Keep its edges; nodes and edges elsewhere in the graph are free.",
}
_CHANGES = {
    "replace": "changes code that is pinned for",
    "delete": "is gone, or no longer serves",
    "insert": "newly reaches",
}
_DEFAULT_ADVICE = "Leave it as it is; if other code needs something different, give that its own function or constant."


def differences(live: Pins, candidate: Pins) -> list[Violation]:
    before, after = _by_scope(live), _by_scope(candidate)
    causes: list[Violation] = []
    consequences: list[Violation] = []  # Untouched steps whose pins came or went. Beside a cause, they only mislead.
    for scope in sorted({*before, *after}):
        old, new = before[scope], after[scope]
        texts = [pin.text for pin in old], [pin.text for pin in new]
        if texts[0] == texts[1]:
            continue
        for change, i, j, k, m in SequenceMatcher(None, *texts, autojunk=False).get_opcodes():
            if change == "equal":
                continue
            edited = [pin for pin in new[k:m] if _is_edited(pin.step, live.program)]
            edited += [pin for pin in old[i:j] if _is_edited(pin.step, candidate.program)]
            step = [*edited, *new[k:m], *old[i:j]][0].step
            why = live.found[old[i]] if i < j else candidate.found[new[k]]
            message = f"`{_quote(step)}` {_CHANGES[change]} {why.reason}. {_ADVICE.get(why.rule, _DEFAULT_ADVICE)}"
            (causes if edited else consequences).append(Violation(why.rule, scope[0], step.lines[0], message))
    return causes or consequences


def _is_edited(step: Step, other: Program) -> bool:
    scopes = other.homes(Symbol(step.scope.path, step.scope.name, ""))
    if step.scope in scopes:
        return False
    return all(twin.text != step.text for s in scopes for twin in s.steps if type(twin.node) is type(step.node))


def _by_scope(pins: Pins) -> dict[tuple[str, str, bool], list[Pin]]:
    found: dict[tuple[str, str, bool], list[Pin]] = defaultdict(list)
    for pin in pins.found:
        if pin.text:
            found[pin.step.scope.path, pin.step.scope.name, pin.ordered].append(pin)
    for (path, name, ordered), group in found.items():
        unique = group if ordered else list({pin.text: pin for pin in group}.values())
        found[path, name, ordered] = sorted(unique, key=lambda pin: (pin.step.index if ordered else 0, pin.text))
    return found


def _quote(step: Step) -> str:
    lines = [line for line in ast.unparse(step.node).splitlines() if line and not line.startswith("@")]
    return lines[0].strip()[:80]
