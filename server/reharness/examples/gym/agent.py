"""One call, then the answer is taken out of its tags."""

import re
from typing import Any


def answer(question: str, ctx: Any) -> str:
    reply = ctx.llm(f"{question}\n\nPut the final answer between <answer> and </answer>.")
    tagged = re.findall(r"<answer>(.*?)</answer>", reply, re.DOTALL)
    return (tagged[-1] if tagged else reply).strip()
