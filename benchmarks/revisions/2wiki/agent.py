"""Model-written revision: split the question into single hops. The model reads one page a hop; code compares years."""

import re
from typing import Any

PASSAGE_CHARACTERS = 800
EARLIER = r"\b(first|earlier|older)\b"
LATER = r"\b(later|recently|younger|last)\b"
SIDES = {"paternal": "father", "maternal": "mother"}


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


def page_of(subject: str, ctx: Any) -> str:
    hits = ctx.search(subject, 20)
    exact = [hit for key in (title, name) for hit in hits if fold(key(hit)) == fold(subject)]
    return (exact + hits + [subject])[0]


def relative(relation: str, page: str, ctx: Any) -> str:
    return read(f"Who is the {relation} of {name(page)}?", [page], ctx)


def subject_page(subject: str, question: str, ctx: Any) -> str:
    page = page_of(subject, ctx)
    return page_of(relative("director", page, ctx), ctx) if "director" in question else page


def by_year(question: str, ctx: Any) -> str | None:
    match = re.fullmatch(r"(.*?), (.+) or (.+?)\??", question)
    if not match or not re.search(f"{EARLIER}|{LATER}", match[1]):
        return None
    stem, *options = match.groups()
    years = []
    for option in options:
        page = subject_page(option, stem, ctx)
        dates = re.findall(r"\b(?:1\d|20)\d\d\b", page.partition(": ")[2])
        index = 1 if re.search(r"\bdied?\b", stem) else 0
        if len(dates) <= index:
            return None
        years.append(int(dates[index]))
    return options[years.index(min(years) if re.search(EARLIER, stem) else max(years))]


def same_country(question: str, ctx: Any) -> str | None:
    if not re.search(r"same (country|nationality)", question):
        return None
    pages = mentioned(question, ctx.search(question, 30))[:2]
    if len(pages) < 2:
        return None
    pages = [subject_page(title(page), question, ctx) for page in pages]
    ask = "Which country is {} in?" if "located" in question else "What nationality is {}?"
    first, second = (set(fold(read(ask.format(name(page)), [page], ctx)).split()) for page in pages)
    return "yes" if first & second else "no"


def by_hops(question: str, ctx: Any) -> str | None:
    kin = re.fullmatch(r"Who is (?:the ([\w -]+?) of (.+)|(.+)'s ([\w -]+))\?", question)
    if kin:
        relation, subject = kin[1] or kin[4], kin[2] or kin[3]
        hops = None
        if grand := re.fullmatch(r"(paternal|maternal) grand(\w+)", relation):
            hops = SIDES[grand[1]], grand[2]
        elif relation.endswith("-in-law"):
            hops = "spouse", relation.removesuffix("-in-law")
        if hops:
            return relative(hops[1], page_of(relative(hops[0], page_of(subject, ctx), ctx), ctx), ctx)
    named = mentioned(question, ctx.search(question, 20))
    if not named or " or " in question:
        return None
    page = max(named, key=lambda page: len(name(page)))
    subject = rf"{re.escape(name(page))}(?: \([^)]*\))?"
    phrase = re.search(rf"{subject}'s (\w+)", question, re.IGNORECASE) or re.search(
        rf"the (\w+) of (?:film |song )?{subject}", question, re.IGNORECASE
    )
    if not phrase:
        return None
    bridge = page_of(relative(phrase[1], page, ctx), ctx)
    return read(question.replace(phrase[0], name(bridge)), [bridge], ctx)


def answer(question: str, ctx: Any) -> str:
    for method in (by_year, same_country, by_hops):
        if reply := method(question, ctx):
            return reply
    return read(question, gather(question, ctx), ctx)
