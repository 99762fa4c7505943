"""Whether a text quotes a hidden case. The owner can read them all, and may have pasted one into a prompt."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache

from reharness.core.jsonvalues import strings_in
from reharness_store.cases import CaseRow

SHORTEST_QUOTE = 20  # characters. A shorter question turns up in other texts by chance.


class HiddenQuestions:
    """Finds a harness's selection and held-out questions in a text."""

    def __init__(self, cases: Iterable[CaseRow]) -> None:
        public, hidden = set[str](), set[str]()
        for case in cases:
            asked = strings_in([case.body["input"], case.body.get("turns"), case.body.get("goal")])
            texts = public if case.split == "feedback" else hidden
            texts.update(_plain(text) for text in asked if len(text) >= SHORTEST_QUOTE)
        # What a feedback case says too is no secret.
        self._is_public = cache("\n".join(public).__contains__)
        # Each is looked for only in texts that have its rarest word. Its first and last may be joined to others there.
        uses = Counter(word for question in hidden for word in question.split()[1:-1])
        self._by_word = defaultdict(list)
        for question in hidden:
            self._by_word[min(question.split()[1:-1], key=uses.__getitem__, default="")].append(question)

    def quoted_in(self, text: str) -> bool:
        plain = _plain(text)
        suspects = (question for word in {"", *plain.split()} for question in self._by_word.get(word, ()))
        return any(question in plain and not self._is_public(question) for question in suspects)


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())
