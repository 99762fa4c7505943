"""The smallest harness: one model call for each case."""

FILES = {"agent.py": "def answer(question, ctx):\n    return ctx.llm(question)\n"}
READS_ANY_FILE = FILES["agent.py"] + "\n\ndef read(path):\n    return open(path).read()\n"


def reading(path, content):
    """The same harness with a file that it reads, since no other is part of a revision."""
    return {"agent.py": f"{FILES['agent.py']}\n\nTEXT = open({path!r}).read()\n", path: content}


def cases(count, split="feedback", prefix="question number"):
    return [{"id": f"{split}{n}", "input": f"{prefix} {n}", "expected": "ok", "split": split} for n in range(count)]
