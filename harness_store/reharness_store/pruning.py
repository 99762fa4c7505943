"""What pruning must keep, and giving its freed space back."""

from typing import Any

from sqlmodel import Session, col, or_, select

from reharness_store.database import Store
from reharness_store.harnesses import HarnessRow
from reharness_store.promotions import PromotionRow
from reharness_store.runs import RunRow


def running_runs(session: Session) -> set[str]:
    return set(session.exec(select(RunRow.id).where(RunRow.status == "running")))


def evidence_in_use(session: Session) -> list[dict[str, Any]]:
    """List the evidence of requests that were approved, or still can be by an override."""
    is_open = (col(PromotionRow.live) == HarnessRow.live_revision) & (col(PromotionRow.verdict) != "refused")
    query = select(PromotionRow.evidence).join(HarnessRow, col(HarnessRow.name) == PromotionRow.harness)
    return [dict(body) for body in session.exec(query.where(or_(is_open, PromotionRow.decision == "approved")))]


def shrink(store: Store) -> None:
    """Give freed space back to the disk. PostgreSQL's own vacuum sees to that."""
    if store.is_sqlite:
        with store.read() as session:
            session.connection().exec_driver_sql("VACUUM")
            session.connection().exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
