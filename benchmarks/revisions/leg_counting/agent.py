"""Model-written revision: code looks up each animal's legs and adds them. Only an unlisted animal goes to the model."""

import re
from typing import Any

ANIMALS = {
    0: ["snake", "leech", "flatworm", "jellyfish", "sea slug"],
    2: ["human", "bird", "chicken", "duck"],
    4: ["dog", "cat", "cow", "horse", "sheep", "deer", "lion", "tiger", "elephant", "giraffe"],
    5: ["starfish"],
    6: [
        "insect",
        "ant",
        "bee",
        "wasp",
        "beetle",
        "butterfly",
        "firefly",
        "cricket",
        "grasshopper",
        "cockroach",
        "praying mantis",
    ],
    8: ["spider", "scorpion"],
    10: ["crab", "lobster", "shrimp"],
    14: ["woodlouse"],
}
LEGS = {animal: count for count, animals in ANIMALS.items() for animal in animals}


def legs(animal: str, ctx: Any) -> int:
    if animal in LEGS:
        return LEGS[animal]
    number = re.search(r"\d+", ctx.llm(f"How many legs does a {animal} have? Answer in digits.", max_tokens=4))
    return int(number[0]) if number else 0


def answer(question: str, ctx: Any) -> str:
    animals = re.findall(r"(\d+) ([a-z ]+)", question)
    return str(sum(int(count) * legs(animal if count == "1" else animal[:-1], ctx) for count, animal in animals))
