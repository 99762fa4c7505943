"""Limits what a client's revision can tell it about hidden cases.

The revision sees each hidden input, and controls its calls, its crashes and its time. So a client gets a few coarse
figures from such a run, at a coarse time, and only so many such runs.
"""

import math
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio
from sqlmodel import Session

from reharness.core.harness import Harness
from reharness.errors import ReharnessError
from reharness.evaluation.runs.kinds import KINDS, Parameters
from reharness_store.runs import RunRow, runs_under

FIRST_STEP_SECONDS = 4
COUNT_STEPS = 4
KNOWN_AT_THE_START = ("revision", "split", "cases", "total", "estimate")
TOO_EXACT = ("done", "usage", "errors", "breaches", "parts")

_PASS_K = re.compile(r"(pass\^\d+ is )(\d(?:\.\d+)?)")  # in a candidate's note


def looks_of(row: RunRow) -> int:
    """Count the revisions, other than the live one, that a run was asked to try on hidden cases."""
    return KINDS[row.kind].model_validate(row.parameters).hidden_looks(row.setup["live_revision"])


def require_looks_left(session: Session, harness: Harness, asked: Parameters) -> None:
    """Refuse a client's run past the limit. Requests count apart, so that a search cannot use up its own finish."""
    if not (wanted := asked.hidden_looks(harness.live_revision)):
        return
    earlier = (row for row in runs_under(session, harness.name, harness.live_revision) if not row.caller["operator"])
    used = sum(looks_of(row) for row in earlier if (row.kind == "promotion") == (asked.kind == "promotion"))
    if wanted > (left := max(0, harness.manifest.limits.hidden_runs - used)):
        raise ReharnessError(
            f"This would try {wanted} more on hidden cases, where {left} revisions are left until the live one "
            "changes. Work on the `feedback` split, or ask the operator to raise `hidden_runs` in harness.toml."
        )


def release_time(elapsed: float, seconds_per_case: float) -> float:
    """Round a run's time up to 4, 16 or 64 seconds, and past those to a multiple of what one case may take."""
    step: float = FIRST_STEP_SECONDS
    while step < min(elapsed, seconds_per_case):
        step = min(4 * step, seconds_per_case)
    return math.ceil(elapsed / step) * step


class CoarseClock:
    """Times a stretch of hidden work, so that what a client sees next can wait for its release time."""

    def __init__(self, seconds_per_case: float) -> None:
        self._seconds_per_case = seconds_per_case
        self._start: float | None = None

    def start(self) -> None:
        """Begin a stretch, unless one is under way."""
        if self._start is None:
            self._start = anyio.current_time()

    async def release(self) -> None:
        """End the stretch, if there is one, at its release time."""
        if (start := self._start) is not None:
            await anyio.sleep_until(start + release_time(anyio.current_time() - start, self._seconds_per_case))
            self._start = None


@asynccontextmanager
async def on_a_coarse_clock(seconds_per_case: float) -> AsyncIterator[None]:
    """End the block at its release time, however it ends."""
    clock = CoarseClock(seconds_per_case)
    clock.start()
    try:
        yield
    finally:
        await clock.release()


def blurred(row: RunRow, fields: dict[str, Any]) -> dict[str, Any]:
    """Reduce a run's figures to those that a client gets. One case can then move each by one step at most."""
    if row.status == "running":
        return {key: fields[key] for key in KNOWN_AT_THE_START if key in fields}
    shown = {key: value for key, value in fields.items() if key not in TOO_EXACT}
    if row.kind == "evaluation" and row.status == "finished":
        return shown | _coarse(fields, row.parameters["repeats"])
    if shown.get("candidates"):
        shown["candidates"] = [candidate | _coarse(candidate, 1) for candidate in shown["candidates"]]
    # The first row, since those of the alternative models also bear live's id.
    scores = (one["score"] for one in shown.get("candidates") or () if one["revision"] == shown.get("best"))
    return shown | {"score": next(scores, None)}


def _coarse(figures: dict[str, Any], repeats: int) -> dict[str, Any]:
    cases, score = max(1, figures["cases"]), figures["score"]
    step, parts = math.ceil(cases / COUNT_STEPS) * repeats, min(cases, 100)
    counts = {key: min(math.ceil(figures[key] / step) * step, cases * repeats) for key in ("errors", "breaches")}
    coarse = counts | {"score": score and round(round(score * parts) / parts, 4)}
    if figures.get("pass_k"):
        coarse["pass_k"] = _rounded_down(figures["pass_k"])
    if figures.get("note"):
        coarse["note"] = _PASS_K.sub(lambda found: f"{found[1]}{_rounded_down(float(found[2])):.2f}", figures["note"])
    return coarse


def _rounded_down(share: float) -> float:
    return math.floor(share * COUNT_STEPS) / COUNT_STEPS
