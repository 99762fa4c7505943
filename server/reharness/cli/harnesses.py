from pathlib import Path
from typing import Annotated, Literal

import typer


def add(folder: Annotated[Path, typer.Argument(help="A folder with a harness.toml.")] = Path()) -> None:
    """Register a harness. Later edits to the folder are picked up by themselves."""
    from reharness.app import App
    from reharness.registry import register
    from reharness.revision.listing import list_files
    from reharness.revision.trees import protection_of, tree_of
    from reharness_store.cases import count_cases

    app = App.open()
    harness = register(app, folder)
    with app.store.read() as session:
        cases = count_cases(session, harness.name)
    protection, tree = protection_of(app, harness), tree_of(app, harness, None)
    print(f"Registered {harness.name} at revision {harness.live_revision}.")
    print(f"  files: {len(tree)}, of which {len(protection.editable)} editable")
    if copies := sorted(list_files(harness.folder, harness.manifest).keys() - tree.keys()):
        print(f"  left out as copies of the cases: {', '.join(copies)}")
    print(f"  cases: {_by_split(cases)}")
    print(f"  guards: {', '.join(guard.call for guard in protection.guards) or 'none'}")
    print(f"  effects: {', '.join(effect.call for effect in protection.effects) or 'none'}")
    print(f"Next: reharness doctor {harness.name}, then reharness evaluate {harness.name}")


def remove(harness: str) -> None:
    """Unregister a harness and cancel its runs. Its folder stays, and `add` brings its history back."""
    from reharness.app import App
    from reharness.registry import unregister

    unregister(App.open(), harness)
    print(f"Removed {harness}. Its folder is untouched.")


def list_all() -> None:
    """List the registered harnesses."""
    from reharness.app import App
    from reharness.overview import list_harnesses

    app = App.open()
    offset: int | None = 0
    while offset is not None:
        page = list_harnesses(app, offset)
        for harness in page.harnesses:
            print(f"{harness.name}  {harness.live_revision}  {harness.executor}  {_by_split(harness.cases)}")
            if harness.problem:
                print(f"  {harness.problem}")
        if page.message:
            print(page.message)
        offset = page.next_offset


def evaluate(
    harness: str,
    revision: Annotated[str | None, typer.Option(help="The live one by default.")] = None,
    split: Literal["feedback", "selection"] = "feedback",
    repeats: Annotated[int, typer.Option(min=1, max=32)] = 1,
) -> None:
    """Score a revision in the sandbox, and say why cases failed."""
    from reharness.app import App
    from reharness.cli.progress import follow
    from reharness.diagnosis.report import diagnose
    from reharness.evaluation.request import run_evaluation
    from reharness.promotion.text import visible

    app = App.open()
    run = follow(app, run_evaluation(app, harness, revision, split, repeats))
    if run.score is None or run.usage is None:
        raise typer.Exit(1)
    cost = "cost unknown" if run.usage.cost_paid is None else f"${run.usage.cost_paid:.4f}"
    print(f"Score {run.score:.3f} on {run.cases} {split} cases, with {run.errors} errors and {run.breaches} breaches.")
    print(f"{run.usage.calls_paid} calls paid ({cost}), {run.usage.calls_replayed} replayed. Run {run.run}.")
    for group in diagnose(app, run.run).causes if split == "feedback" else []:
        print(f"\n{group.count} x {group.cause}")
        for case in group.examples:
            print(visible(f"  {case.input}\n    gave: {case.output}\n    expected: {case.expected}"))


def _by_split(cases: dict[str, int]) -> str:
    return ", ".join(f"{cases.get(split, 0)} {split}" for split in ("feedback", "selection", "heldout"))
