import time

from sqlmodel import JSON, Field, Session, SQLModel, col, select


class TokenRow(SQLModel, table=True):
    __tablename__ = "tokens"

    hash: str = Field(primary_key=True)
    name: str
    approver: bool  # opens the review page, and nothing else
    scopes: list[str] = Field(sa_type=JSON)
    harnesses: list[str] | None = Field(sa_type=JSON)  # None for all
    calls_per_day: int | None
    cost_per_day: float | None
    requests_per_minute: int
    expires: float | None
    revoked: bool = False
    created: float = Field(default_factory=time.time)


def all_tokens(session: Session) -> list[TokenRow]:
    return list(session.exec(select(TokenRow).order_by(col(TokenRow.created))))
