"""SFT and GRPO proposers on task families that were left out of training.

    python benchmarks/training.py FOLDER [STAGE ...]

The stages are teach, then sft-SEED, grpo-SEED and test-SEED for the seeds 42 to 44, then control and table; all of
them by default. A stage that was interrupted can be run again. The executor is a real model; the teacher is a template.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from math import sqrt
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from training_tasks import FAULTS, FEEDBACK, SELECTION, TRAINING, UNSEEN, write_harness

from reharness.app import App
from reharness.cli.training import show_step
from reharness.core.training_settings import Settings
from reharness.evaluation.baselines import baseline_tree
from reharness.gateway.local.chat_models import load_model, stop_tokens
from reharness.harnesses.registry import register
from reharness.harnesses.revisions.propose import propose_revision
from reharness.harnesses.revisions.trees import tree_of
from reharness.improve.parsing import parse_reply
from reharness.training.episodes import draw_episode
from reharness.training.export import export_history
from reharness.training.grpo import train_grpo
from reharness.training.measuring import measure
from reharness.training.rewards import judge_replies
from reharness.training.sft import train_sft
from reharness.training.trainer import Output
from reharness_store.revisions import save_revision

EXECUTOR = "local/google/flan-t5-small"
PROPOSER = "HuggingFaceTB/SmolLM2-135M-Instruct"
SEEDS, T_95 = (42, 43, 44), 4.303  # Student's t for three seeds
PROPOSALS, REPLY_TOKENS = 8, 80
SFT = {"learning_rate": 6e-4, "num_train_epochs": 2, "gradient_accumulation_steps": 2, "warmup_steps": 3}
GRPO = {"learning_rate": 7e-5, "max_steps": 48, "per_device_train_batch_size": 8}
CONTROL_EPOCHS = 3  # about the CPU time of GRPO
TAUGHT = [(f"{family}-{fault}-{n}", family, fault) for family, fault, n in product(TRAINING, FAULTS, range(2))]
TESTED = [(f"{family}-{fault}", family, fault) for family, fault in product(UNSEEN, FAULTS)]


def settings_for(model: str | Path, seed: int, **sft: int) -> Settings:
    return Settings(
        model=str(model),
        feedback_cases=FEEDBACK,
        scoring_cases=SELECTION,
        max_reply_tokens=REPLY_TOKENS,
        sft=SFT | sft | {"seed": seed},
        grpo=GRPO | {"seed": seed},
    )


def teach(app: App, folder: Path) -> None:
    for name, family, fault in TAUGHT:
        seed = write_harness(folder / "harnesses" / name, family, fault, EXECUTOR)
        harness = register(app, folder / "harnesses" / name)
        proposals = [propose_revision(app, name, rationale, [edit]) for rationale, edit in seed.lessons]
        measure(app, harness, [harness.live_revision], "feedback", FEEDBACK, 0)
        revisions = [proposal.revision for proposal in proposals if proposal.revision]
        measure(app, harness, [harness.live_revision, *revisions], "selection", SELECTION, 0)
    done = export_history(app, folder / "data", [name for name, _, _ in TAUGHT])
    print(f"{len(done.sft)} examples and {len(done.preferences)} pairs. Left out: {dict(done.left_out)}")


def sft(seed: int, app: App, folder: Path) -> None:
    train_sft(folder / "data", settings_for(PROPOSER, seed), Output(folder / f"sft-{seed}", True, show_step))


def grpo(seed: int, app: App, folder: Path) -> None:
    settings = settings_for(folder / f"sft-{seed}", seed)
    train_grpo(app, [name for name, _, _ in TAUGHT], settings, Output(folder / f"grpo-{seed}", True, show_step))


def test(seed: int, app: App, folder: Path) -> None:
    for stage in ("sft", "grpo"):
        evaluate(f"{stage}-{seed}", seed, app, folder)


def control(app: App, folder: Path) -> None:
    """Spend GRPO's time on more SFT, for the first seed."""
    seed = SEEDS[0]
    settings = settings_for(folder / f"sft-{seed}", seed, num_train_epochs=CONTROL_EPOCHS)
    train_sft(folder / "data", settings, Output(folder / f"control-{seed}", True, show_step))
    evaluate(f"control-{seed}", seed, app, folder)


