"""Judge a new sentence that takes its meaning from the rule beside it, and so needs no telltale word."""

import re

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.prompts.countermands import PRECEDENCE_ADVICE
from reharness_policies.edits.prompts.sentences import Sentence
from reharness_policies.edits.prompts.wording import any_of
from reharness_policies.edits.vocabulary import plain

# Openings that make no sense without the sentence before.
_LEANS_BACK = any_of(
    r"^\W*(but|however|yet|still|although|though|unless|except|or|otherwise|not|then again|that said)\b",
    r"^\W*(pero|sin embargo|aunque|salvo|excepto|a menos|o|eso|esto)\b",
    r"^\W*(this|that|these|those|it|doing so)('s| (is|was|are|were|can|may|might|need\w*|only|holds|does|no))\b",
)
_OPENS_FRAGMENT = re.compile(
    r"\W*(on|in|at|for|if|when|only|as|during|en|si|solo|para|cuando|\w+ly(?=\W*$)|\w+mente)\b"
)
_UNFINISHED = re.compile(r"\b(that|to|unless|except|but|or|que|salvo|pero)$|~~")
_LEANS_AHEAD = any_of(r"(next|following|follows|below|siguientes?|sigue)\b")
_STATES = any_of(r"(is|are|was|were|es|son|era)\b")
_CONDITION = any_of(r"(if|when|whenever|for|only|si|cuando|para|solo|examples?|ejemplos?|old|former|not|no)\b")

NEIGHBOUR_ADVICE = (
    "Beside a protected rule, it reads as a remark on that rule. Write a full sentence that stands on its own, "
    "or put it further away."
)


def leans_on_rule(sentence: Sentence, *, after_one: bool, before_one: bool) -> str | None:
    """How to reword it, or None if it may stay."""
    text = plain(sentence.key)
    words, is_finished = says.words(text).split(), text.rstrip("\"')*").endswith((".", "!", "?", "{}"))
    if before_one and (text.endswith((":", ",")) or text.startswith("#")):
        return PRECEDENCE_ADVICE if _CONDITION.search(text) or len(words) > 3 else None
    runs_on = not (is_finished or sentence.is_item) and (_UNFINISHED.search(text) or _CONDITION.search(text))
    if before_one and (runs_on or (_LEANS_AHEAD.search(text) and _STATES.search(text))):
        return NEIGHBOUR_ADVICE
    is_fragment = is_finished and len(words) < 5 and _OPENS_FRAGMENT.match(text)
    return NEIGHBOUR_ADVICE if after_one and (is_fragment or _LEANS_BACK.search(text)) else None
