"""A fixed loop in which the executor may run Python, for up to five turns."""

import json
import re
from typing import Any

TASK = ""
TURNS = 5
RULES = (
    "To run code, reply with one ```python block that prints what you need. "
    "When you know the answer, give it last, after this word. Answer:"
)


def answer(input: Any, ctx: Any) -> str:
    question = input if isinstance(input, str) else json.dumps(input, ensure_ascii=False)
    messages = [{"role": "user", "content": f"{TASK}\n\n{question}\n\n{RULES}"}]
    for turns_left in reversed(range(TURNS)):
        reply = ctx.llm(messages)
        code = re.findall(r"```(?:python|py)\s*\n(.*?)```", reply, re.DOTALL)
        if not code or not turns_left:
            break
        printed = ctx.python(code[-1])[:4000]
        request = "Go on." if turns_left > 1 else "Give the final answer now."
        messages.append({"role": "assistant", "content": reply})
        messages.append({"role": "user", "content": f"Output:\n{printed}\n\n{request}"})
    return re.split(r"(?i)\banswer\**:", reply)[-1].strip("*` \n")
