import secrets
from typing import Any

from pydantic import TypeAdapter

from reharness.app import App
from reharness.core.arguments import RunId
from reharness.core.harness import Harness
from reharness.core.hashing import digest
from reharness.errors import ReharnessError
from reharness.evaluation.runs.kinds import Parameters
from reharness.evaluation.runs.secrecy import require_looks_left
from reharness_policies.access import Caller
from reharness_store import audit
from reharness_store.runs import RunRow, count_running, running_twin

MAX_UNFINISHED = 200
CALLER = TypeAdapter(Caller)


def start_run(app: App, harness: Harness, asked: Parameters, **report: Any) -> RunId:
    """Queue a run. A client that repeats a request after a time-out gets the first run, and one bill."""
    setup, kind, parameters = harness.model_dump(mode="json"), asked.kind, asked.model_dump(mode="json")
    request_key = digest([setup, kind, parameters])
    with app.store.write() as session:
        if twin := running_twin(session, request_key):
            return RunId(twin.id)
        if count_running(session, harness.name) >= MAX_UNFINISHED:
            raise ReharnessError(f"{MAX_UNFINISHED} runs are unfinished. Wait with `get_run`, or call `cancel_run`.")
        if not app.caller.operator:
            require_looks_left(session, harness, asked)
        row = RunRow(
            id=f"run_{secrets.token_hex(8)}",
            harness=harness.name,
            kind=kind,
            request_key=request_key,
            caller=CALLER.dump_python(app.caller, mode="json"),
            setup=setup,
            parameters=parameters,
            report=report,
        )
        session.add(row)
        audit.record(session, app.caller.name, f"{kind}_started", harness.name, run=row.id)
        return RunId(row.id)
