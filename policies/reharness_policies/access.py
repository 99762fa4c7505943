"""Who may do what, to which harness."""

from dataclasses import dataclass
from typing import Literal, get_args

Scope = Literal["read", "ingest", "propose", "evaluate", "request"]
SCOPES: frozenset[Scope] = frozenset(get_args(Scope))


@dataclass(frozen=True)
class Caller:
    """Who is asking, with the scopes and harnesses that they may use."""

    name: str
    scopes: frozenset[Scope] = SCOPES
    harnesses: frozenset[str] | None = None  # None for all of them
    calls_per_day: int | None = None
    cost_per_day: float | None = None
    operator: bool = False  # a person at the terminal or the review page, never an MCP client

    def sees(self, harness: str) -> bool:
        return self.harnesses is None or harness in self.harnesses


@dataclass
class RateLimit:
    """A bucket that holds a minute's requests and refills evenly."""

    per_minute: int
    used: float = 0
    at: float = 0

    def seconds_to_wait(self, now: float) -> float:
        """Count one request and return 0, or refuse it and say when one would fit."""
        self.used, self.at = max(0, self.used - (now - self.at) * self.per_minute / 60), now
        if self.used + 1 > self.per_minute:
            return (self.used + 1 - self.per_minute) * 60 / self.per_minute
        self.used += 1
        return 0
