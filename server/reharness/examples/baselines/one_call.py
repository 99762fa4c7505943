"""The executor alone: one call, with the task and the input."""

import json
from typing import Any

TASK = ""


def answer(input: Any, ctx: Any) -> str:
    question = input if isinstance(input, str) else json.dumps(input, ensure_ascii=False)
    return ctx.llm(f"{TASK}\n\n{question}\n\nReply with the answer alone.").strip()
