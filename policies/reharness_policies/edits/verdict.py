"""Judge a candidate tree against the live one."""

from collections.abc import Iterator

from reharness_policies.edits import config
from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.apply import Rejected, check_path
from reharness_policies.edits.detection.queries import SQL
from reharness_policies.edits.executor import new_models
from reharness_policies.edits.files import DATA_SUFFIXES, reached_files, runs_unconfined
from reharness_policies.edits.markers import marked_text, regions
from reharness_policies.edits.prompts.instructions import countermands, lost_rules
from reharness_policies.edits.protection import Protection, why_not_analysable
from reharness_policies.edits.reach import new_reach, shadowed
from reharness_policies.edits.source.behaviour import Behaviour
from reharness_policies.edits.source.memory import without_collecting
from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import Step
from reharness_policies.edits.tracing.differences import differences
from reharness_policies.edits.tracing.starts import trace
from reharness_policies.rules import Tree, Violation

MAX_VIOLATIONS = 20
MAX_FILE_BYTES = 2_000_000


def judge(protection: Protection, candidate: Tree) -> list[Violation]:
    """Why the candidate may not run; empty if it may."""
    try:
        with without_collecting():
            found = list(_violations(protection, candidate))
    except Exception as error:  # What cannot be analysed is never accepted.
        found = [Violation("not_analysable", "", 0, f"{why_not_analysable(error)} Write the change more plainly.")]

    by_place = {(v.path, v.line, v.rule): v for v in reversed(found)}
    return list(reversed(by_place.values()))[:MAX_VIOLATIONS]


def _violations(live: Protection, tree: Tree) -> Iterator[Violation]:
    if live.failure:
        yield Violation("not_analysable", "", 0, f"No revision can be judged against the live one. {live.failure}")
        return
    changed = sorted(path for path in {*live.tree, *tree} if live.tree.get(path) != tree.get(path))
    # Any other file is refused as not editable, without being read.
    readable = [path for path in changed if path.endswith((".py", *DATA_SUFFIXES)) and not runs_unconfined(path)]
    if large := [path for path in readable if len(tree.get(path, b"")) > MAX_FILE_BYTES]:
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
    if not (live.sites.templates.isdisjoint(changed) and _only_rewords(live, program)):
        yield from differences(live.sites.pins, trace(behaviour, live.findings, live.declared_paths, live.sites).pins)
    touched = sorted({*changed, *(reached - live.reached), *(program.reached - live.program.reached)})
    yield from new_reach(live.program, program, touched, live.closed_files())
    yield from new_models(live.program, program, touched)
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
        message = f"{path} runs or is used outside the sandbox. Edit the agent's modules and prompts only."
        yield Violation("not_editable", path, 0, message)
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
        message = "Marked regions and their markers stay as they are. Edit outside them."
        yield Violation("protected_region", path, line, message)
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
        for old, new in zip(before, module.steps, strict=True):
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
        is_prose = all(says.is_prose(words) and not SQL.match(words) for words in (before, after))
        if before != after and is_prose and after not in live.words:
            text = text.replace(repr(before), repr(after), 1)
    return text == new.text
