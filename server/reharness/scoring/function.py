"""The owner's scoring function, in a sandbox of its own: it sees the expected answer, and never a candidate's code."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from anyio import to_thread

from reharness.app import App
from reharness.core.case import Case
from reharness.core.harness import Harness
from reharness.core.text import clip
from reharness.core.trace import Trace
from reharness.core.transcript import transcript_of
from reharness.errors import RunInterrupted
from reharness.sandbox.confined import NoHost
from reharness.sandbox.contract import Job, Program
from reharness.sandbox.launch import open_sandbox
from reharness.scoring.errors import ScoringError

ADAPTER = "_reharness_scorer"
_ADAPTER_SOURCE = """\
import importlib, inspect, pathlib, sys

sys.path.insert(0, str(pathlib.Path(__file__).parent / {folder}))
function = getattr(importlib.import_module({module}), {function})
parameters = inspect.signature(function).parameters
extras = [name for name in list(parameters)[2:] if name in ("case", "conversation")]
inspect.signature(function).bind("output", "expected", **dict.fromkeys(extras))


def score(job):
    if job is None:
        return extras
    value = function(job["output"], job["case"]["expected"], **{{name: job[name] for name in extras}})
    if inspect.iscoroutine(value):
        value = importlib.import_module("asyncio").run(value)
    return repr(float(value)) if hasattr(value, "__float__") else "a " + type(value).__name__
"""


@asynccontextmanager
async def open_function(
    app: App, harness: Harness, live: Callable[[], Program]
) -> AsyncIterator[Callable[[Case, Trace], Awaitable[float]]]:
    name = harness.manifest.scorer
    async with open_sandbox(await to_thread.run_sync(_program, harness, live)) as sandbox:
        loaded = await sandbox.run(Job(None), NoHost())
        if error := loaded.error:
            # The cause may quote the scorer, which a client must not read.
            cause = clip(error, 600) if app.caller.operator else "Ask the operator to run `reharness doctor`."
            raise RunInterrupted(f"The scorer `{name}` cannot be loaded as function(output, expected). {cause}")

        async def grade(case: Case, trace: Trace) -> float:
            conversation = transcript_of(trace) if "conversation" in str(loaded.output) else []
            given: Any = {"output": trace.output, "case": case.model_dump(), "conversation": conversation}
            outcome = await sandbox.run(Job(given), NoHost())
            if outcome.error:
                raise ScoringError(f"`{name}` failed: {clip(outcome.error, 400)}")
            said = str(outcome.output)
            if said.startswith("a ") or not 0 <= float(said) <= 1:
                raise ScoringError(f"`{name}` returned {said}. A score is a bool, or a number from 0 to 1.")
            return float(said)

        yield grade


def _program(harness: Harness, live_program: Callable[[], Program]) -> Program:
    """Put the scorer beside the live files, so that it can import the owner's helpers."""
    file, _, function = harness.manifest.scorer.rpartition(":")
    try:
        source = ((harness.reserved_folder or harness.folder) / file).read_bytes()
    except OSError as error:
        raise RunInterrupted(f"The scorer {file} cannot be read: {error.strerror}.") from None
    path = PurePosixPath(file)
    if path.is_absolute() or ".." in path.parts:
        path = PurePosixPath(ADAPTER + "_outside", path.name)
    names = {"folder": path.parent.as_posix(), "module": path.stem, "function": function}
    adapter = _ADAPTER_SOURCE.format_map({key: repr(value) for key, value in names.items()})
    live = live_program()
    tree = {**live.tree, path.as_posix(): source, f"{ADAPTER}.py": adapter.encode()}
    return replace(live, tree=tree, entrypoint=f"{ADAPTER}:score", guards=(), tools=(), has_world=False)
