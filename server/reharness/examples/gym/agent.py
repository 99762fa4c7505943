"""One call, then the answer is taken from the end of the reply."""

import re
from typing import Any


def answer(question: str, ctx: Any) -> str:
    reply = ctx.llm(f"{question}\n\nGive the final answer last, after this word. Answer:")
    return re.split(r"(?i)\banswer\**:", reply)[-1].strip("*` \n")
