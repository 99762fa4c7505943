"""Two hops of retrieving and summarising. The answer is written from the summaries."""

from typing import Any

PASSAGES = 3


def summarise(question: str, passages: list[str], ctx: Any) -> str:
    text = "\n".join(passages)
    return ctx.llm(f"Summarise what the passages say about: {question}\n\n{text}\n\nSummary:", max_tokens=48)


def answer(question: str, ctx: Any) -> str:
    first = ctx.search(question, PASSAGES)
    first_summary = summarise(question, first, ctx)
    second = ctx.search(f"{question} {first_summary}", PASSAGES)
    second_summary = summarise(question, second, ctx)
    context = f"{first_summary}\n{second_summary}"
    prompt = f"Answer the question in a few words.\n\n{context}\n\nQuestion: {question}\nAnswer:"
    return ctx.llm(prompt, max_tokens=16).strip()
