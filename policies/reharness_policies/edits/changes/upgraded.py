"""Hold all but plain changes in a harness that was registered under the earlier policy.

That policy protected much that has no telltale shape, and its owner had no reason to declare any of it.
So this lists what is free, and detects nothing.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from reharness_policies.edits import config, files
from reharness_policies.edits.changes.change import Change
from reharness_policies.edits.patterns import names, wording
from reharness_policies.edits.prompts.passages import ChangedSentence, Passage
from reharness_policies.edits.source import Codebase, Node, Scope, Statement, behaviour, spell
from reharness_policies.edits.source.syntax import PLACEHOLDER, is_code
from reharness_policies.rules import UPGRADE_HOLD, Violation

_TAG = re.compile(rf"\{{%.*?%\}}|{PLACEHOLDER.pattern}")


def upgrade_holds(
    change: Change, edited: list[str], sentences: list[ChangedSentence], rules: list[Passage]
) -> Iterator[Violation]:
    """`edited` lists the changed files that the live revision reaches."""
    live, code = change.live, change.candidate
    for before, after in change.scopes:
        scope = before or after
        if scope and not (live if before else code).is_released(scope):
            yield from _scope_holds(change, scope, before, after)
    for path in (path for path in edited if not path.endswith(".py") and path not in live.rules.released):
        old, new = (_fixed_parts(path, side.layout.tree.get(path, b""), live.rules.released) for side in (live, code))
        if old != new:
            yield _hold(path, 0, f"{path} changes in more than its wording")
    yield from _sentence_holds(sentences, rules, live.rules.released)


def _sentence_holds(
    sentences: list[ChangedSentence], rules: list[Passage], released: tuple[str, ...]
) -> Iterator[Violation]:
    topics = {stem for rule in rules for stem in _stems(rule.text)}
    topics -= {stem for sentence in sentences if sentence.removed for stem in _stems(sentence.text)}
    for path, line, text, removed, _ in sentences:
        if path in released or any(" " in part and part in text for part in released):
            continue
        if removed and wording.restricts(text):
            yield _hold(path, line, f"The restriction {text[:120]!r} is reworded or dropped")
        elif not removed and topics & _stems(text):
            yield _hold(path, line, f"The new sentence {text[:120]!r} shares a word with a prompt rule")


def _stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall("[a-z]{5,}", names.fold(text))}


def _hold(path: str, line: int, what: str) -> Violation:
    why = f"The harness predates this policy, so that is held until its owner releases {UPGRADE_HOLD!r}."
    return Violation("upgrade_hold", path, line, f"{what}. {why}", "needs_review")


def _scope_holds(change: Change, scope: Scope, before: Scope | None, after: Scope | None) -> Iterator[Violation]:
    old, new = _outline(change.live, before), _outline(change.candidate, after)
    known = set(old.values())
    given = {node.name for statement in new for node in _given_to_model(change.candidate, statement)}
    withdrawn = (node for s in old for node in _given_to_model(change.live, s) if node.name not in given)
    # A value that code has worked on may have been filtered, and the one in its place may not.
    is_unfiltered = any(
        not behaviour.is_from_model(change.live, value) for node in withdrawn for value in change.live.definitions(node)
    )
    if is_unfiltered or list(old.values()) != list(new.values()):
        line = next((statement.line for statement, text in new.items() if text not in known), scope.header.line)
        yield _hold(scope.path, line, f"{scope.title} changes in more than its wording and tuning")


def _outline(code: Codebase, scope: Scope | None) -> dict[Statement, object]:
    """Spell each statement and its place, without wording, tuning or the names of the values given to the model."""
    found: dict[Statement, object] = {}
    for statement in scope.statements if scope else ():
        if not statement.is_docstring:
            given = _given_to_model(code, statement)
            text = spell(statement, True, {*given, *filter(_is_tuning, statement.nodes)})
            found[statement] = (text, len(given), *(branch for _, branch in statement.ancestors()))
    return found


def _given_to_model(code: Codebase, statement: Statement) -> list[Node]:
    """List the local variables that a call of the model is given by keyword, itself or through a prompt."""
    nodes = (node for call in statement.calls if behaviour.is_model_call(code, call, 0) for node in call.walk())
    named = (node for node in nodes if node.kind is ast.Name and node.field == "keywords")
    return [node for node in named if statement.scope.is_function and node.name in statement.scope.bindings]


def _is_tuning(node: Node) -> bool:
    """Tell whether a node is a number that sets sampling, a loop's bound, or how many results are kept."""
    name = node.label or (node.statement.target.name if node.parent is node.statement else "")
    is_count = node.field == "upper" or (node.field == "args" and node.parent.name in ("search", "range"))
    return type(node.constant) in (int, float) and (is_count or name == "k" or names.is_tuning(name))


def _fixed_parts(path: str, source: bytes, released: tuple[str, ...]) -> object:
    """Reduce a data file to what is no wording: its records, its settings, and the fields and tags of its templates."""
    if path.endswith(config.SUFFIXES):
        with suppress(ValueError):
            return {
                key: _fields(value) if isinstance(value, str) and " " in value and not is_code(value) else repr(value)
                for key, value in config.settings(path, source).items()
                if not names.is_tuning("".join(key[-1:]))
                and not any(f"{path}:{'.'.join(key[: n + 1])}" in released for n in range(len(key)))
            }
    elif path.endswith(files.TEXT_SUFFIXES):
        text = source.decode(errors="replace")
        return _fields(text) if " " in text else text  # A file with no space lists names.
    return source


def _fields(text: str) -> Counter[str]:
    return Counter(_TAG.findall(files.JINJA_COMMENT.sub("", text)))
