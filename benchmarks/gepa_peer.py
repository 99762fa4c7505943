"""GEPA beside `improve_harness`, with the same scripted executor and proposer and the same cases.

uv run --with gepa==0.1.4 python benchmarks/gepa_peer.py [--seeds 100 120] [--only Reharness] [--caps 3000]

The harness is a chain of three prompts. A proposal adds a hint to one of them, and each hint has a hidden effect,
so that a harness's true score is known. This measures how a search spends its calls, and nothing of any real model.
"""

import argparse
import itertools
import math
import os
import random
import re
import sys
import tempfile
from functools import cache
from pathlib import Path
from statistics import NormalDist, fmean, stdev
from types import SimpleNamespace
from typing import Any

import anyio
import gepa

sys.path.insert(0, str(Path(__file__).parent.parent))

from reharness.app import App
from reharness.evaluation.runs.worker import run_to_end
from reharness.harnesses.registry import register
from reharness.harnesses.revisions.trees import tree_of
from reharness.improve.parsing import render_reply
from reharness.improve.request import improve_harness
from reharness.onboarding.templates.folder import json_lines
from reharness_policies.edits import Edit
from tests.support.model import ScriptedModel

SEED_PROMPTS = {"first": "Plan.", "second": "Work.", "third": "Answer."}
AGENT = "".join(f'{name.upper()} = "{text}"\n' for name, text in SEED_PROMPTS.items()) + (
    "\n\ndef answer(question, ctx):\n"
    "    plan = ctx.llm(f'{FIRST} {question}')\n"
    "    work = ctx.llm(f'{SECOND} {plan}')\n"
    "    return ctx.llm(f'{THIRD} {work}')\n"
)
FEEDBACK, SELECTION, CORRELATION = 100, 64, 0.65


class World:
    """As in racing.py: hints move a score of 0.41 by about 7 points, more often down than up, and 8% break it."""

    def __init__(self, seed: int) -> None:
        self.seed, self.executed, self.proposed = seed, 0, 0
        self._hints = itertools.count()

    def skill(self, text: str) -> float:
        draws = [random.Random(f"{self.seed} {hint}") for hint in re.findall(r"hint\d+", text)]
        return -0.23 + sum(-9 if draw.random() < 0.08 else draw.gauss(-0.05, 0.18) for draw in draws)

    def true_score(self, prompts: str) -> float:
        return NormalDist().cdf(self.skill(prompts))

    def execute(self, prompt: str) -> str:
        self.executed += 1
        if not prompt.startswith("Answer."):
            return prompt.partition(" ")[2]
        hardness, luck = (random.Random(f"{self.seed} {key}").gauss() for key in (prompt.split()[-1], prompt))
        passed = math.sqrt(CORRELATION) * hardness + math.sqrt(1 - CORRELATION) * luck < self.skill(prompt)
        return "right" if passed else "wrong"

    def propose(self, text: str) -> str:
        self.proposed += 1
        return f"{text} hint{next(self._hints)}"


class Adapter:
    propose_new_texts = None

    def __init__(self, world: World, cached: bool) -> None:
        self.execute = cache(world.execute) if cached else world.execute

    def evaluate(self, batch: list[str], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        outputs = batch
        for name in SEED_PROMPTS:
            outputs = [self.execute(f"{candidate[name]} {text}") for text in outputs]
        scores = [float(output == "right") for output in outputs]
        return gepa.EvaluationBatch(outputs=outputs, scores=scores, trajectories=outputs if capture_traces else None)

    def make_reflective_dataset(self, _: object, batch: Any, components: list[str]) -> dict[str, Any]:
        return {name: [{"Feedback": output} for output in batch.outputs] for name in components}


def run_gepa(world: World, questions: list[str], calls: int, cached: bool) -> float:
    result = gepa.optimize(
        seed_candidate=dict(SEED_PROMPTS),
        trainset=questions[:FEEDBACK],
        valset=questions[FEEDBACK:],
        adapter=Adapter(world, cached),
        custom_candidate_proposer=lambda prompts, _, names: {name: world.propose(prompts[name]) for name in names},
        stop_callbacks=lambda state: world.executed + world.proposed >= calls or state.i > calls,
        logger=SimpleNamespace(log=lambda message: None),
        seed=world.seed,
    )
    return world.true_score(" ".join(result.best_candidate.values()))


def run_ours(world: World, questions: list[str], calls: int) -> float:
    turns = itertools.cycle(SEED_PROMPTS)  # GEPA, too, takes the prompts in turn

    def propose(brief: str) -> str:
        old, text = re.findall(rf'({next(turns).upper()} = "(.*)")', brief)[0]
        return render_reply("Add a hint.", [Edit(path="agent.py", old=old, new=old.replace(text, world.propose(text)))])

    with (
        tempfile.TemporaryDirectory() as root,
        ScriptedModel(world.execute) as executor,
        ScriptedModel(propose) as proposer,
    ):
        folder = Path(root, "chain")
        folder.mkdir()
        (folder / "agent.py").write_text(AGENT)
        splits = ["feedback"] * FEEDBACK + ["selection"] * (len(questions) - FEEDBACK)
        cases = [{"id": q, "input": q, "expected": "right", "split": s} for q, s in zip(questions, splits, strict=True)]
        (folder / "cases.jsonl").write_text(json_lines(cases))
        (folder / "harness.toml").write_text(
            'name = "chain"\ntask = "Answer."\nentrypoint = "agent:answer"\ncases = "cases.jsonl"\n'
            f'executor = {{model = "openai/scripted", api_base = "{executor.url}"}}\n'
            f'proposer = {{model = "openai/scripted", api_base = "{proposer.url}", concurrency = 1}}\n'
        )
        app = App.open(Path(root, "home"))
        harness = register(app, folder)
        run = anyio.run(run_to_end, app, improve_harness(app, "chain", rounds=50, max_calls=calls))
        assert run.best, run.message
        source = tree_of(app, harness, run.best)["agent.py"].decode()
        app.store.close()
    return world.true_score(source)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 120), help="the first, and one past the last")
    parser.add_argument("--only", default="", help="the rows whose name starts with this")
    parser.add_argument("--caps", type=int, nargs="+", help="other caps on calls")
    options = parser.parse_args()
    os.environ["OPENAI_API_KEY"] = "scripted"
    questions = [f"q{number}" for number in range(FEEDBACK + SELECTION)]
    print("search | cap on calls | executor calls | proposer calls | true score")
    budgets = (1500, 3000, 6000)
    for name, search, caps in [
        ("GEPA", lambda *given: run_gepa(*given, cached=False), budgets),
        ("GEPA, with a cache of model calls", lambda *given: run_gepa(*given, cached=True), budgets),
        ("Reharness", run_ours, budgets[:2]),
    ]:
        for cap in (options.caps or caps) if name.startswith(options.only) else ():
            worlds, scores = [World(seed) for seed in range(*options.seeds)], []
            for world in worlds:
                scores.append(search(world, questions, cap))
                print(name, cap, world.seed, world.executed, world.proposed, scores[-1], sep=" | ", file=sys.stderr)
            spent = f"{fmean(w.executed for w in worlds):.0f} | {fmean(w.proposed for w in worlds):.0f}"
            error = stdev(scores) / math.sqrt(len(scores))
            print(f"{name} | {cap} | {spent} | {fmean(scores):.3f} ± {error:.3f}", flush=True)


if __name__ == "__main__":
    main()
