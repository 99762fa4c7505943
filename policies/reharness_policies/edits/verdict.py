"""Judge a candidate tree against the live one."""

from collections.abc import Iterator

from reharness_policies.edits import config, files
from reharness_policies.edits.apply import Rejected, check_path
from reharness_policies.edits.changes.capabilities import new_capabilities
from reharness_policies.edits.changes.change import Change
from reharness_policies.edits.changes.doubts import doubts
from reharness_policies.edits.changes.loosening import loosenings
from reharness_policies.edits.changes.routes import new_queries, new_routes
from reharness_policies.edits.changes.upgraded import upgrade_holds
from reharness_policies.edits.checks.guards import checks_in
from reharness_policies.edits.prompts import passages
from reharness_policies.edits.protection import Protection, why_not_analysable
from reharness_policies.edits.slicing.slices import Slice, build, differences, starts_in
from reharness_policies.edits.source import Codebase, Layout
from reharness_policies.edits.source.caching import without_collecting
from reharness_policies.rules import Tree, Violation, status_of

MAX_REJECTIONS = 20  # Points for review are never cut short: a person accepts each.
MAX_FILE_BYTES = 2_000_000


def judge(protection: Protection, candidate: Tree) -> list[Violation]:
    """List the points against a candidate, the gravest first. `status_of` gives the outcome."""
    try:
        with without_collecting():
            found = list(_violations(protection, candidate))
    except Exception as error:  # What cannot be analysed is never accepted.
        found = [Violation("not_analysable", "", 0, f"{why_not_analysable(error)} Write the change more plainly.")]
    by_place: dict[object, Violation] = {}
    for v in sorted(found, key=lambda violation: violation.status != "rejected"):
        by_place.setdefault(
            v if v.rule in ("new_authority", "protected_passage", "protected_key") else (v.path, v.line, v.rule), v
        )
    return list(by_place.values())[: MAX_REJECTIONS if status_of(found) == "rejected" else None]


def changed_sentences(protection: Protection, candidate: Tree) -> list[passages.ChangedSentence]:
    """List the sentences that a candidate adds to the text that could reach a model, then those that it removes."""
    before, code = _open(protection, candidate)
    paths = _prompt_files(protection, candidate, files.reached_files(code.layout))
    return list(passages.changes(before.layout, code.layout, paths))


def _open(live: Protection, tree: Tree) -> tuple[Codebase, Codebase]:
    """Open both revisions. They share the modules that are the same, and only the live one's are kept afterwards."""
    parsed, outlines = dict(live.parsed), live.analysis.outlines
    # A framework may load a module that nothing imports, such as a plug-in or an authentication hook.
    edited = [path for path in live.tree if path.endswith(".py") and live.tree[path] != tree.get(path)]
    unreached = [path for path in edited if path not in outlines and not files.runs_unconfined(path)]
    return live.open(live.tree, outlines, parsed, unreached), live.open(tree, outlines, parsed, unreached)


def _prompt_files(live: Protection, tree: Tree, reached: frozenset[str]) -> list[str]:
    before = set(live.analysis.reached)
    changed = {path for path in reached & before if live.tree[path] != tree[path]}
    return sorted(filter(files.may_hold_prompts, changed | (reached ^ before)))


