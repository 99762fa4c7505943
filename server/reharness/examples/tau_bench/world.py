"""tau-bench's own tools over its own database, which `reharness init` copied into backend_files."""

import importlib
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

FILES = Path(__file__).with_name("backend_files")
sys.path.insert(0, str(FILES))

database = {path.stem: json.loads(path.read_bytes()) for path in FILES.glob("data/*.json")}


def state() -> dict[str, Any]:
    return database


def offered(tool: Any) -> Callable[..., str]:
    def call(**arguments: Any) -> str:
        try:
            return tool.invoke(data=database, **arguments)
        except Exception as error:  # the benchmark hands every fault to the model as text
            return f"Error: {error}"

    return call


tools = {tool.get_info()["function"]["name"]: offered(tool) for tool in importlib.import_module("tools").ALL_TOOLS}
globals().update(tools)
__all__ = list(tools)
