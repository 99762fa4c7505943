"""What the trace benchmarks share: seeded text, and a store with one harness."""

import random
import string
from itertools import accumulate
from pathlib import Path

from reharness.app import App
from reharness.harnesses.registry import register

HARNESS = "load"


class Prose:
    """Made-up words with Zipf's frequencies, in sentences with numbers and now and then an email address."""

    def __init__(self, seed: int = 0) -> None:
        self.random = random.Random(seed)
        lengths = (self.random.randint(2, 4 if rank < 200 else 10) for rank in range(30_000))
        self.words = ["".join(self.random.choices(string.ascii_lowercase, k=length)) for length in lengths]
        self._weights = list(accumulate(1 / rank for rank in range(1, len(self.words) + 1)))
        self._sentences = [self.sentence() for _ in range(50_000)]

    def word(self) -> str:
        return self.random.choices(self.words, cum_weights=self._weights)[0]

    def sentence(self) -> str:
        words = self.random.choices(self.words, cum_weights=self._weights, k=self.random.randint(8, 24))
        chance = self.random.random()
        if chance < 0.3:
            words[3] = f"{words[3]}: {self.random.randint(1, 2030)}"
        elif chance < 0.305:
            words[3] += "@example.com"
        return " ".join(words).capitalize() + "."

    def text(self, size: int) -> str:
        return " ".join(self.random.choices(self._sentences, k=size // 40))[:size]


def open_store(root: Path) -> App:
    folder = root / HARNESS
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "agent.py").write_text("def answer(question):\n    return question\n")
    (folder / "harness.toml").write_text(
        f'name = "{HARNESS}"\ntask = "Reply."\nentrypoint = "agent:answer"\n[executor]\nmodel = "openai/unused"\n'
    )
    app = App.open(root / "home")
    register(app, folder)
    return app
