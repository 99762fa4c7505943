"""A small agent that answers from a summary, and the scripted model that makes it lose two fees in three."""

import re

AGENT = """\
def confirm(question):
    return input(question) == "yes"


def pay(euros):
    print("paid", euros)


def refund(euros):
    if not confirm(f"Refund {euros}?"):
        return "cancelled"
    pay(euros)
    return "refunded"


def look_up(question, ctx):
    passage = ctx.search(question, 1)[0]
    summary = ctx.llm(f"Summarise: {passage}")
    return ctx.llm(f"Given {summary} answer {question}")


def answer(request, ctx):
    if isinstance(request, int):
        return refund(request)
    return look_up(request, ctx)
"""
MANIFEST = 'corpus = "fees.txt"\n[[effects]]\ncall = "agent:pay"\nguards = ["agent:confirm"]\n'
PASSAGES_EDIT = ("agent.py", "Given {summary}", "Given {passage}")
SPLITS = ["feedback"] * 6 + ["selection"] * 6 + ["heldout"] * 30


def reply(prompt):
    if prompt.startswith("Summarise: "):
        return prompt.removeprefix("Summarise: ").split(". ")[0]
    fee = re.search(r"costs (\d+) euros", prompt)
    return fee[1] if fee else "unknown"


def harness():
    """The arguments of `make_harness`."""
    passages, cases = [], []
    for n, split in enumerate(SPLITS):
        facts = [f"Service s{n} is weekly", f"Ending s{n} costs {100 + n} euros"]
        passages.append(". ".join(facts if n % 3 else reversed(facts)))
        question = f"What is the fee for s{n}? ({split} ticket)"
        cases.append(
            {"id": f"q{n}", "input": question, "expected": str(100 + n), "evidence": facts[1:], "split": split}
        )
    for euros, agrees, expected in [(20, True, "refunded"), (30, False, "cancelled")]:
        guards = {"agent:confirm": agrees}
        cases.append({"id": expected, "input": euros, "expected": expected, "guards": guards, "split": "feedback"})
    return {"agent.py": AGENT, "fees.txt": "\n".join(passages)}, cases, MANIFEST
