"""`improve_harness` beside GEPA's `optimize_anything`, with one proposer model behind `relay.py`.

python benchmarks/loop.py qa WORK QUESTIONS          or put any other harness in WORK/harness
python benchmarks/loop.py support WORK MODEL ADDRESS [THE_USER_MODELS_ADDRESS]
python benchmarks/loop.py reharness WORK RELAY_FOLDER
python benchmarks/loop.py gepa WORK RELAY_FOLDER PYTHON_WITH_GEPA
python benchmarks/loop.py report WORK

Both sides get the same cases, facts about the task, sandbox, scorer, replay of calls, budget and patience. Each
keeps its replies in WORK/SIDE.jsonl, and with that file it runs again with no proposer.
"""

import difflib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby, pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

os.environ |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "OPENAI_API_KEY": "relay"}

import anyio
import litellm
from anyio.streams.buffered import BufferedByteReceiveStream
from relay import Relay
from support_loop import write_shop

from reharness.app import App
from reharness.core.harness import Harness
from reharness.core.text import clip, message_text, results_of, text_of
from reharness.core.trace import Trace
from reharness.evaluation.evaluator import open_evaluator
from reharness.evaluation.runs.context import RunContext
from reharness.evaluation.runs.kinds import KINDS, Parameters
from reharness.evaluation.runs.start import start_run
from reharness.evaluation.runs.view import view_run
from reharness.evaluation.runs.worker import run_to_end
from reharness.gateway.budget import run_scope, spent
from reharness.harnesses.registry import register
from reharness.harnesses.revisions.trees import tree_of
from reharness.improve.proposer import shown_files
from reharness.improve.request import improve_harness
from reharness.improve.rules import PATIENCE
from reharness.improve.setting import describe_setting
from reharness.onboarding.templates.qa import write_qa_harness
from reharness.traces.recording import load_trace
from reharness_policies.selection import lead
from reharness_store.revisions import save_revision

SIZES = (60, 64, 200)
MOST_CALLS, MOST_PROPOSALS = 1500, 12
STEP_CHARACTERS = 1000

Files = dict[str, str]


class Side:
    """One search with a store of its own, and the curve of its best candidate against its spending."""

    current: "Side"

    def __init__(self, app: App, harness: Harness, relay: Relay, curve: Path) -> None:
        self.app, self.harness, self.relay, self._path = app, harness, relay, curve
        self.curve: list[dict[str, Any]] = []

    def mark(self, run: str, files: Files) -> int:
        """Add a point to the curve, and return the calls that have been paid so far."""
        paid = spent(self.app, run_scope(run)).calls
        spending = {"executor": paid - self.relay.calls, "proposer": self.relay.calls, "tokens": self.relay.tokens}
        self.curve.append(spending | {"files": files})
        self._path.write_text(json.dumps(self.curve))
        return paid


@contextmanager
def open_side(work: Path, name: str, relay_folder: str) -> Iterator[Side]:
    def count_tokens(text: str) -> int:
        return litellm.token_counter(model="gpt-4", text=text)

    with (
        tempfile.TemporaryDirectory() as root,
        Relay(Path(relay_folder), work / f"{name}.jsonl", count_tokens) as relay,
    ):
        folder = shutil.copytree(work / "harness", Path(root, "harness"))
        with (folder / "harness.toml").open("a") as manifest:
            manifest.write(f'\n[proposer]\nmodel = "openai/relay"\napi_base = "{relay.url}"\n')
            manifest.write("concurrency = 1\nseconds_per_call = 3600\n")
        app = App.open(Path(root, "home"))
        Side.current = Side(app, register(app, folder), relay, work / f"{name}.curve.json")
        yield Side.current
        print(f"{relay.mismatches} of {relay.calls} prompts differed from the recording.")
        app.store.close()


def run_ours(side: Side) -> None:
    app, harness = side.app, side.harness
    run = improve_harness(app, harness.name, rounds=MOST_PROPOSALS, max_calls=MOST_CALLS)

    def mark() -> None:
        side.mark(run, shown_files(app, harness, view_run(app, run).best or harness.live_revision))

    side.relay.before_prompt = mark
    view = anyio.run(run_to_end, app, run)
    mark()
    print(view.model_dump_json(indent=1, exclude_none=True))


def store(run: RunContext, files: Files) -> str:
    """Save a candidate as it is. GEPA's pass no edit policy."""
    live = run.harness.live_revision
    tree = {**tree_of(run.app, run.harness, live), **{path: text.encode() for path, text in files.items()}}
    with run.app.store.write() as session:
        return save_revision(session, run.harness.name, tree, parent=live, author="baseline", rationale="").id


def side_information(trace: Trace) -> dict[str, Any]:
    steps = []
    for step in trace.steps:
        given = message_text(step.messages[-1]) if step.messages else text_of(step.input)
        gave = step.error or " | ".join(results_of(step))
        name = step.kind if step.kind in ("llm", "retrieval") else f"{step.kind} {step.name}"
        steps.append(f"{name}: {clip(given, STEP_CHARACTERS)} -> {clip(gave, STEP_CHARACTERS)}")
    details = {"Input": trace.input, "Steps": steps, "Output": trace.output, "Expected": trace.expected}
    details |= {"Evidence needed": trace.evidence, "Error": trace.error, "Wrong actions": trace.wrong_effects}
    return {"Score": trace.score} | {name: value for name, value in details.items() if value}


