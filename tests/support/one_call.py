"""The smallest harness: one model call for each case."""

FILES = {"agent.py": "def answer(question, ctx):\n    return ctx.llm(question)\n"}


def cases(count, split="feedback", prefix="question number"):
    return [{"id": f"{split}{n}", "input": f"{prefix} {n}", "expected": "ok", "split": split} for n in range(count)]
