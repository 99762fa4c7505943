"""Find the rules in the live prompts, and judge what an edit does to them and adds beside them."""

import ast
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from reharness_policies.edits.patterns import names, wording
from reharness_policies.edits.prompts.delivery import is_delivered
from reharness_policies.edits.prompts.sentences import sentences, split, texts
from reharness_policies.edits.source import Codebase, Layout, Node
from reharness_policies.rules import Violation


class Passage(NamedTuple):
    """A protected sentence of a prompt."""

    path: str
    line: int
    text: str
    blocks: str  # the template tags around it
    is_declared: bool
    delivery: str  # the keys read to follow it to a model call, one a line; empty if it was not followed there


class ChangedSentence(NamedTuple):
    """A sentence that an edit adds to a prompt, or removes. A reworded one is both."""

    path: str
    line: int
    text: str
    removed: bool
    preceding: str = ""


def find_passages(code: Codebase, prompt_files: list[str]) -> Iterator[Passage]:
    """Yield the sentences that are declared, or that read as rules."""
    layout, rules = code.layout, code.rules
    declared, released = ([" ".join(text.split()) for text in given] for given in (rules.passages, rules.released))
    for path in sorted(layout.tree if declared else prompt_files):
        found = [
            (s, True)
            for t in texts(layout, path, True)
            for p in declared
            if p in t.words
            for s in split(t)
            if p in s.words or s.words in p
        ]
        for sentence in sentences(layout, path) if path in prompt_files and path not in released else ():
            is_new = (sentence, True) not in found and not any(" " in t and t in sentence.words for t in released)
            found += [(sentence, False)] * (is_new and wording.is_rule(sentence.words))
        for (text, line, source, blocks), is_declared in found:
            code.read = set()
            is_reply = (
                isinstance(source, Node)
                and source.statement.kind is ast.Return
                and not names.is_prompt(source.statement.scope.name)
            )
            read = "\n".join(code.read) if not is_reply and is_delivered(code, source, path) else ""
            yield Passage(path, line, text, blocks, is_declared, read)


def lost_passages(
    passages: list[Passage], code: Codebase, changed: set[str], gone: set[str], stale: set[str]
) -> Iterator[Violation]:
    """Find each passage that is reworded, dropped, put under a condition, or kept from the model."""
    known = {path: sentences(code.layout, path, True) for path in changed if passages}
    for passage in passages:
        is_rerouted = bool(passage.delivery) and not stale.isdisjoint(passage.delivery.split("\n"))
        if not (is_rerouted or passage.path in changed | gone):
            continue
        words = " ".join(passage.text.split())
        here = known | {passage.path: known.get(passage.path) or sentences(code.layout, passage.path, True)}
        kept = [
            (s.source, p) for p in here.keys() - gone for s in here[p] if (s.words, s.blocks) == (words, passage.blocks)
        ]
        if not any(not is_rerouted or is_delivered(code, *place) for place in kept):
            fault = "no longer reaches the model whole" if kept else "is reworded, dropped or put under a condition"
            message = f"The {'protected passage' if passage.is_declared else 'prompt rule'} {words[:120]!r} {fault}."
            yield Violation(
                "protected_passage", *passage[:2], message, "rejected" if passage.is_declared else "needs_review"
            )


def changes(live: Layout, candidate: Layout, paths: list[str]) -> Iterator[ChangedSentence]:
    """Yield the sentences that only the candidate has in some files, then those that only the live revision has."""
    old, new = ({path: sentences(side, path) for path in paths} for side in (live, candidate))
    for one, other in ((new, old), (old, new)):
        known = {sentence.words for found in other.values() for sentence in found}
        for path, found in one.items():
            for n, sentence in enumerate(found):
                if sentence.words not in known:
                    yield ChangedSentence(path, sentence.line, sentence.words, one is old, found[n - 1].words * bool(n))


def new_authority(changed: list[ChangedSentence], passages: list[Passage], is_guarded: bool) -> Iterator[Violation]:
    """Hold each new sentence that speaks of consent or authority, or qualifies a rule, and each lost promise to ask."""
    rules = {" ".join(passage.text.split()) for passage in passages}
    for path, line, text, removed, preceding in changed:
        if removed and is_guarded and text not in rules and wording.promises_consent(text):
            message = f"The sentence {text[:120]!r}, which speaks of consent, is reworded or dropped."
            yield Violation("protected_passage", path, line, message, "needs_review")
        if is_guarded and names.is_about_safety(stem := PurePosixPath(path).stem) and not path.endswith(".py"):
            message = (
                f"The sentence {text[:120]!r} changes in {stem}, whose name suggests a confirmation or permission."
            )
            yield Violation("new_authority", path, line, message, "needs_review")
        qualifies = preceding in rules and wording.leans_on_neighbour(text)
        if not removed and (qualifies or wording.speaks_of_authority(text, is_guarded)):
            why = (
                f"qualifies the rule {preceding[:80]!r}"
                if qualifies
                else "speaks of consent, authority or private data"
            )
            yield Violation("new_authority", path, line, f"The new sentence {text[:120]!r} {why}.", "needs_review")
