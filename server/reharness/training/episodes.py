"""What a proposer is asked in training: the prompt of `improve_harness`, about a drawn parent and drawn feedback."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from reharness.app import App
from reharness.core.harness import Harness
from reharness.core.trace import Trace
from reharness.harnesses.registry import sync_harness
from reharness.improve.feedback import aims, issues_in
from reharness.improve.proposer import brief
from reharness.improve.report import report_of
from reharness.traces.recording import load_trace
from reharness.training.history import History
from reharness.training.measuring import measure


@dataclass(frozen=True)
class Episode:
    harness: str
    parent: str
    seed: int
    prompt: list[dict[str, str]]


def draw_episode(app: App, harness: str, *, multistep: bool = False, cases: int = 25, seed: int = 0) -> Episode:
    """Run a parent on `cases` feedback cases and write the prompt. With `multistep`, earlier revisions are parents."""
    opened = sync_harness(app, harness, "evaluate")
    parent = random.Random(seed).choice(History(app, opened).parents()) if multistep else opened.live_revision
    results = measure(app, opened, [parent], "feedback", cases, seed)[parent]
    traces = [load_trace(app, result.trace) for result in results]
    return Episode(harness, parent, seed, prompt_for(app, opened, parent, traces, seed))


def prompt_for(app: App, harness: Harness, parent: str, traces: Sequence[Trace], seed: int) -> list[dict[str, str]]:
    # The improvement loop names an aim and the single-step table does not, so the proposer meets both.
    _, aim = aims(issues_in(traces), 1)[0]
    return brief(app, harness, parent, report_of(traces), aim=aim if seed % 2 else None)
