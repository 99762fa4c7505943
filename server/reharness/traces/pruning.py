"""Deleting old traces and replay data. Results, cases, revisions and the audit log stay."""

from dataclasses import dataclass

from sqlmodel import Session, select

from reharness.app import App
from reharness_store import audit, replay, trace_search
from reharness_store import traces as store
from reharness_store.harnesses import HarnessRow
from reharness_store.promotions import undecided_promotions
from reharness_store.runs import RunRow

BATCH = 1000  # to a transaction, so that other writers are not kept waiting


@dataclass
class Pruned:
    traces: int = 0
    in_use: int = 0
    answers: int = 0


def prune(app: App, before: float) -> Pruned:
    """Delete what was stored before a Unix time."""
    pruned, last = Pruned(), 0
    while True:
        with app.store.write() as session:
            entries = store.entries_stored_before(session, before, last, BATCH)
            if not entries:
                break
            last, in_use = entries[-1].number, _runs_in_use(session)
            old = [entry for entry in entries if entry.run not in in_use]
            pruned.in_use += len(entries) - len(old)
            pruned.traces += len(store.part_names(session, [entry.number for entry in old]))
            store.delete_parts(session, [entry.number for entry in old])
            # The empty row of a hidden case's trace stays, or importing it again would show it.
            store.delete_entries(session, [entry.number for entry in old if entry.run or not entry.hidden])
            store.set_flags(session, [entry.number for entry in old if entry.stale], stale=False)
    with app.store.write() as session:
        pruned.answers = replay.prune(session, before)
        trace_search.compact(session)
        audit.record(
            session, app.caller.name, "pruned", "", before=before, traces=pruned.traces, answers=pruned.answers
        )
    return pruned


def shrink(app: App) -> None:
    """Give freed space back to the disk. PostgreSQL's own vacuum sees to that."""
    if app.store.is_sqlite:
        with app.store.read() as session:
            session.connection().exec_driver_sql("VACUUM")
            session.connection().exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def _runs_in_use(session: Session) -> set[str]:
    runs = set(session.exec(select(RunRow.id).where(RunRow.status == "running")))
    for name, live in session.exec(select(HarnessRow.name, HarnessRow.live_revision)).all():
        requests = undecided_promotions(session, name, live)
        runs |= {request.run for request in requests if request.run and request.verdict != "inconclusive"}
    return runs
