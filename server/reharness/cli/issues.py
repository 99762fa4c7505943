from typing import Annotated

import typer

from reharness.cli.options import open_app
from reharness.core.visible import visible
from reharness.errors import ReharnessError

Harness = Annotated[str, typer.Argument(help="The harness that the traces belong to.")]
Since = Annotated[str | None, typer.Option(help="An ISO date or time, in UTC.")]


def issues(
    harness: Harness,
    since: Since = None,
    until: Since = None,
    revision: Annotated[str | None, typer.Option(help="Its traces, in place of the imported ones.")] = None,
    run: Annotated[str | None, typer.Option(help="Its traces, in place of the imported ones.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most issues to show.")] = 10,
    dismissed: Annotated[bool, typer.Option("--dismissed", help="Show dismissed issues too.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Rank a harness's failures in groups, with examples."""
    from reharness.diagnosis.groups import issue_list
    from reharness.diagnosis.selecting import select_traces

    app = open_app()
    found = issue_list(app, select_traces(app, harness, run, revision, since, until), limit, dismissed)
    if as_json:
        typer.echo(found.model_dump_json(indent=2))
        return
    typer.echo(found.summary)
    for issue in found.issues:
        lines = [f"{issue.count:>5}  {issue.name}", "; ".join([issue.issue, *issue.facts()])]
        lines += [f"{one.trace}{f', step {one.step}' if one.step else ''}: {one.detail}" for one in issue.examples]
        typer.echo("\n" + "\n       ".join(map(visible, lines)))


def dismiss(
    harness: Harness,
    issue: Annotated[str, typer.Argument(help="Its id, from `reharness issues`.")],
    undo: Annotated[bool, typer.Option("--undo", help="Bring it back now.")] = False,
) -> None:
    """Put an issue out of sight until it happens again."""
    from reharness.traces.issues import dismiss_issue

    typer.echo(visible(dismiss_issue(open_app(), harness, issue, undo)))


def judge(
    harness: Harness,
    question: Annotated[str, typer.Argument(help="A question to which yes is good, or a rubric.")],
    max_calls: Annotated[int, typer.Option(min=1, help="The most traces to pay for.")] = 100,
    max_cost: Annotated[float | None, typer.Option(min=0, help="In USD.")] = None,
    since: Since = None,
) -> None:
    """Have the harness's judge score the imported traces that have no score, the newest first.

    A trace is paid for once. Run it again to go on, or to judge what has arrived since.
    """
    import anyio

    from reharness.cli.runs import progress_bar
    from reharness.diagnosis.judging import Judged, judge_traces
    from reharness.diagnosis.selecting import select_traces

    app = open_app()
    start = select_traces(app, harness, since=since).since
    with progress_bar() as bar:
        task = bar.add_task("Judging", total=max_calls)

        def report(so_far: Judged) -> None:
            bar.update(task, completed=so_far.passed + so_far.failed)

        judged = anyio.run(judge_traces, app, harness, question, max_calls, max_cost, start, report)
    typer.echo(f"Judged {judged.passed + judged.failed} traces, of which {judged.failed} failed.")
    if judged.failed:
        typer.echo(f"`reharness issues {harness}` groups the reasons.")
    if judged.is_spent:
        typer.echo(judged.stopped)
    faults = [f"{len(judged.misses)} got no verdict, such as {judged.misses[0]}"] if judged.misses else []
    faults += [judged.stopped] if judged.stopped and not judged.is_spent else []
    if faults:
        raise ReharnessError(visible("\n".join(faults)))
