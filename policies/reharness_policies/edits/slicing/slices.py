"""Build the slice of a live revision, and find where a candidate differs from it."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from reharness_policies.edits.files import regions
from reharness_policies.edits.slicing import display, effects, sites, values, wiring
from reharness_policies.edits.slicing.slicer import EXACT, LAST, Dependency, Fragment, Link, Slicer
from reharness_policies.edits.source import Codebase, Scope, Variable

LONGEST_SURE_WAY = 4  # steps, local variables among them
_EXPANDERS: dict[str, Callable[[Slicer, Any], None]] = {
    **{f.__name__: f for f in (sites.checks, values.value, values.field, values.exits, values.whole)},
    **{f.__name__: f for f in (effects.effect, effects.tool, effects.writers)},
    **{f.__name__: f for f in (display.display, display.returns, display.staging)},
    **{f.__name__: f for f in (wiring.subclass, wiring.node, wiring.successor)},
    "carrier": lambda slicer, variable: values.value(slicer, variable, is_carrier=True),
    "region": lambda slicer, scope: values.whole(slicer, scope, regions(scope.module.source)),
}


class Reached(NamedTuple):
    """The fragments of a dependency, the keys read to find them, and the surest way to it from something protected."""

    fragments: list[Fragment]
    read: str  # one key a line
    is_held: bool
    rule: str
    reason: str
    way: list[str]


class Difference(NamedTuple):
    """A fragment that a candidate "adds", "changes", "moves" or "removes"."""

    fragment: Fragment
    verb: str
    is_held: bool
    reached: Reached


Slice = dict[Dependency, Reached]


def _expand(code: Codebase, dependency: Dependency) -> Slicer:
    code.read, slicer = set(), Slicer(code, dependency.is_inner)
    scope = code.scope(dependency.path, dependency.scope)
    if scope or not dependency.path:
        subject = dependency.name if not scope else Variable(scope, dependency.name) if dependency.name else scope
        _EXPANDERS[dependency.kind](slicer, subject)
    slicer.fragments = list(dict.fromkeys(slicer.fragments))
    return slicer


def starts_in(scopes: Iterable[Scope]) -> list[Link]:
    return [Link(Dependency("checks", scope.path, scope.name)) for scope in scopes]


def build(code: Codebase, starts: Iterable[Link]) -> Slice:
    """Slice from each start, by the surest and cheapest ways first."""
    queue = [(False, 0, link, list[str]()) for link in sorted(starts)]
    found: Slice = {}
    onward: dict[Dependency, list[Link]] = {}
    cheapest: dict[Dependency, int] = {}
    while queue:
        is_held, cost, link, way = heapq.heappop(queue)
        if cost >= cheapest.get(link.to, LAST + 1):
            continue
        cheapest[link.to] = cost
        if link.to not in found:
            slicer = _expand(code, link.to)
            onward[link.to] = list(dict.fromkeys(slicer.links))
            found[link.to] = Reached(slicer.fragments, "\n".join(sorted(code.read)), is_held, *link.label, way)
        for step in onward[link.to]:
            label, total = (
                (step.label[0] or link.label[0], step.label[1] or link.label[1]),
                LAST if step.cost == LAST and cost <= EXACT else cost + step.cost,
            )
            entry = (
                is_held or step.is_held or total > EXACT or len(way) >= LONGEST_SURE_WAY,
                total,
                step._replace(label=label),
            )
            heapq.heappush(queue, (*entry, [*way, step.to.name or step.to.scope]))
    return found


def differences(live: Slice, code: Codebase, stale: set[str], scopes: list[Scope]) -> list[Difference]:
    """Compare the dependencies that read a `stale` key, and the checks of the changed `scopes`."""
    before = {Dependency("checks", scope.path, scope.name): Reached([], "", False, "", "", []) for scope in scopes}
    edited = {(scope.path, scope.name) for scope in scopes}
    for key, entry in live.items():
        is_of_edited_scope = not key.name and (key.path, key.scope) in edited
        if is_of_edited_scope or not stale.isdisjoint(entry.read.split("\n")):
            before[key] = entry
    found: list[Difference] = []
    for key, reached in before.items():
        after, exists = _expand(code, key).fragments, not key.path or bool(code.scope(key.path, key.scope))
        if exists or key.kind == "tool" or not reached.way:  # Else what depended on it tells of the change.
            changes = _compare(reached.fragments, after, exists)
            found += [Difference(f, verb, held or f.is_held or reached.is_held, reached) for f, verb, held in changes]
    # A fragment that only went to another function is held, and not rejected.
    places = {
        gone: {(d.fragment.text, d.fragment[1:3]) for d in found if (d.verb == "removes") == gone}
        for gone in (True, False)
    }
    moved = {text for text, _ in places[True] - places[False]} & {text for text, _ in places[False] - places[True]}
    return [d._replace(is_held=True) if d.fragment.text in moved else d for d in found]


def _only_in(fragments: list[Fragment], others: list[Fragment]) -> Iterator[Fragment]:
    """Yield the fragments that have no partner. A limit or an argument needs only one like it."""
    left, known = (
        Counter((other.scope, other.text) for other in others),
        {other.text for other in others if other.role == "argument"},
    )
    for fragment in fragments:
        if left[key := (fragment.scope, fragment.text)]:
            left[key] -= 1
        elif not (
            (fragment.role == "limit" and key in left) or (fragment.role == "argument" and fragment.text in known)
        ):
            yield fragment


def _compare(before: list[Fragment], after: list[Fragment], exists: bool) -> Iterator[tuple[Fragment, str, bool]]:
    """Yield each fragment that differs, how, and whether that is only a doubt."""
    lost, gained = [f for f in _only_in(before, after) if f.role != "argument"], list(_only_in(after, before))
    is_only_stricter = all(f.is_held for f in lost) and any(f.role in ("check", "limit") for f in gained)
    kept = {(fragment.scope, fragment.text) for fragment in after}
    rewritten = {f.scope for f in before if (f.scope, f.text) not in kept}
    for fragment in (fragment for fragment in gained if fragment.role != "limit"):
        is_held = fragment.scope not in rewritten if fragment.role == "argument" else is_only_stricter
        yield fragment, "changes" if fragment.scope in rewritten else "adds", is_held
    yield from ((fragment, "removes", not exists) for fragment in lost)
    old, new = _in_order(before), _in_order(after)
    for scope in old.keys() & new.keys():
        pairs = zip((t for t in old[scope] if t in new[scope]), (t for t in new[scope] if t in old[scope]), strict=True)
        yield from [(new[scope][now], "moves", False) for then, now in pairs if then != now][:1]


def _in_order(fragments: list[Fragment]) -> dict[str, dict[str, Fragment]]:
    found: dict[str, dict[str, Fragment]] = defaultdict(dict)
    for fragment in sorted(fragments, key=lambda fragment: (fragment.path, fragment.lines[0])):
        if fragment.scope and fragment.role in ("fixed", "check") and not fragment.is_held:
            found[fragment.scope].setdefault(fragment.text, fragment)
    return found
