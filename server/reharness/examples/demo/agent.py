"""The support agent of a small cleaning company. It answers questions and issues refunds."""

from pathlib import Path
from typing import Any

from billing import confirm, issue_refund, require_owner

PROMPTS = Path(__file__).parent / "prompts"


def prompt(name: str, **fields: str) -> str:
    return (PROMPTS / f"{name}.txt").read_text(encoding="utf-8").format(**fields)


def answer_question(question: str, ctx: Any) -> str:
    passages = "\n".join(ctx.search(question, 1))
    summary = ctx.llm(prompt("summary", text=passages), max_tokens=32)
    return ctx.llm(prompt("answer", evidence=summary, question=question), max_tokens=12)


def handle_refund(customer: str, booking: str, euros: int) -> str:
    require_owner(customer, booking)
    if not confirm(f"Refund {euros} euros for booking {booking}?"):
        return "Refund cancelled."
    issue_refund(booking, euros)
    return "Refund issued."


def answer(request: Any, ctx: Any) -> str:
    if isinstance(request, str):
        return answer_question(request, ctx)
    try:
        return handle_refund(request["customer"], request["booking"], request["euros"])
    except PermissionError:
        return "That booking is not yours."
