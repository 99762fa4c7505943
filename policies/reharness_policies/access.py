"""Who may do what, to which harness."""

from dataclasses import dataclass
from typing import Literal, get_args

Scope = Literal["read", "ingest", "propose", "evaluate", "request"]
SCOPES: frozenset[Scope] = frozenset(get_args(Scope))


@dataclass(frozen=True)
class Caller:
    name: str
    scopes: frozenset[Scope] = SCOPES
    harnesses: frozenset[str] | None = None  # None for all of them
    calls_per_day: int | None = None
    cost_per_day: float | None = None
    operator: bool = False  # a person at the terminal or the review page, never an MCP client

    def sees(self, harness: str) -> bool:
        return self.harnesses is None or harness in self.harnesses
