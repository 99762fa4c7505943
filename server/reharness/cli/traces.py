import os
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reharness.cli.options import open_app
from reharness.cli.wording import by_split
from reharness.core.visible import visible
from reharness.errors import ReharnessError

if TYPE_CHECKING:
    from reharness.app import App
    from reharness.traces.ingest import Stored
    from reharness.traces.ratings import PassRule

HarnessOption = Annotated[str, typer.Option(help="The harness that the traces belong to.")]
PassesOption = Annotated[
    list[str] | None, typer.Option(help="Which values of a Langfuse or LangSmith score pass, as in 'accuracy>=0.8'.")
]
PROBLEMS_SHOWN = 20


def import_traces(
    files: Annotated[list[Path], typer.Argument(help="JSON, JSONL, Parquet or .eval.")],
    harness: HarnessOption,
    passes: PassesOption = None,
) -> None:
    """Read exported traces, agents' logs or chat transcripts. The format is recognised.

    What is already stored is ignored. A bad record is named, the rest is kept, and the exit status is 1.
    """
    from reharness.traces.importing import import_file
    from reharness.traces.ingest import Stored
    from reharness.traces.ratings import PassRule

    rules = [PassRule.parse(rule) for rule in passes or []]
    app, stored = open_app(), Stored()
    for path in files:
        import_file(app, harness, path, stored, rules)
    if not (stored.records or stored.repeats or stored.problems or stored.ratings):
        raise ReharnessError(f"There are no traces in what was given{''.join(f': {what}' for what in stored.unused)}.")
    _watch(app, harness)
    _report(stored, rules)


def pull_langfuse(
    harness: HarnessOption,
    url: Annotated[str, typer.Option(envvar=["LANGFUSE_BASE_URL", "LANGFUSE_HOST"], help="Langfuse's address.")],
    since: Annotated[datetime | None, typer.Option(help="In UTC. By default, where the last pull ended.")] = None,
    passes: PassesOption = None,
) -> None:
    """Fetch what is new in a Langfuse project. It reads LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY."""
    import anyio

    from reharness.traces import importing
    from reharness.traces.ratings import PassRule

    rules = [PassRule.parse(rule) for rule in passes or []]
    keys = os.environ.get("LANGFUSE_PUBLIC_KEY", ""), os.environ.get("LANGFUSE_SECRET_KEY", "")
    if not all(keys):
        raise ReharnessError("Set LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY to the project's keys.")
    start = since.replace(tzinfo=UTC).timestamp() if since else None
    app = open_app()
    stored = anyio.run(importing.pull_langfuse, app, harness, url, keys, start, rules)
    _watch(app, harness)
    _report(stored, rules)


def cases_from_traces(
    harness: HarnessOption,
    answers: Annotated[Path | None, typer.Option(help="CSV or JSONL: `trace`, and fields such as `expected`.")] = None,
    recorded_answers: Annotated[
        bool, typer.Option("--recorded-answers", help="Expect what the agent answered, unless the trace failed.")
    ] = False,
    recorded_effects: Annotated[
        bool, typer.Option("--recorded-effects", help="Expect the effects that it caused, unless the trace failed.")
    ] = False,
    simulate_user: Annotated[
        bool, typer.Option("--simulate-user", help="Make the customer's turns into a goal for the [user] model.")
    ] = False,
    rubric: Annotated[list[str] | None, typer.Option(help="A statement that the judge must find true of each.")] = None,
) -> None:
    """Make a case of each imported conversation, in all three splits.

    One that a client has seen can only be a feedback case. The traces of a hidden case are hidden with it.
    """
    from reharness.harnesses.registry import sync_harness
    from reharness.traces import to_cases
    from reharness.traces.readers.answers import read_answers

    app = open_app()
    opened = sync_harness(app, harness, "propose")
    expected = read_answers(answers, opened.manifest.scorer) if answers else {}
    splits, left_out = to_cases.cases_from_traces(
        app,
        opened,
        expected,
        recorded_answers=recorded_answers,
        recorded_effects=recorded_effects,
        simulate_user=simulate_user,
        rubric=rubric or (),
    )
    typer.echo(f"Cases: {by_split(splits)}.")
    for reason, count in left_out.most_common():
        typer.echo(f"Left out {count}: {reason.rstrip('.')}.")
    if not splits and not (answers or recorded_answers or recorded_effects or rubric):
        raise ReharnessError(
            "No case was made. Import traces, then give --answers, --recorded-answers or --recorded-effects."
        )


def prune(older_than: Annotated[float, typer.Option(min=0, help="Days since it was stored.")]) -> None:
    """Delete old traces and replay data. Scores, cases and the audit log stay.

    The traces of a running run, and the evidence of a promotion that is approved or still can be, are kept.
    """
    from reharness.traces import pruning
    from reharness_store.database import StoreError
    from reharness_store.pruning import shrink

    app = open_app()
    pruned = pruning.prune(app, time.time() - older_than * 86400)
    typer.echo(
        f"Deleted {pruned.traces} traces and {pruned.answers} saved answers. Kept {pruned.in_use} that are in use."
    )
    try:
        shrink(app.store)
    except StoreError:
        typer.echo("The file could not be made smaller just now. Its free space will be used again.")


def _watch(app: "App", harness: str) -> None:
    from reharness.promotion.watch import watch_if_recent

    if (watch := watch_if_recent(app, harness)) and watch.status == "regressed":
        typer.echo(visible(watch.next))


def _report(stored: "Stored", rules: "list[PassRule]") -> None:
    typer.echo(f"Stored {stored.records} records in {len(stored.traces)} traces. {stored.repeats} were already there.")
    for gap, count in Counter(filter(None, stored.gaps.values())).most_common():
        typer.echo(f"{count} of the traces {gap}.")
    for what, count in stored.unused.most_common():
        typer.echo(f"Not used: {what} ({count}).")
    ruled = {rule.name for rule in rules}
    if unused := [ascii(name[:40]) for name, _ in stored.ratings.most_common(10) if name.casefold() not in ruled]:
        typer.echo(f"Scores that were not used: {', '.join(unused)}. Say what passes, as in --passes 'NAME>=0.8'.")
    for name in sorted(ruled - {name.casefold() for name in stored.ratings}):
        typer.echo(f"No score is named {name!r}.")
    if stored.problems:
        lines = [f"{len(stored.problems)} could not be read, and the rest is kept:", *stored.problems[:PROBLEMS_SHOWN]]
        raise ReharnessError("\n".join(lines))
