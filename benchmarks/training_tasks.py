"""Small generated tasks for benchmarks/training.py, seeds with one planted fault, and a templated teacher."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from reharness_policies.edits import Edit

NAMES = ("Ann", "Bob", "Carl", "Dana", "Eve", "Fred", "Gina", "Hugo", "Ivy", "Jack", "Kate", "Leo")
Question = Callable[[random.Random], tuple[str, str]]


def facts(fact: str, question: str, values: str) -> Question:
    """Two people, a fact about each, and a question about one."""

    def ask(draw: random.Random) -> tuple[str, str]:
        pairs = list(zip(draw.sample(NAMES, 2), draw.sample(values.split(), 2), strict=True))
        name, value = draw.choice(pairs)
        text = " ".join(fact.format(name=name, value=value) for name, value in pairs)
        return f"{text} {question.format(name=name, value=value)}", value if "{name}" in question else name

    return ask


def labels(question: str, **phrases: str) -> Question:
    def ask(draw: random.Random) -> tuple[str, str]:
        label = draw.choice(sorted(phrases))
        return question.format(name=draw.choice(NAMES), phrase=draw.choice(phrases[label].split(", "))), label

    return ask


TRAINING = {
    "homes": facts("{name} lives in {value}.", "Where does {name} live?", "Oslo Rome Paris Lima Cairo Tokyo"),
    "ages": facts("{name} is {value}.", "How old is {name}?", "19 23 31 44 58 67"),
    "cars": facts("{name} has a {value} car.", "What color is {name}'s car?", "red blue green black white"),
    "jobs": facts("{name} is a {value}.", "Who is the {value}?", "nurse pilot baker judge farmer"),
    "births": facts("{name} was born in {value}.", "When was {name} born?", "1961 1974 1983 1990 2002"),
    "fruit": facts("{name} likes {value}.", "What does {name} like?", "apples pears plums grapes figs"),
    "sports": facts("{name} plays {value}.", "Who plays {value}?", "golf tennis chess rugby hockey"),
    "reviews": labels(
        "{name} said: {phrase}. Positive or negative?",
        positive="I loved it, a great film, what a lovely day",
        negative="I hated it, an awful film, what a waste",
    ),
}
UNSEEN = {
    "prices": facts("{name} paid {value} dollars.", "Who paid {value} dollars?", "12 25 40 75 90"),
    "visits": facts("{name} comes on {value}.", "On which day does {name} come?", "Monday Tuesday Friday Sunday"),
    "languages": facts("{name} speaks {value}.", "Which language does {name} speak?", "Greek Dutch Thai Polish Hindi"),
    "topics": labels(
        "{name} read: {phrase}. Is it about sports or business?",
        sports="the team won the cup, a late goal, the tennis final",
        business="shares fell, the bank raised rates, profits rose",
    ),
}
FAULTS = ("cut", "wordy", "one_word", "wrapped")
FEEDBACK, SELECTION = 2, 8


@dataclass(frozen=True)
class Seed:
    source: str
    lessons: list[tuple[str, Edit]]  # the teacher's rationales and edits: one that fixes the fault, one that does not


def seed_with(fault: str, draw: random.Random) -> Seed:
    given = draw.choice(["question", "text", "query", "item", "message", "q", "problem", "task"])
    prompt = draw.choice(["prompt", "request", "ask", "p", "content", "line"])
    reply = draw.choice(["reply", "out", "result", "response", "said", "r"])
    asking, calling = f"    {prompt} = {given}", f"    {reply} = ctx.llm({prompt}, max_tokens=%d)"
    sound = [asking, calling % 16, f"    return {reply}"]
    wish = draw.choice(["Answer in a full sentence.", "Think step by step.", "Explain your reasoning."])
    label = draw.choice(["I think ", "It is ", "Answer: ", "Result: ", "Maybe "])
    place, broken, rationale = {
        "cut": (0, f"{asking}[:{draw.randint(8, 20)}]", "Pass the whole input."),
        "wordy": (0, f'{asking} + " {wish}"', "Ask for the answer alone."),
        "one_word": (
            1,
            f"    {reply} = ctx.llm({prompt}.split()[{draw.randint(0, 3)}], max_tokens=16)",
            "Send every word.",
        ),
        "wrapped": (2, f'    return "{label}" + {reply}', "Return the reply as it is."),
    }[fault]
    lines = [*sound[:place], broken, *sound[place + 1 :]]
    return Seed(
        "\n".join([f"def answer({given}, ctx):", *lines, ""]),
        [
            (rationale, Edit(path="agent.py", old=broken, new=sound[place])),
            ("Tidy the reply.", Edit(path="agent.py", old=lines[2], new=f"{lines[2]}.strip()")),
        ],
    )


def write_harness(folder: Path, family: str, fault: str, executor: str) -> Seed:
    draw = random.Random(folder.name)
    seed, cases = seed_with(fault, draw), dict[str, str]()
    while len(cases) < FEEDBACK + SELECTION:
        cases.update([(TRAINING | UNSEEN)[family](draw)])
    rows = [
        {"id": str(n), "input": question, "expected": answer, "split": "feedback" if n < FEEDBACK else "selection"}
        for n, (question, answer) in enumerate(cases.items())
    ]
    manifest = f'name = "{folder.name}"\ntask = "Answer a question on {family}."\nentrypoint = "agent:answer"\n'
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "agent.py").write_text(seed.source)
    (folder / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "harness.toml").write_text(f'{manifest}cases = "cases.jsonl"\n[executor]\nmodel = "{executor}"\n')
    return seed
