"""Finding, following and cancelling a run."""

from reharness.app import App
from reharness.core.arguments import RunId, RunName
from reharness.errors import ReharnessError
from reharness_store import audit
from reharness_store.database import find
from reharness_store.runs import RunRow


def get_run(app: App, run: RunName) -> RunId:
    """Wait for a run and return its state. Call it again while `status` is `running`; it costs nothing.

    A run survives a restart of the server. `incomplete` means a spent budget or a provider outage, not a low score.
    """
    if find_run(app, run).caller["name"] != app.caller.name:
        app.require("read")
    return RunId(run)


def cancel_run(app: App, run: RunName) -> RunId:
    """Stop a run. The calls that it has paid for are kept, and a later run replays them."""
    app.require("request" if find_run(app, run).kind == "promotion" else "evaluate")
    with app.store.write() as session:
        row = session.get_one(RunRow, run)
        if row.status == "running":
            row.status = "cancelled"
            audit.record(session, app.caller.name, "run_cancelled", row.harness, run=run)
    return RunId(run)


def find_run(app: App, run: str) -> RunRow:
    with app.store.read() as session:
        row = find(session, RunRow, run)
    if row is None or not app.caller.sees(row.harness):
        raise ReharnessError(f"No run {run!r:.80}. `get_harness` lists a harness's latest runs.")
    return row
