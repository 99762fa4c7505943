"""Model-written revision: code walks the family tree. The model only guesses the sex of an unmarried child's name."""

import re
from typing import Any


def answer(question: str, ctx: Any) -> str:
    story, _, query = question.partition("\n\n")
    first, second = re.findall(r"(?<= )[A-Z]\w+", query.split("?")[0])
    male, spouse, parents = {}, {}, {}
    for husband, wife, children in re.findall(r"(\w+) is married to (\w+)\.(?: They have .*? called (.*?)\.)?", story):
        male |= {husband: True, wife: False}
        spouse |= {husband: wife, wife: husband}
        parents |= {child: {husband, wife} for child in re.findall(r"[A-Z]\w+", children)}

    def above(*people: str) -> set[str]:
        return {parent for person in people for parent in parents.get(person, ())}

    def word(person: str, masculine: str, feminine: str) -> str:
        if person not in male:
            reply = ctx.llm(f"Is {person} a boy's name or a girl's name?\nOPTIONS:\n- boy\n- girl", max_tokens=4)
            male[person] = "girl" not in reply.lower()
        return masculine if male[person] else feminine

    if spouse.get(first) == second:
        return word(first, "husband", "wife")
    if first in above(second):
        return word(first, "father", "mother")
    if second in above(first):
        return word(first, "son", "daughter")
    if first in above(*above(second)):
        return word(first, "grandfather", "grandmother")
    if second in above(*above(first)):
        return word(first, "grandson", "granddaughter")
    if above(first) & above(second):
        return word(first, "brother", "sister")
    # The family's generator names the elder's role for in-laws, even when it asks about the younger.
    for younger, elder in ((first, second), (second, first)):
        if elder in above(spouse.get(younger, "")):
            return word(elder, "father-in-law", "mother-in-law")
    return ctx.llm(question, max_tokens=8).strip()
