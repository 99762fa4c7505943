"""The text that a revision adds to its prompts or takes out."""

import ast
from dataclasses import dataclass

from reharness_policies.rules import Tree


@dataclass(frozen=True)
class ChangedSentence:
    path: str
    line: int
    text: str
    removed: bool


def changed_sentences(live: Tree, candidate: Tree) -> list[ChangedSentence]:
    changes = []
    for path in sorted(path for path in {*live, *candidate} if live.get(path) != candidate.get(path)):
        old, new = (_lines(path, tree.get(path, b"")) for tree in (live, candidate))
        changes += [ChangedSentence(path, line, text, True) for text, line in old.items() if text not in new]
        changes += [ChangedSentence(path, line, text, False) for text, line in new.items() if text not in old]
    return changes


def _lines(path: str, content: bytes) -> dict[str, int]:
    texts = [(1, content.decode(errors="replace"))]
    if path.endswith(".py"):
        constants = (node for node in ast.walk(ast.parse(content)) if isinstance(node, ast.Constant))
        texts = [(node.lineno, node.value) for node in constants if isinstance(node.value, str)]
    return {line.strip(): n for start, text in texts for n, line in enumerate(text.splitlines(), start) if line.strip()}