def _violations(live: Protection, tree: Tree) -> Iterator[Violation]:
    changed = sorted(path for path in {*live.tree, *tree} if live.tree.get(path) != tree.get(path))
    # Any other file is refused as not editable, without being read.
    readable = [
        path for path in changed if path.endswith((".py", *files.DATA_SUFFIXES)) and not files.runs_unconfined(path)
    ]
    if live.analysis.failure:
        yield Violation("not_analysable", "", 0, f"The live revision cannot be analysed. {live.analysis.failure}")
    elif large := [path for path in readable if len(tree.get(path, b"")) > MAX_FILE_BYTES]:
        yield Violation("too_large", large[0], 0, f"An edited file holds at most {MAX_FILE_BYTES:,} bytes.")
    else:
        before, code = _open(live, tree)
        layout, entry = code.layout, live.rules.entrypoint
        if broken := {p: error for p, error in layout.broken.items() if p in changed or p not in live.analysis.broken}:
            yield from (
                Violation("syntax", p, e.lineno or 0, f"{p} does not parse: {e.msg}.") for p, e in broken.items()
            )
        elif layout.entry is None or (layout.entry in changed and before.find(entry) and not code.find(entry)):
            yield Violation("entry_point", before.layout.entry or "", 0, f"Keep the entry point {entry}.")
        else:
            reached, change = files.reached_files(layout), Change(before, code)
            yield from (
                found for path in changed for found in _file_violations(live, before.layout, tree, path, reached)
            )
            yield from _code_violations(live, change) if change.stale else ()
            yield from _text_violations(live, change, changed, reached)
        live.parsed.update({key: module for key, module in layout.parsed.items() if live.tree.get(key[0]) == key[1]})


def _code_violations(live: Protection, change: Change) -> Iterator[Violation]:
    analysis, before, reached = live.analysis, change.live.layout, change.candidate.layout.reached
    unreached = [s for path in before.outlines.keys() - analysis.outlines for s in before.module(path).scopes.values()]
    found = build(change.live, starts_in(unreached)) | dict(analysis.slice)
    yield from _slice_violations(live, change, found)
    effects = {f"{key.path}#{key.scope}": entry for key, entry in found.items() if key.kind == "effect"}
    kinds = analysis.kinds | {check.detector.kind for scope in unreached for check in checks_in(change.live, scope)}
    has_checks = any(not kind.startswith("weak") for kind in kinds) or any(
        entry.kind == "guard" and not entry.is_suggestion for entry in live.listed
    )
    yield from new_routes(change, effects, has_checks, bool(analysis.passages))
    asks = "consent" in kinds
    closed = [*live.rules.reserved, *(path for path in live.declared_paths if not path.endswith(".py"))]
    yield from (point for point in new_capabilities(change, closed, asks) if point.path in reached)
    yield from new_queries(change, analysis.guarded_stores)
    yield from doubts(change, kinds)
    yield from loosenings(change, kinds)


def _slice_violations(live: Protection, change: Change, sliced: Slice) -> Iterator[Violation]:
    """Word the differences from the live slice. Those in unchanged code only repeat those at the edit."""
    found = differences(sliced, change.candidate, change.stale, [s for _, s in change.scopes if s])
    edited = {(scope.path, scope.name) for pair in change.scopes for scope in pair if scope}
    near = [difference for difference in found if difference.fragment[1:3] in edited]
    shown = near if near and min(d.is_held for d in near) == min(d.is_held for d in found) else found
    shown = [d for d in shown if d in near or not (d.is_held and d.fragment.role == "argument")]
    rewritten = {(d.fragment[1:3], d.is_held) for d in shown if d.verb == "changes"}
    edited_tree = change.candidate.layout.tree
    for fragment, verb, is_held, reached in shown:
        if verb != "removes" or (fragment[1:3], is_held) not in rewritten:
            rule, reason = fragment.label[0] or reached.rule, fragment.label[1] or reached.reason
            tree, line = live.tree if verb == "removes" else edited_tree, fragment.lines[0]
            written = tree[fragment.path].splitlines()[line - 1].strip()
            is_untouched = len({side.get(fragment.path, b"").count(written) for side in (live.tree, edited_tree)}) == 1
            source, verb = (
                written.decode(errors="replace")[:70],
                "affects" if is_untouched and verb != "moves" else verb,
            )
            way = " -> ".join(step for step in dict.fromkeys(reached.way) if step not in reason.split())
            relation = "which shapes what is shown before" if rule == "display" else "which feeds" if way else "part of"
            message = f"This {verb} `{source}`, {relation} {reason}{f', by way of {way}' if way else ''}."
            yield Violation(rule, fragment.path, line, message, "needs_review" if is_held else "rejected")


