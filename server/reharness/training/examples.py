"""Read the SFT examples that `export` wrote."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from reharness.core.validation import describe
from reharness.errors import ReharnessError


class ChatMessage(BaseModel):
    role: Literal["system", "user", "assistant"]
    content: str


class TrainingExample(BaseModel):
    prompt: list[ChatMessage] = Field(min_length=1)
    completion: list[ChatMessage] = Field(min_length=1)
    harness: str = ""


def read_examples(data: Path) -> list[dict[str, Any]]:
    path = data / "sft.jsonl" if data.is_dir() else data
    examples = []
    with path.open(encoding="utf-8-sig") as lines:
        try:
            for line in filter(str.strip, lines):
                examples.append(TrainingExample.model_validate_json(line).model_dump())
        except ValueError as error:
            place = f"{path}, example {len(examples) + 1}"
            raise ReharnessError(f"{place}: {describe(error)}. Use the sft.jsonl of `reharness export`.") from None
    if not examples:
        raise ReharnessError(f"{path} has no examples. Write some with `reharness export`.")
    return examples
