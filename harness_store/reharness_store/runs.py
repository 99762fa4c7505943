import time
from itertools import takewhile
from typing import Any

from sqlmodel import JSON, Field, Session, SQLModel, col, func, select, update


class RunRow(SQLModel, table=True):
    __tablename__ = "runs"

    id: str = Field(primary_key=True)
    harness: str = Field(index=True)
    kind: str
    request_key: str  # equal for a request that is made twice
    caller: dict[str, Any] = Field(sa_type=JSON)
    setup: dict[str, Any] = Field(sa_type=JSON)  # the harness as it stood at the start
    parameters: dict[str, Any] = Field(sa_type=JSON)
    state: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)  # private to the job, for resuming
    report: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)  # shown to the caller
    status: str = Field(default="running", index=True)
    message: str | None = None
    lease_holder: str | None = None
    lease_until: float = 0
    created: float = Field(default_factory=time.time)


def running_twin(session: Session, request_key: str) -> RunRow | None:
    return session.exec(select(RunRow).where(RunRow.status == "running", RunRow.request_key == request_key)).first()


def unfinished_twins(session: Session, run: str) -> list[RunRow]:
    """List the runs that were asked the same since one last finished, and stopped short. The latest comes first."""
    row = session.get_one(RunRow, run)
    query = select(RunRow).where(RunRow.harness == row.harness, RunRow.request_key == row.request_key, RunRow.id != run)
    earlier = session.exec(query.order_by(col(RunRow.created).desc()))
    return list(takewhile(lambda twin: twin.status != "finished", earlier))


def count_running(session: Session, harness: str) -> int:
    return session.exec(select(func.count()).where(RunRow.status == "running", RunRow.harness == harness)).one()


def cancel_running(session: Session, harness: str) -> None:
    running = (col(RunRow.harness) == harness) & (col(RunRow.status) == "running")
    session.exec(update(RunRow).where(running).values(status="cancelled"))


def unheld_runs(session: Session, created_before: float) -> list[str]:
    query = select(RunRow.id).where(RunRow.status == "running", RunRow.lease_until < time.time())
    return list(session.exec(query.where(RunRow.created < created_before).order_by(col(RunRow.created))))


def status_of(session: Session, run: str) -> str:
    return session.exec(select(RunRow.status).where(RunRow.id == run)).one()


def recent_runs(session: Session, harness: str, limit: int) -> list[RunRow]:
    query = select(RunRow).where(RunRow.harness == harness).order_by(col(RunRow.created).desc())
    return list(session.exec(query.limit(limit)))


def runs_under(session: Session, harness: str, live_revision: str) -> list[RunRow]:
    """Load the runs that were started while this revision was live."""
    then_live = col(RunRow.setup)["live_revision"].as_string() == live_revision
    return list(session.exec(select(RunRow).where(RunRow.harness == harness, then_live)))


def ended_searches(session: Session, harness: str, live_revision: str) -> list[RunRow]:
    """Load the runs under this live revision that have ended with a `best`, the latest first."""
    ended = (row for row in runs_under(session, harness, live_revision) if row.status != "running")
    return sorted((row for row in ended if row.report.get("best")), key=lambda row: -row.created)


def last_feedback_run(session: Session, harness: str, revision: str, manifest_hash: str) -> str | None:
    query = select(RunRow.id).where(
        RunRow.harness == harness,
        RunRow.kind == "evaluation",
        RunRow.status == "finished",
        col(RunRow.parameters)["revision"].as_string() == revision,
        col(RunRow.parameters)["split"].as_string() == "feedback",
        col(RunRow.setup)["manifest_hash"].as_string() == manifest_hash,
    )
    return session.exec(query.order_by(col(RunRow.created).desc()).limit(1)).first()


def has_lapsed(session: Session, run: str) -> bool:
    """Tell whether a run's holder has neither renewed the lease nor given it up."""
    status, until = session.exec(select(RunRow.status, RunRow.lease_until).where(RunRow.id == run)).one()
    return status == "running" and 0 < until < time.time()


def take_lease(session: Session, run: str, holder: str, seconds: float) -> RunRow | None:
    row = session.get(RunRow, run)
    if row is None or row.status != "running" or row.lease_until > time.time():
        return None
    row.lease_holder, row.lease_until = holder, time.time() + seconds
    return row


def update_if_held(session: Session, run: str, holder: str, **values: Any) -> bool:
    """Update a run. Return False if it was cancelled or another process has taken it over."""
    held = (col(RunRow.id) == run) & (col(RunRow.lease_holder) == holder) & (col(RunRow.status) == "running")
    return bool(session.exec(update(RunRow).where(held).values(values)).rowcount)
