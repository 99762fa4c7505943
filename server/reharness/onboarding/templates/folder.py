"""Write a harness folder: a bundled seed, its cases and its manifest."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from reharness.core.atomic import create_files
from reharness.core.case import SPLITS, Case
from reharness.core.constants import EXAMPLES
from reharness.core.jsonvalues import json_lines
from reharness.core.manifest import MANIFEST
from reharness.errors import ReharnessError

Sizes = tuple[int, int, int]  # of the feedback, selection and held-out splits


def executor_table(model: str, api_base: str | None) -> dict[str, str]:
    return {"model": model} | ({"api_base": api_base} if api_base else {})


def split_in_order(cases: Sequence[Case], sizes: Sizes) -> list[Case]:
    splits = [split for split, size in zip(SPLITS, sizes, strict=True) for _ in range(size)]
    return [case.model_copy(update={"split": split}) for case, split in zip(cases, splits, strict=False)]


def write_folder(
    folder: Path, example: str, settings: Mapping[str, Any], cases: Sequence[Case], data: Mapping[str, str]
) -> None:
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", folder.resolve().name).strip("_.-")[:64] or example
    manifest = {"name": name, "entrypoint": "agent:answer", "cases": "cases.jsonl", **settings}
    files = {
        **{path.name: path.read_text(encoding="utf-8") for path in (EXAMPLES / example).glob("*.py")},
        **data,
        "cases.jsonl": json_lines(case.model_dump(exclude_defaults=True) for case in cases),
        MANIFEST: tomlkit.dumps(manifest),
    }
    if taken := [path for path in files if (folder / path).exists()]:
        raise ReharnessError(f"{folder} already has {', '.join(taken)}. Name a new folder.")
    create_files(folder, files)
