"""Untrained, SFT and GRPO proposers on task families that were left out of training.

    python benchmarks/training.py FOLDER [STAGE ...]

The stages are teach, sft, grpo, untrained, eval-sft, eval-grpo and table; all of them by default. A stage that was
interrupted can be run again. The executor is a real model; the teacher is a template.
"""

import json
import sys
import time
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean

import anyio
from training_tasks import FAULTS, FEEDBACK, SELECTION, TRAINING, UNSEEN, write_harness

from reharness.app import App
from reharness.cli.training import show_step
from reharness.core.manifest import Model
from reharness.core.training_settings import RECORD, Record, Settings
from reharness.evaluation.runs.operations import find_run
from reharness.evaluation.runs.worker import run_to_end
from reharness.gateway.local.chat_models import load_model
from reharness.harnesses.registry import register
from reharness.harnesses.revisions.propose import propose_revision
from reharness.improve.single_step import row_of, start_single_step
from reharness.training.export import export_history
from reharness.training.grpo import train_grpo
from reharness.training.measuring import measure
from reharness.training.sft import train_sft
from reharness.training.trainer import Output

EXECUTOR = "local/google/flan-t5-small"
SETTINGS = Settings(
    model="HuggingFaceTB/SmolLM2-135M-Instruct",
    reward="gym",  # as the published figures were measured
    feedback_cases=FEEDBACK,
    scoring_cases=SELECTION,
    max_reply_tokens=80,
    sft={"learning_rate": 6e-4, "num_train_epochs": 2, "gradient_accumulation_steps": 2, "warmup_steps": 3},
    grpo={"learning_rate": 5e-5, "max_steps": 10, "lr_scheduler_type": "constant", "save_steps": 1},
)
TAUGHT = [(f"{family}-{fault}-{n}", family, fault) for family, fault, n in product(TRAINING, FAULTS, range(2))]
# Each unseen family meets two faults, and each fault two families.
TESTED = [(f"{f}-{FAULTS[(n + k) % 4]}", f, FAULTS[(n + k) % 4]) for n, f in enumerate(UNSEEN) for k in (0, 2)]


def teach(app: App, folder: Path) -> None:
    for name, family, fault in TAUGHT:
        seed = write_harness(folder / "harnesses" / name, family, fault, EXECUTOR)
        harness = register(app, folder / "harnesses" / name)
        proposals = [propose_revision(app, name, rationale, [edit]) for rationale, edit in seed.lessons]
        measure(app, harness, [harness.live_revision], "feedback", FEEDBACK, 0)
        revisions = [proposal.revision for proposal in proposals if proposal.revision]
        measure(app, harness, [harness.live_revision, *revisions], "selection", SELECTION, 0)
    done = export_history(app, folder / "data")
    print(f"{len(done.sft)} examples and {len(done.preferences)} pairs. Left out: {dict(done.left_out)}")


def sft(app: App, folder: Path) -> None:
    train_sft(folder / "data", SETTINGS, Output(folder / "sft", True, show_step))


def grpo(app: App, folder: Path) -> None:
    settings = SETTINGS.model_copy(update={"model": str(folder / "sft")})
    train_grpo(app, [name for name, _, _ in TAUGHT], settings, Output(folder / "grpo", True, show_step))


def untrained(app: App, folder: Path) -> None:
    """A new LoRA adapter adds exactly zero, so the base model is served and limited as the others are."""
    model, _ = load_model(SETTINGS.model)
    from peft import LoraConfig, get_peft_model

    get_peft_model(model, LoraConfig(r=1, task_type="CAUSAL_LM")).save_pretrained(folder / "untrained")
    (folder / "untrained" / RECORD).write_text(Record(stage="sft", settings=SETTINGS, harnesses=[]).model_dump_json())
    evaluate("untrained", app, folder)


def evaluate(proposer: str, app: App, folder: Path) -> None:
    import torch

    torch.manual_seed(0)
    rows = {}
    for name, family, fault in TESTED:
        write_harness(folder / "harnesses" / name, family, fault, EXECUTOR)
        harness, model = register(app, folder / "harnesses" / name), Model(model=f"local/{folder / proposer}")
        run = anyio.run(run_to_end, app, start_single_step(app, harness, model, 8, attempts=1))
        if run.status != "finished":
            sys.exit(run.message)
        made = [draft["revision"] for draft in find_run(app, run.run).state["drafts"].values()]
        shares = {"invalid": made.count(None) / len(made), "unchanged": made.count(harness.live_revision) / len(made)}
        rows[name] = row_of(app, run.run).model_dump() | shares
        print(name, rows[name], file=sys.stderr)
    (folder / f"{proposer}.json").write_text(json.dumps(rows))


def table(app: App, folder: Path) -> None:
    columns = ("seed", "fixed_loop", "mean", "best", "invalid", "unchanged", "failed")
    print("proposer ", *(f"{column:>10}" for column in columns))
    for proposer in ("untrained", "sft", "grpo"):
        rows = json.loads((folder / f"{proposer}.json").read_text()).values()
        print(f"{proposer:9}", *(f"{fmean(row[column] for row in rows):10.3f}" for column in columns))


STAGES = {"teach": teach, "sft": sft, "grpo": grpo, "untrained": untrained}
STAGES |= {"eval-sft": partial(evaluate, "sft"), "eval-grpo": partial(evaluate, "grpo"), "table": table}

if __name__ == "__main__":
    if len(sys.argv) < 2 or set(sys.argv[2:]) - STAGES.keys():
        sys.exit(__doc__)
    root = Path(sys.argv[1]).resolve()
    opened = App.open(root / "home")
    for stage in sys.argv[2:] or STAGES:
        start = time.process_time()
        STAGES[stage](opened, root)
        print(f"{stage}: {time.process_time() - start:.0f} s of CPU", file=sys.stderr)
