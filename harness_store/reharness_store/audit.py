"""The audit log. Triggers refuse changes, and each entry holds the hash of the one before it."""

import hashlib
import json
import time
from collections.abc import Iterator
from typing import Any

from sqlmodel import JSON, Field, Session, SQLModel, col, select


class AuditRow(SQLModel, table=True):
    """An entry of the append-only log. It holds the hash of the one before."""

    __tablename__ = "audit"

    number: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    time: float
    actor: str
    action: str
    harness: str = Field(index=True)
    details: dict[str, Any] = Field(sa_type=JSON)
    hash: str = ""

    def hash_after(self, previous: str) -> str:
        fields = [previous, self.number, self.time, self.actor, self.action, self.harness, self.details]
        return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def record(session: Session, actor: str, action: str, harness: str, /, **details: Any) -> None:
    """Append to the log, in the transaction of the deed itself."""
    last = session.exec(select(AuditRow).order_by(col(AuditRow.number).desc()).limit(1)).first()
    number = last.number + 1 if last else 1
    row = AuditRow(number=number, time=time.time(), actor=actor, action=action, harness=harness, details=details)
    row.hash = row.hash_after(last.hash if last else "")
    session.add(row)


def recent_entries(session: Session, limit: int, harness: str | None = None) -> list[AuditRow]:
    query = select(AuditRow).order_by(col(AuditRow.number).desc()).limit(limit)
    return list(session.exec(query.where(AuditRow.harness == harness) if harness else query))


def broken_entries(session: Session) -> Iterator[int]:
    """Yield the numbers of the entries that do not follow from the one before."""
    previous = ""
    for row in session.exec(select(AuditRow).order_by(col(AuditRow.number)).execution_options(yield_per=1000)):
        if row.hash != row.hash_after(previous):
            yield row.number
        previous = row.hash
