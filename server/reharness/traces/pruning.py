"""Deleting old traces and replay data. Results, cases, revisions, a promotion's evidence and the audit log stay."""

from dataclasses import dataclass

from sqlmodel import Session

from reharness.app import App
from reharness.core.evidence import Evidence
from reharness_store import audit, replay, trace_search
from reharness_store import traces as store
from reharness_store.cases import mark_seen
from reharness_store.pruning import evidence_in_use, running_runs
from reharness_store.traces import TraceIndex

BATCH = 1000  # to a transaction, so that other writers are not kept waiting


@dataclass
class Pruned:
    """How many traces and saved answers were deleted, and how many old traces were kept."""

    traces: int = 0
    in_use: int = 0
    answers: int = 0


def prune(app: App, before: float) -> Pruned:
    """Delete what was stored before a Unix time."""
    pruned, last = Pruned(), 0
    # A run that starts later has only newer traces, and one that ends meanwhile may leave evidence.
    with app.store.write() as session:
        running = running_runs(session)
        evidence = _evidence(session)
    while True:
        with app.store.write() as session:
            entries = store.entries_stored_before(session, before, last, BATCH)
            if not entries:
                break
            old = [entry for entry in entries if entry.run not in running and entry.id not in evidence]
            pruned.in_use += len(entries) - len(old)
            pruned.traces += _delete(session, old)
            last = entries[-1].number
    with app.store.write() as session:
        pruned.answers = replay.prune(session, before)
        trace_search.compact(session)
        audit.record(
            session, app.caller.name, "pruned", "", before=before, traces=pruned.traces, answers=pruned.answers
        )
    return pruned


def _delete(session: Session, entries: list[TraceIndex]) -> int:
    """Delete traces, and return how many still had their content."""
    numbers = [entry.number for entry in entries]
    count = len(store.part_names(session, numbers))
    store.delete_parts(session, numbers)
    # Imported again, a hidden case's trace must stay hidden, and one that was seen must not become a hidden case.
    store.delete_entries(session, [entry.number for entry in entries if entry.run or not entry.hidden])
    store.set_flags(session, [entry.number for entry in entries if entry.stale], stale=False)
    for harness in {entry.harness for entry in entries if entry.seen}:
        mark_seen(session, harness, [entry.id for entry in entries if entry.seen and entry.harness == harness])
    return count


def _evidence(session: Session) -> set[str | None]:
    """Collect the traces that the review page may still show."""
    found = evidence_in_use(session)
    return {trace for body in found for case in Evidence.model_validate(body).changed for trace in case.traces}
