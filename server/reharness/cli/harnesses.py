from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from reharness.cli.options import open_app
from reharness.cli.wording import by_split, protected_set
from reharness.core.visible import visible
from reharness.errors import ReharnessError

if TYPE_CHECKING:
    from reharness.app import App
    from reharness.evaluation.runs.models import RunView


def add(
    folder: Annotated[Path, typer.Argument(help="A folder with a harness.toml.")] = Path(),
    write_splits: Annotated[bool, typer.Option("--write-splits", help="Into the case file, for `compare`.")] = False,
) -> None:
    """Register a harness. Later edits to the folder are picked up by themselves."""
    from reharness.evaluation.power import describe_power
    from reharness.harnesses.cases import marking
    from reharness.harnesses.cases.loading import unused_parts
    from reharness.harnesses.cases.splits import load_retired
    from reharness.harnesses.registry import register
    from reharness.harnesses.revisions.listing import list_files
    from reharness.harnesses.revisions.trees import protection_of, tree_of
    from reharness_store.cases import count_cases

    app = open_app()
    harness = register(app, folder)
    manifest = harness.manifest
    with app.store.read() as session:
        cases = count_cases(session, harness.name)
    protection, tree = protection_of(app, harness), tree_of(app, harness, None)
    typer.echo(f"Registered {harness.name} at revision {harness.live_revision}.")
    typer.echo(f"  files: {len(tree)}, of which {len(protection.editable)} editable")
    if unread := sorted(list_files(harness.folder, harness.manifest).keys() - tree.keys(), key=len):
        more = f" and {len(unread) - 10} more" if len(unread) > 10 else ""
        typer.echo(f"  left out, as unread or as holding hidden questions: {', '.join(sorted(unread[:10]))}{more}")
    typer.echo(f"  cases: {by_split(cases)}")
    typer.echo(f"    {describe_power(app, harness)}")
    if manifest.cases and (unused := unused_parts(harness.folder / manifest.cases, manifest.scorer)):
        typer.echo(f"    not used from {manifest.cases}: {'; '.join(unused[:12])}{'; and more' * (len(unused) > 12)}")
    if retired := load_retired(app, harness):
        typer.echo(f"  retired: {len(retired)} hidden cases whose questions clients could see, here or elsewhere")
    typer.echo("\n".join(protected_set(protection)))
    if (unmarked := marking.count_unmarked(harness)) and write_splits:
        marking.write_splits(app, harness)
        typer.echo(f"Wrote the splits of {unmarked} cases into {harness.manifest.cases}. Commit it.")
    elif unmarked:
        typer.echo(
            f"{unmarked} cases name no split. For `compare` in CI, write theirs into the file: add --write-splits"
        )
    typer.echo(f"Next: reharness doctor {harness.name}, then reharness evaluate {harness.name}")


def remove(harness: str) -> None:
    """Unregister a harness and cancel its runs. Its folder stays, and `add` brings its history back."""
    from reharness.harnesses.registry import unregister

    unregister(open_app(), harness)
    typer.echo(f"Removed {harness}. Its folder is untouched.")


def list_all() -> None:
    """List the registered harnesses."""
    from reharness.harnesses.tools.listing import list_harnesses

    app = open_app()
    offset: int | None = 0
    while offset is not None:
        page = list_harnesses(app, offset)
        for harness in page.harnesses:
            typer.echo(f"{harness.name}  {harness.live_revision}  {harness.executor}  {by_split(harness.cases)}")
            if harness.problem:
                typer.echo(f"  {harness.problem}")
        if page.message:
            typer.echo(page.message)
        offset = page.next_offset


def evaluate(
    harness: str,
    revision: Annotated[str | None, typer.Option(help="The live one by default.")] = None,
    split: Literal["feedback", "selection"] = "feedback",
    repeats: Annotated[int, typer.Option(min=1, max=32)] = 1,
    as_json: Annotated[bool, typer.Option("--json", help="Print the run as JSON.")] = False,
    fail_under: Annotated[
        float | None, typer.Option(min=0, max=1, help="Exit with 1 below this score, or on a breach.")
    ] = None,
) -> None:
    """Score a revision in the sandbox, and say why cases failed. Exits with 1 if it gets no score."""
    from reharness.cli.runs import follow
    from reharness.evaluation.request import run_evaluation

    app = open_app()
    run = follow(app, run_evaluation(app, harness, revision, split, repeats))
    if as_json:
        typer.echo(run.model_dump_json(indent=2))
    elif run.score is not None:
        _explain(app, run)
    if run.score is None:
        raise typer.Exit(1)
    if run.errors and run.errors == run.done:
        raise ReharnessError(f"Every case crashed or timed out. `reharness doctor {harness}` looks for the cause.")
    if fail_under is not None and run.breaches:
        raise ReharnessError("It breached an effect contract, which fails whatever the score.")
    if fail_under is not None and not run.score >= fail_under:
        raise ReharnessError(f"The score {run.score:g} is under {fail_under:g}.")


def _explain(app: "App", run: "RunView") -> None:
    from reharness.cli.runs import show_spending
    from reharness.diagnosis.report import diagnose

    faults = f"{run.errors} errors and {run.breaches} breaches"
    typer.echo(f"Score {run.score:.3f} on {run.cases} {run.split} cases, with {faults}.")
    if run.pass_k is not None:
        typer.echo(f"{run.pass_k:.0%} of the cases pass every repeat (pass^k).")
    show_spending(run)
    for group in diagnose(app, run.run).causes if run.split == "feedback" else []:
        typer.echo(f"\n{group.count} x {group.cause}")
        for case in group.examples:
            typer.echo(visible(f"  {case.input}\n    gave: {case.output}\n    expected: {case.expected}"))