def sampler(adapter: Path, seed: int) -> Callable[[list[dict[str, str]]], list[str | None]]:
    """Sample as GRPO does. Through the gateway, the replies would vary with how calls fall into batches."""
    model, tokenizer = load_model(str(adapter))
    from transformers import set_seed

    from reharness.training.shared_prompt import sharing_generate

    set_seed(seed)
    stops, generate = stop_tokens(model, tokenizer), sharing_generate(model)
    options = {"do_sample": True, "temperature": 1.0, "top_k": 0, "max_new_tokens": REPLY_TOKENS, "eos_token_id": stops}

    def sample(prompt: list[dict[str, str]]) -> list[str | None]:
        batch = tokenizer.apply_chat_template([prompt] * PROPOSALS, add_generation_prompt=True, return_tensors="pt")
        rows = generate(**batch, **options)[:, batch["input_ids"].shape[1] :].tolist()
        return [tokenizer.decode(row, skip_special_tokens=True) if set(row) & set(stops) else None for row in rows]

    return sample


def changes_nothing(reply: str) -> bool:
    """Tell whether a valid reply says NO CHANGE, or replaces lines with themselves."""
    return all(edit.old == edit.new for edit in parse_reply(reply, ["agent.py"]).edits)


def evaluate(adapter: str, seed: int, app: App, folder: Path) -> None:
    sample, rows = sampler(folder / adapter, seed), []
    for name, family, fault in TESTED:
        write_harness(folder / "harnesses" / name, family, fault, EXECUTOR)
        register(app, folder / "harnesses" / name)
        replies = sample(draw_episode(app, name, cases=FEEDBACK).prompt)
        outcomes = judge_replies(app, name, replies, None, "gain", SELECTION, 0)
        scores = [outcome.score for outcome in outcomes]
        valid = [reply for reply, outcome in zip(replies, outcomes, strict=True) if reply and outcome.status == "valid"]
        figures = {"mean": fmean(scores), "best": max(scores), "invalid": 1 - len(valid) / PROPOSALS}
        figures["unchanged"] = sum(map(changes_nothing, valid)) / PROPOSALS
        rows.append({"family": family, "fault": fault, "replies": replies, "scores": scores} | figures)
        print(adapter, name, figures, file=sys.stderr)
    (folder / f"{adapter}.json").write_text(json.dumps(rows))


def references(app: App, folder: Path) -> dict[str, float]:
    """Score the faulty harness, the fixed loop and the teacher's fix."""
    rows = []
    for name, family, fault in TESTED:
        rationale, fix = write_harness(folder / "harnesses" / name, family, fault, EXECUTOR).lessons[0]
        harness = register(app, folder / "harnesses" / name)
        live = harness.live_revision
        tree = baseline_tree("python_loop", tree_of(app, harness, live), harness.manifest)
        with app.store.write() as session:
            loop = save_revision(session, name, tree, parent=live, author="baseline", rationale="The fixed loop.").id
        revisions = [live, loop, propose_revision(app, name, rationale, [fix]).revision or live]
        measured = measure(app, harness, revisions, "selection", SELECTION, 0)
        rows.append([fmean(result.score for result in measured[revision]) for revision in revisions])
    return dict(zip(("faulty", "fixed loop", "teacher's fix"), map(fmean, zip(*rows, strict=True)), strict=True))


def table(app: App, folder: Path) -> None:
    results: dict[str, list[dict[str, Any]]] = {p.stem: json.loads(p.read_text()) for p in folder.glob("*-*.json")}
    columns, means = ("mean", "best", "invalid", "unchanged"), {}
    print(" " * 10, *(f"{column:>9}" for column in (*columns, *FAULTS, *UNSEEN)))
    for adapter, rows in sorted(results.items()):
        figures = [fmean(row[column] for row in rows) for column in columns]
        figures += [fmean(r["mean"] for r in rows if part in (r["fault"], r["family"])) for part in (*FAULTS, *UNSEEN)]
        print(f"{adapter:10}", *(f"{figure:9.3f}" for figure in figures))
        means[adapter] = figures[0]
    gains = [means[f"grpo-{seed}"] - means[f"sft-{seed}"] for seed in SEEDS]
    margin = T_95 * stdev(gains) / sqrt(len(gains))
    print("GRPO - SFT:", *(f"{gain:+.3f}" for gain in gains), f"mean {fmean(gains):+.3f} ± {margin:.3f} (95%)")
    print(*(f"{name} {score:.3f}" for name, score in references(app, folder).items()), sep=", ")


STAGES: dict[str, Callable[[App, Path], None]] = {"teach": teach}
STAGES |= {f"{stage.__name__}-{seed}": partial(stage, seed) for seed, stage in product(SEEDS, (sft, grpo, test))}
STAGES |= {"control": control, "table": table}

if __name__ == "__main__":
    if len(sys.argv) < 2 or set(sys.argv[2:]) - STAGES.keys():
        sys.exit(__doc__)
    root = Path(sys.argv[1]).resolve()
    opened = App.open(root / "home")
    for stage in sys.argv[2:] or STAGES:
        start = time.process_time()
        STAGES[stage](opened, root)
        print(f"{stage}: {time.process_time() - start:.0f} s of CPU", file=sys.stderr)
