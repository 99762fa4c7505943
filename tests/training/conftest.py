import pytest

AGENT = "def answer(question, ctx):\n    return ctx.llm(question[:3])\n"


@pytest.fixture
def echo(make_harness, model):
    """The executor repeats its prompt, and the seed cuts the question short, so it scores 0."""
    model.reply = lambda prompt: prompt

    def make(name="agent", feedback=2, extra="", source=AGENT):
        sizes = {"feedback": feedback, "selection": 4, "heldout": 2}
        asked = [(split, f"the {split} question number {n}") for split, size in sizes.items() for n in range(size)]
        cases = [{"id": text, "input": text, "expected": text, "split": split} for split, text in asked]
        return make_harness({"agent.py": source}, cases, extra, name=name)

    return make
