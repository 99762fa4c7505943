import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from reharness.cli.options import open_app
from reharness.core.visible import visible
from reharness.errors import ReharnessError

CHECKS = ("expected", "effects", "forbidden_effects", "required_calls", "rubric", "final_state", "reference_calls")


def cases(
    harness: str,
    split: Annotated[Literal["feedback", "selection", "heldout"] | None, typer.Option(help="Only this one.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print them whole, as a JSONL case file.")] = False,
) -> None:
    """List a harness's cases, with those that came from traces and clients. Hidden ones are shown too."""
    from reharness.core.case import SPLITS
    from reharness.core.text import clip, text_of
    from reharness.harnesses.cases.splits import load_cases
    from reharness.harnesses.registry import sync_harness

    app = open_app()
    opened = sync_harness(app, harness, "read")
    for case in (case for name in ([split] if split else SPLITS) for case in load_cases(app, opened, name)):
        fields = case.model_dump(exclude_defaults=True)
        checks = ", ".join(name for name in CHECKS if name in fields)
        line = f"{case.id}  {case.split}  [{checks}]  {clip(case.goal or text_of(case.input), 80)}"
        typer.echo(json.dumps(fields) if as_json else visible(line))


def check_judge(
    harness: str,
    labels: Annotated[Path, typer.Argument(help="CSV or JSONL with `trace` and `label`: pass or fail.")],
    rubric: Annotated[list[str] | None, typer.Option(help="A statement to judge by, in place of the cases'.")] = None,
) -> None:
    """Compare the judge with your own labels of traces, and show where they disagree. Costs a call for each."""
    import anyio

    from reharness.core.text import clip
    from reharness.evaluation import judge_check
    from reharness.harnesses.registry import sync_harness
    from reharness.traces.readers.answers import read_labels

    app = open_app()
    opened = sync_harness(app, harness, "evaluate")
    if not (given := read_labels(labels, opened.manifest.scorer)):
        raise ReharnessError(f"{labels} has no labels.")
    judged = anyio.run(judge_check.check_judge, app, opened, given, rubric or [])
    differing = [row for row in judged if row.verdict != row.label]
    for row in differing:
        verdict = {True: "passed it", False: "failed it", None: "gave no verdict"}[row.verdict]
        heading = f"{row.trace}: you {'passed' if row.label else 'failed'} it, and the judge {verdict}."
        typer.echo(visible(f"{heading}\n  {clip(row.reason, 400)}"))
    kappa = judge_check.kappa(judged)
    agreed = f"The judge agrees on {len(judged) - len(differing)} of {len(judged)}"
    typer.echo(agreed + (". Label both passes and failures." if kappa is None else f" (Cohen's kappa {kappa:.2f})."))
    for label, done, other in ((False, "passed", "failed"), (True, "failed", "passed")):
        rows = [row for row in judged if row.label == label]
        typer.echo(f"It {done} {sum(row.verdict is (not label) for row in rows)} of the {len(rows)} that you {other}.")