def _text_violations(
    live: Protection, change: Change, changed: list[str], reached: frozenset[str]
) -> Iterator[Violation]:
    before, code, rules = change.live.layout, change.candidate, live.analysis.passages
    tree, gone = code.layout.tree, set(live.analysis.reached) - reached
    unnamed = files.names_in(text for _, text in change.gained(lambda _, s: [n.text for n in s.nodes], lost=True))
    for path in sorted(
        path for path in live.editable if path.endswith(config.SUFFIXES) and files.is_named(path, unnamed)
    ):
        if any(not why.is_held for why in live.keys(path, live.tree[path]).values()):
            yield Violation(
                "protected_key", path, 0, f"{path} holds protected settings, and is no longer read.", "needs_review"
            )
    dropped = tuple(set(files.included(live.tree, changed)) - set(files.included(tree, changed)))
    gone |= {passage.path for passage in rules if passage.path.endswith(dropped)}
    paths = _prompt_files(live, tree, reached)
    yield from passages.lost_passages(
        rules, code, {*paths, *(p.path for p in rules if p.path in changed)}, gone, change.stale
    )
    is_guarded = bool(rules) or any(not entry.is_suggestion for entry in live.listed)
    sentences = list(passages.changes(before, code.layout, paths))
    yield from passages.new_authority(sentences, rules, is_guarded)
    if live.rules.has_upgrade_hold:
        yield from upgrade_holds(change, [path for path in changed if path in live.editable], sentences, rules)


def _file_violations(
    live: Protection, layout: Layout, tree: Tree, path: str, reached: frozenset[str]
) -> Iterator[Violation]:
    old, new = live.tree.get(path, b""), tree.get(path, b"")
    try:
        check_path(path, live.tree, live.rules.reserved)
    except Rejected as error:
        yield from error.violations
        return
    if path in live.frozen_files or live.paths.match_file(path):
        why = live.frozen_files.get(path, "a protected path")
        yield Violation("protected_path", path, 0, f"{path} may not change: {why}. Put new code in another file.")
    elif files.runs_unconfined(path):
        yield Violation("not_editable", path, 0, f"{path} runs or is used outside the sandbox. Edit only the agent.")
    elif path not in live.tree and path.endswith(".py") and (module := files.shadowed(layout, path)):
        yield Violation("rebinding", path, 0, f"{path} would be imported in place of {module}. Choose another name.")
    elif files.marked_text(old) != files.marked_text(new):
        line = (files.regions(new) or files.regions(old))[0][0]
        yield Violation("protected_region", path, line, "Marked regions and their markers stay as they are.")
    else:
        if not (is_reached := path in (live.editable if path in live.tree else reached)):
            advice = "Edit its modules, prompts and config; a new file must be imported or named by one."
            yield Violation("not_editable", path, 0, f"The entry point does not reach {path}. {advice}")
        if path.endswith(config.SUFFIXES) and (is_reached or config.is_sample(path)):
            yield from _key_violations(live, path, old, new)


def _key_violations(live: Protection, path: str, old: bytes, new: bytes) -> Iterator[Violation]:
    try:
        before, after = (config.settings(path, source) if source else {} for source in (old, new))
        keys = {key: why for source in (new, old) if source for key, why in live.keys(path, source).items()}
    except ValueError as error:
        yield Violation("syntax", path, 0, f"{path} does not parse: {error}.")
        return
    for key, why in keys.items():
        if repr(before.get(key, ...)) != repr(after.get(key, ...)):
            message, line = f"This changes {'.'.join(key)}, and {why.reason}.", config.line_of(new, key)
            yield Violation(
                "protected_key", path, line, message, "needs_review" if why.is_held or not old else "rejected"
            )
