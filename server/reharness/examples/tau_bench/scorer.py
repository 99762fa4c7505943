"""The half of tau-bench's reward that is not the database: the agent must have said each of the task's outputs."""

from typing import Any


def score(output: Any, expected: list[str], conversation: list[dict[str, Any]]) -> bool:
    replies = [str(entry["agent"]).lower().replace(",", "") for entry in conversation if "agent" in entry]
    return all(any(text.lower() in reply for reply in replies) for text in expected)
