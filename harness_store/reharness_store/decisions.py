"""What people decided about requests. The audit log is the one record of that history."""

from collections.abc import Collection

from sqlmodel import Session, col, or_, select

from reharness_store.audit import AuditRow
from reharness_store.promotions import PromotionRow

DECISIONS = ("promotion_approved", "promotion_rejected", "promotion_rolled_back", "promotion_merged")


def history_of(session: Session, request: PromotionRow) -> list[AuditRow]:
    """List the decisions on a request and the merges of their branches, oldest first."""
    query = select(AuditRow).where(AuditRow.harness == request.harness, col(AuditRow.action).in_(DECISIONS))
    query = query.where(col(AuditRow.details)["request"].as_string() == request.id)
    return list(session.exec(query.order_by(col(AuditRow.number))))


def rolled_back_since(session: Session, harness: str, moment: float) -> list[PromotionRow]:
    """List the requests that were rolled back after `moment`, the latest first."""
    query = select(PromotionRow).where(PromotionRow.harness == harness, PromotionRow.decision == "rolled_back")
    return list(
        session.exec(query.where(col(PromotionRow.decided) > moment).order_by(col(PromotionRow.decided).desc()))
    )


def search_promotions(
    session: Session, harnesses: Collection[str], text: str, offset: int, limit: int
) -> list[PromotionRow]:
    """List the requests that mention `text` in an id, a name or a reason, the newest first."""
    row = PromotionRow
    columns = (row.id, row.revision, row.harness, row.requester, row.rationale, row.decider, row.note)
    query = select(row).where(col(row.harness).in_(harnesses))
    query = query.where(or_(*(col(column).icontains(text, autoescape=True) for column in columns)))
    return list(session.exec(query.order_by(col(row.created).desc()).offset(offset).limit(limit)))


def acknowledgement_of(session: Session, harness: str, diff_hash: str) -> AuditRow | None:
    query = select(AuditRow).where(AuditRow.harness == harness, AuditRow.action == "change_acknowledged")
    return session.exec(query.where(col(AuditRow.details)["diff"].as_string() == diff_hash)).first()
