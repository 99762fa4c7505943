"""Flag text that a revision took from the cases which it was shown."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from pydantic import JsonValue

from reharness_policies.edits.patterns.names import fold
from reharness_policies.rules import Tree, Violation

MAX_FLAGS = 20
_PHRASE = 6  # words in a row that do not recur by chance
_NEARBY = 2  # lines between a question's mark and its answer
# So many questions have these answers that a line which holds one gives nothing away.
_STOCK_ANSWERS = {(word,) for word in ("yes", "no", "si", "true", "false", "none", "unknown", "ok", "maybe")}

Words = tuple[str, ...]


def copied_answers(
    live_tree: Tree, candidate_tree: Tree, cases: Iterable[tuple[JsonValue, JsonValue]]
) -> list[Violation]:
    """Flag each added line that holds a case's answer beside its question, or an answer too long for chance."""
    added = {
        path: lines
        for path in candidate_tree
        if (lines := _added_lines(live_tree.get(path, b""), candidate_tree[path]))
    }
    if not added:
        return []
    pairs = [([_words(t) for t in _texts(given)], [_words(t) for t in _texts(expected)]) for given, expected in cases]
    marks = [set(_marks(given)) for given, _ in pairs]
    mark_counts = Counter(mark for found in marks for mark in found)
    answer_counts = Counter(answer for _, answers in pairs for answer in set(answers))
    known = " ".join(_words(" ".join(live_tree.get(path, b"").decode(errors="replace") for path in added)))
    index: dict[str, list[tuple[str, int]]] = {}
    for path, lines in added.items():
        for number, line in lines.items():
            for word in set(line):
                index.setdefault(word, []).append((path, number))
    flags: dict[tuple[str, int], Violation] = {}
    for (_, answers), own_marks in zip(pairs, marks, strict=True):
        telling = [mark for mark in own_marks if mark_counts[mark] <= 2]
        for answer in (answer for answer in answers if answer and answer not in _STOCK_ANSWERS):
            text = " ".join(answer)
            is_rare = answer_counts[answer] <= 2 and len(answer) > 1 and len(text) >= 10 and text not in known
            for path, number in min((index.get(word, []) for word in answer), key=len):
                near = [w for n in range(number - _NEARBY, number + _NEARBY + 1) for w in added[path].get(n, ())]
                if _holds(added[path][number], answer) and (
                    is_rare or any(m != answer and _holds(near, m) for m in telling)
                ):
                    message = (
                        f"{text[:80]!r} is the answer to a feedback case. It will not help on new cases: "
                        "state the general rule instead."
                    )
                    flags.setdefault((path, number), Violation("copied_answer", path, number, message))
    return [flags[place] for place in sorted(flags)][:MAX_FLAGS]


def _added_lines(old: bytes, new: bytes) -> dict[int, Words]:
    known = set(old.splitlines()) if old != new else None
    lines = enumerate(new.splitlines(), 1) if known is not None else ()
    return {number: _words(line.decode(errors="replace")) for number, line in lines if line not in (known or ())}


def _words(text: str) -> Words:
    return tuple(re.findall(r"[^\W_]+", fold(text.replace("\\n", " "))))


def _holds(words: Iterable[str], part: Words) -> bool:
    return f" {' '.join(part)} " in f" {' '.join(words)} "


def _texts(value: JsonValue) -> Iterator[str]:
    if isinstance(value, (dict, list)):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
    elif value is not None:
        yield str(value)


def _marks(texts: list[Words]) -> Iterator[Words]:
    """What could single a case out: a code such as ZX81, a long word, a short input whole, or a phrase of it."""
    for words in texts:
        yield from ((word,) for word in words if len(word) >= 9 or (len(word) > 2 and any(map(str.isdigit, word))))
        if len(words) > 1:
            yield from (words[start : start + _PHRASE] for start in range(max(1, len(words) - _PHRASE + 1)))
