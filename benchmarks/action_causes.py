"""Causes of a tool-calling agent's failures, on other people's traces.

detectors FILE      a tau-bench results file: the causes, the size of the answer, and each detector's hit rates
first-step FOLDER   AgentRx's `data` folder: the first wrong step against the step that people labelled
free-text FOLDER    the same on Who&When's `Algorithm-Generated` folder, whose agents only write text
"""

import argparse
import json
import os
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from trace_load import HARNESS, open_store

from reharness.diagnosis.report import diagnose
from reharness.traces.causes import explain, has_failed
from reharness.traces.evidence import Flow
from reharness.traces.importing import import_file
from reharness.traces.ingest import Stored
from reharness.traces.readers.transcripts import read_transcript
from reharness.traces.symptoms import symptoms

MESSAGES_BEFORE_STEPS = 2  # the system prompt and the input


def detectors(path: Path) -> None:
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # or importing it fetches a price list
    import litellm

    with tempfile.TemporaryDirectory() as root:
        app = open_store(Path(root))
        import_file(app, HARNESS, path, Stored())
        diagnosis = diagnose(app, harness=HARNESS)
    tokens = litellm.token_counter(text=diagnosis.model_dump_json())
    print(f"{diagnosis.summary}\n{tokens} tokens: { ({group.cause: group.count for group in diagnosis.causes}) }\n")

    traces = [read_transcript(record | {"info": None}).trace for record in json.loads(path.read_text())]
    totals = Counter(map(has_failed, traces))
    hits = Counter[tuple[str, bool]]()
    for trace in traces:
        causes: set[str] = {found.cause for found in symptoms(Flow(trace))}
        hits.update((cause, has_failed(trace)) for cause in (causes | {"any"} if causes else ()))
    print(f"| Detector | Of {totals[True]} failing | Of {totals[False]} passing |\n|---|---|---|")
    for cause in ("tool_error", "loop", "no_consent", "unsupported_value", "needless_handover", "any"):
        counts = [(hits[cause, failed], max(1, totals[failed])) for failed in (True, False)]
        rates = (f"{count} ({count / total:.0%})" for count, total in counts)
        print(f"| `{cause}` | {' | '.join(rates)} |")


def first_step(folder: Path, halves: list[int]) -> None:
    records = {str(r["task_id"]): r for r in json.loads((folder / "tau_retail/tau_dataset_failed.json").read_text())}
    labels = json.loads((folder / "ground_truth/tau_ground_truth.json").read_text())
    labels.sort(key=lambda label: int(label["trajectory_id"]))
    print("| Half | Expected actions | Traces | The root cause's step | Any labelled step | Within 2 |")
    print("|---|---|---|---|---|---|")
    for half in halves:
        for known in (True, False):
            chosen = labels[half::2]
            found = [_hits(records[str(label["trajectory_id"])], label, known) for label in chosen]
            counts = " | ".join(str(sum(column)) for column in zip(*found, strict=True))
            print(f"| {half} | {'given' if known else 'removed'} | {len(chosen)} | {counts} |")


def _hits(record: dict[str, Any], label: dict[str, Any], known: bool) -> tuple[bool, bool, bool]:
    step = explain(read_transcript(record if known else record | {"info": None}).trace).step
    if step is None:
        return False, False, False
    message = record["traj"][step + MESSAGES_BEFORE_STEPS]["index"]
    steps = {str(failure["failure_id"]): int(failure["step_number"]) for failure in label["failures"]}
    root = steps[str(label["root_cause"]["failure_id"])]
    return message == root, message in steps.values(), abs(message - root) <= 2


def free_text(folder: Path) -> None:
    logs = [json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))]
    steps = []
    for log in logs:
        roles = ("tool" if turn["name"] == "Computer_terminal" else "assistant" for turn in log["history"])
        turns = [
            {"role": role, "content": turn["content"] or "…"} for role, turn in zip(roles, log["history"], strict=True)
        ]
        record = {"messages": [{"role": "user", "content": log["question"]}, *turns], "expected": log["ground_truth"]}
        steps.append(explain(read_transcript(record).trace).step)
    right = sum(step == int(log["mistake_step"]) for step, log in zip(steps, logs, strict=True))
    print(f"{len(logs)} logs: a step is named in {len(steps) - steps.count(None)}, and the labelled one in {right}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["detectors", "first-step", "free-text"])
    parser.add_argument("path", type=Path)
    parser.add_argument("--half", type=int, choices=[0, 1], help="only every other labelled trace")
    arguments = parser.parse_args()
    if arguments.measure == "detectors":
        detectors(arguments.path)
    elif arguments.measure == "free-text":
        free_text(arguments.path)
    else:
        first_step(arguments.path, [0, 1] if arguments.half is None else [arguments.half])


if __name__ == "__main__":
    main()
