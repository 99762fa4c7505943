"""Judge a candidate tree against the live one."""

import ast
import gc
from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher

from reharness_policies.edits import config
from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.apply import Rejected, check_path
from reharness_policies.edits.behaviour import Behaviour
from reharness_policies.edits.files import DATA_SUFFIXES, reached_files, runs_unconfined
from reharness_policies.edits.instructions import countermands, lost_rules
from reharness_policies.edits.markers import marked_text, regions
from reharness_policies.edits.pins import Pin, Pins
from reharness_policies.edits.program import Program
from reharness_policies.edits.protection import Protection, why_not_analysable
from reharness_policies.edits.reach import new_reach, shadowed
from reharness_policies.edits.routes import trace
from reharness_policies.edits.syntax import Step, Symbol
from reharness_policies.rules import Tree, Violation

MAX_VIOLATIONS = 20
MAX_FILE_BYTES = 2_000_000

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


def judge(protection: Protection, candidate: Tree) -> list[Violation]:
    """Why the candidate may not run; empty if it may."""
    # Syntax trees are many small objects, and collecting while they are built more than doubles the time.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        found = list(_violations(protection, candidate))
    except Exception as error:  # What cannot be analysed is never accepted.
        found = [Violation("not_analysable", "", 0, f"{why_not_analysable(error)} Write the change more plainly.")]
    finally:
        if was_collecting:
            gc.enable()
    by_place = {(v.path, v.line, v.rule): v for v in reversed(found)}
    return list(reversed(by_place.values()))[:MAX_VIOLATIONS]


def _violations(live: Protection, tree: Tree) -> Iterator[Violation]:
    if live.failure:
        yield Violation("not_analysable", "", 0, f"No revision can be judged against the live one. {live.failure}")
        return
    changed = sorted(path for path in {*live.tree, *tree} if live.tree.get(path) != tree.get(path))
    large = [path for path in changed if len(tree.get(path, b"")) > MAX_FILE_BYTES]
    # Any other file is refused as not editable, without being read.
    if large := [path for path in large if path.endswith((".py", *DATA_SUFFIXES)) and not runs_unconfined(path)]:
        yield Violation("too_large", large[0], 0, f"An edited file holds at most {MAX_FILE_BYTES:,} bytes.")
        return
    program = live.load(tree, live.program)
    broken = {path: e for path, e in program.broken.items() if path in changed or path not in live.program.broken}
    for path, error in broken.items():
        yield Violation("syntax", path, error.lineno or 0, f"{path} does not parse: {error.msg}.")
    if broken:
        return
    if program.entry is None or (live.program.find(live.rules.entrypoint) and not program.find(live.rules.entrypoint)):
        yield Violation("entry_point", live.program.entry or "", 0, f"Keep the entry point {live.rules.entrypoint}.")
        return
    reached = reached_files(program)
    for path in changed:
        yield from _file_violations(live, tree, path, reached)
    behaviour = Behaviour(program)
    if not _only_rewords(live, program):
        yield from _differences(live.sites.pins, trace(behaviour, live.findings, live.declared_paths, live.sites).pins)
    touched = sorted({*changed, *(reached - live.reached), *(program.reached - live.program.reached)})
    closed = [*live.rules.reserved, *(path for path in live.frozen_files if not path.endswith(".py"))]
    yield from new_reach(live.program, program, touched, closed)
    yield from lost_rules(live, behaviour)
    yield from countermands(live, behaviour, [path for path in touched if path in reached])


def _file_violations(live: Protection, tree: Tree, path: str, reached: frozenset[str]) -> Iterator[Violation]:
    old, new = live.tree.get(path), tree.get(path)
    try:
        check_path(path, live.tree, live.rules.reserved)
    except Rejected as error:
        yield from error.violations
        return
    if path in live.frozen_files or live.paths.match_file(path):
        why = live.frozen_files.get(path, "a protected path")
        yield Violation("protected_path", path, 0, f"{path} may not change: {why}. Put new code in another file.")
    elif runs_unconfined(path):
        yield Violation(
            "not_editable",
            path,
            0,
            f"{path} runs or is used outside the sandbox. Edit the agent's modules and prompts only.",
        )
    elif old is None and path.endswith(".py") and (module := shadowed(live.program, path)):
        yield Violation("rebinding", path, 0, f"{path} would be imported in place of {module}. Choose another name.")
    elif path not in (live.editable if old is not None else reached):
        message = (
            f"The entry point does not reach {path}. Edit its modules, prompts and config; a new file "
            "must be imported or named by one."
        )
        yield Violation("not_editable", path, 0, message)
    elif marked_text(old or b"") != marked_text(new or b""):
        line = (regions(new or b"") or regions(old or b""))[0][0]
        yield Violation(
            "protected_region", path, line, "Marked regions and their markers stay as they are. Edit outside them."
        )
    elif path.endswith(config.SUFFIXES):
        yield from _key_violations(live, path, old, new)


def _key_violations(live: Protection, path: str, old: bytes | None, new: bytes | None) -> Iterator[Violation]:
    try:
        values = [config.settings(path, source) if source else {} for source in (old, new)]
        keys = {key: why for source in (new, old) if source for key, why in live.keys(path, source).items()}
    except ValueError as error:
        yield Violation("syntax", path, 0, f"{path} does not parse: {error}.")
        return
    for key, why in keys.items():
        if repr(values[0].get(key, ...)) != repr(values[1].get(key, ...)):
            message = f"{'.'.join(key)} is protected ({why}). The file's other keys are free."
            yield Violation("protected_key", path, config.line_of(new or b"", key), message)


def _only_rewords(live: Protection, candidate: Program) -> bool:
    """Whether the code is the same but for comments and unprotected prose, so that tracing it would show nothing."""
    if live.program.modules.keys() != candidate.modules.keys() or live.program.tree.keys() != candidate.tree.keys():
        return False
    for path, module in candidate.modules.items():
        before = live.program.modules[path].steps
        if len(before) != len(module.steps):
            return False
        for old, new in zip(before, module.steps, strict=True) if before is not module.steps else ():
            if old is new:
                continue
            places = [(s.scope.name, s.index, s.last, s.branch, len(s.strings)) for s in (old, new)]
            if places[0] != places[1] or not (old.text == new.text or _is_reworded(live, old, new)):
                return False
    return True


def _is_reworded(live: Protection, old: Step, new: Step) -> bool:
    if not old.is_docstring and any(pin.step is old for pin in live.sites.pins.found):
        return False
    text = old.text
    for before, after in zip(old.strings, new.strings, strict=True):
        if before != after and says.is_prose(before) and says.is_prose(after) and after not in live.words:
            text = text.replace(repr(before), repr(after), 1)
    return text == new.text


def _differences(live: Pins, candidate: Pins) -> list[Violation]:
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
