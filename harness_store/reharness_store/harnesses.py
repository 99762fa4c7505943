from typing import Any

from sqlmodel import JSON, Field, Session, SQLModel, or_, select


class HarnessRow(SQLModel, table=True):
    __tablename__ = "harnesses"

    name: str = Field(primary_key=True)
    folder: str
    manifest: dict[str, Any] = Field(sa_type=JSON)
    manifest_hash: str  # covers the owner's scorer too
    cases_hash: str
    live_revision: str
    fingerprint: str  # of the folder's names, sizes and times when it was last read
    hold_suggestions: bool = False  # true if it was registered when a name alone was enough to be protected


def harnesses_in(session: Session, folder: str) -> list[str]:
    return list(session.exec(select(HarnessRow.name).where(HarnessRow.folder == folder)))


def holds_suggestions(session: Session, name: str, folder: str) -> bool:
    """Tell whether the harness has `hold_suggestions`, which it keeps when it is moved or renamed."""
    query = select(HarnessRow.hold_suggestions).where(or_(HarnessRow.name == name, HarnessRow.folder == folder))
    return any(session.exec(query))


def harness_names(session: Session) -> list[str]:
    return list(session.exec(select(HarnessRow.name).order_by(HarnessRow.name)))
