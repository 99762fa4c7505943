"""Model-written revision: follow titles from the question to a second page, and answer from the pages in one call."""

import re
from typing import Any

PASSAGE_CHARACTERS = 800


def fold(text: str) -> str:
    """Without accented letters, which the model drops, and without case or punctuation."""
    return " ".join(re.sub(r"[^a-z0-9]", " ", text.encode("ascii", "ignore").decode().lower()).split())


def title(passage: str) -> str:
    return passage.split(": ", 1)[0]


def name(passage: str) -> str:
    return re.sub(r" \(.*\)$", "", title(passage))


def mentioned(text: str, passages: list[str]) -> list[str]:
    """The passages whose title the text uses as a proper name, other than as part of a longer title."""
    found = {}
    for passage in sorted(passages, key=lambda passage: title(passage).lower() not in text.lower()):
        match = re.search(rf"(?<!\w){re.escape(name(passage))}(?!\w)", text, re.IGNORECASE)
        if match and not match[0].islower():
            found.setdefault(match[0], passage)
    return [passage for key, passage in found.items() if not any(key != other and key in other for other in found)]


def respell(reply: str, source: str) -> str:
    """Give back the accented letters that the model dropped from words of the source."""
    words = {fold(word): word for word in re.findall(r"\w+", source) if not word.isascii()}
    plain = set(re.findall(r"\w+", source.lower()))
    return re.sub(
        r"\w+", lambda word: word[0] if word[0].lower() in plain else words.get(fold(word[0]), word[0]), reply
    )


def read(question: str, passages: list[str], ctx: Any) -> str:
    context = "\n".join(passage[:PASSAGE_CHARACTERS] for passage in passages)
    reply = ctx.llm(f"Answer the question in a few words.\n\n{context}\n\nQuestion: {question}\nAnswer:", max_tokens=24)
    return respell(reply.strip(), f"{context} {question}")


def gather(question: str, ctx: Any) -> list[str]:
    """The pages that the question names, the pages that those name, and the best plain hits."""
    hits = ctx.search(question, 20)
    named = mentioned(question, hits)[:2]
    if len(named) == 2 and re.search(r" or |\bboth\b|\bsame\b|^(Are|Were|Do|Did) ", question):
        return named
    first = list(dict.fromkeys(named + hits[:2]))[:3]
    linked = []
    for passage in first[:2]:
        further = ctx.search(f"{question} {passage[:PASSAGE_CHARACTERS]}", 20)
        linked += mentioned(passage, [page for page in dict.fromkeys(hits + further) if page not in first])[:1]
    return list(dict.fromkeys(first + linked + hits))[:4]


def answer(question: str, ctx: Any) -> str:
    return read(question, gather(question, ctx), ctx)