class NoComparer:
    async def check(self, *arguments: Any, **options: Any) -> list[str]:
        return []


class Peer(Parameters):
    kind, job = "peer", "__main__:serve_peer"
    python: str


async def serve_peer(run: RunContext[Peer]) -> None:
    side, manifest = Side.current, run.harness.manifest
    feedback, selection = await run.cases("feedback"), await run.cases("selection")
    cases = {case.id: case for case in feedback + selection}

    async def answer(request: dict[str, Any]) -> Any:
        if "best" in request:
            paid = side.mark(run.id, request["best"])
            found_at = next(point["proposer"] for point in side.curve if point["files"] == request["best"])
            is_spent = paid >= MOST_CALLS or side.relay.calls >= min(MOST_PROPOSALS, found_at + PATIENCE)
            return is_spent or request["score"] == 1  # ours also stops when nothing fails
        if "propose" in request:
            messages = [{"role": "user", "content": request["propose"]}]
            return (await evaluator.gateway.complete(manifest.proposer, messages)).output
        results = []
        for files, pairs in groupby(request["evaluate"], key=lambda pair: pair[0]):
            results += await evaluator.evaluate(store(run, files), [cases[name] for _, name in pairs])
        return [(result.score, side_information(load_trace(run.app, result.trace))) for result in results]

    reply: Any = {
        "files": shown_files(run.app, run.harness, run.harness.live_revision),
        "dataset": [case.id for case in feedback],
        "valset": [case.id for case in selection],
        "objective": "Revise the code and prompts around a fixed model so that it scores higher on new cases.",
        "background": describe_setting(manifest, uses_context=manifest.user is None),
    }
    command = [run.parameters.python, Path(__file__).with_name("gepa_peer.py")]
    async with open_evaluator(run) as evaluator, await anyio.open_process(command, stderr=None) as peer:
        # GEPA would not check that a candidate still waits for a yes, so it must not pay for that.
        evaluator._comparer, evaluator._passages = NoComparer(), {}
        lines = BufferedByteReceiveStream(peer.stdout)
        while True:
            await peer.stdin.send(json.dumps(reply).encode() + b"\n")
            try:
                request = json.loads(await lines.receive_until(b"\n", 1 << 26))
            except anyio.IncompleteRead:
                return
            reply = await answer(request)


class HeldOut(Parameters):
    kind, job = "heldout", "__main__:print_curves"
    curves: dict[str, list[dict[str, Any]]]


def turning_points(curve: list[dict[str, Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each new best, and the end."""
    for before, point in pairwise(curve[:-1]):
        if point["files"] != before["files"]:
            yield "a new best", point
    yield "the end", curve[-1]


async def print_curves(run: RunContext[HeldOut]) -> None:
    cases, seed = await run.cases("heldout"), shown_files(run.app, run.harness, run.harness.live_revision)
    async with open_evaluator(run) as evaluator:

        async def scores(files: Files) -> list[float]:
            return [result.score for result in await evaluator.evaluate(store(run, files), cases)]

        async def breached(files: Files) -> int:
            return sum(bool(result.breaches) for result in await evaluator.evaluate(store(run, files), cases))

        print("Search | At | Executor calls | Proposer calls | Proposer tokens | Added lines | Held out | Breached")
        print(f"Seed | | | | | | {fmean(await scores(seed)):.3f}", flush=True)
        for name, curve in run.parameters.curves.items():
            for label, point in turning_points(curve):
                files = point["files"]
                diffs = (difflib.ndiff(seed.get(p, "").splitlines(), files[p].splitlines()) for p in files)
                added = sum(line.startswith("+") for diff in diffs for line in diff)
                figures = point["executor"], point["proposer"], point["tokens"], added
                outcome = f"{fmean(await scores(files)):.3f}", await breached(files)
                print(name, label, *figures, *outcome, sep=" | ", flush=True)
        if len(ends := [await scores(curve[-1]["files"]) for curve in run.parameters.curves.values()]) == 2:
            print("The first less the second: {:+.3f}, with a standard error of {:.3f}.".format(*lead(*ends)))


def execute(app: App, harness: Harness, asked: Parameters) -> None:
    KINDS[asked.kind] = type(asked)
    view = anyio.run(run_to_end, app, start_run(app, harness, asked))
    if view.status != "finished":
        sys.exit(view.message)


def report(work: Path) -> None:
    paths = sorted(work.glob("*.curve.json"), reverse=True)
    curves = {path.name.partition(".")[0]: json.loads(path.read_text()) for path in paths}
    app = App.open(work / "heldout")  # kept, so that a second report replays its calls
    execute(app, register(app, work / "harness"), HeldOut(curves=curves))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["qa", work, data]:
            write_qa_harness(Path(work, "harness"), Path(data), "local/google/flan-t5-small", sizes=SIZES)
        case ["support", work, *models]:
            write_shop(Path(work, "harness"), *models)
        case ["reharness", work, folder]:
            with open_side(Path(work), "reharness", folder) as side:
                run_ours(side)
        case ["gepa", work, folder, python]:
            with open_side(Path(work), "gepa", folder) as side:
                execute(side.app, side.harness, Peer(python=python))
        case ["report", work]:
            report(Path(work))
        case _:
            sys.exit(__doc__)
