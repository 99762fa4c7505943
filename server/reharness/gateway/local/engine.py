"""What a local model must offer. Queueing, threads and the Chat Completions form are done for it."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Sampling:
    max_tokens: int
    temperature: float = 0  # 0 is greedy
    top_p: float = 1


@dataclass(frozen=True)
class Generation:
    text: str
    output_tokens: int
    truncated: bool


class Engine(Protocol):
    """Generates text. Both methods are called in worker threads, up to `workers` of them at once."""

    defaults: Sampling  # for what a request does not set
    workers: int
    batch_tokens: int  # prompts share a batch up to this many tokens, padding included

    def encode(self, messages: list[dict[str, str]]) -> list[int]:
        """Tokenise messages of `role` and `content`. Raise CallRefused if the prompt is too long."""

    def generate(self, prompts: list[list[int]], sampling: Sampling) -> list[Generation]: ...
