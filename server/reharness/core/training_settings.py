"""A training configuration, and the record that an adapter keeps of how it was made."""

import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from reharness.core.manifest import Count, Section
from reharness.core.validation import describe
from reharness.errors import ReharnessError
from reharness_policies.rewards import Formula

PRESETS = Path(__file__).parent / "presets"
RECORD = "reharness.json"


class Settings(Section):
    model: str = Field(min_length=1)  # a hub name, a model's folder, or an adapter's to go on from
    reward: Formula = "gain"
    parents: Literal["single", "multistep"] = "single"
    feedback_cases: Count = 25
    scoring_cases: Count = 25
    max_reply_tokens: Count = 2048
    lora: dict[str, Any] = Field(default_factory=dict)  # for peft.LoraConfig
    sft: dict[str, Any] = Field(default_factory=dict)  # for trl.SFTConfig
    grpo: dict[str, Any] = Field(default_factory=dict)  # for trl.GRPOConfig


class Record(BaseModel):
    stage: Literal["sft", "grpo"]
    settings: Settings
    harnesses: list[str]  # all that the adapter has learnt from, in this stage or before


def load_settings(config: str, **overrides: Any) -> Settings:
    """Load a preset by its name, or a TOML file, and apply the overrides that are not None."""
    presets = {path.stem: path for path in sorted(PRESETS.glob("*.toml"))}
    path = presets.get(config, Path(config))
    if not path.is_file():
        raise ReharnessError(f"{config} is no file, and none of the presets {', '.join(presets)}.")
    given = {key: value for key, value in overrides.items() if value is not None}
    try:
        return Settings.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")) | given)
    except ValueError as error:
        raise ReharnessError(f"{config}: {describe(error)}") from None


def record_of(folder: str | Path) -> Record | None:
    path = Path(folder).expanduser() / RECORD
    try:
        return Record.model_validate_json(path.read_bytes()) if path.is_file() else None
    except ValidationError as error:
        raise ReharnessError(f"{path} is damaged: {describe(error)}") from None
