"""Running totals of model calls. A scope is whatever a cap applies to, such as a run or a harness's day."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sqlalchemy import BigInteger, bindparam, text
from sqlmodel import Field, Session, SQLModel


@dataclass
class Total:
    calls: int = 0
    nanodollars: int = 0  # whole numbers, so that sums are exact
    unpriced: int = 0  # calls of unknown cost


class SpendingRow(SQLModel, table=True):
    __tablename__ = "spending"

    scope: str = Field(primary_key=True)
    calls: int = Field(sa_type=BigInteger)
    nanodollars: int = Field(sa_type=BigInteger)
    unpriced: int = Field(sa_type=BigInteger)


_READ = text("SELECT scope, calls, nanodollars, unpriced FROM spending WHERE scope IN :scopes").bindparams(
    bindparam("scopes", expanding=True)
)
_WRITE = text(
    "INSERT INTO spending (scope, calls, nanodollars, unpriced) VALUES (:scope, :calls, :nanodollars, :unpriced) "
    "ON CONFLICT (scope) DO UPDATE "
    "SET calls = excluded.calls, nanodollars = excluded.nanodollars, unpriced = excluded.unpriced"
)


def read_totals(session: Session, scopes: Iterable[str]) -> dict[str, Total]:
    totals = {scope: Total() for scope in scopes}
    rows = session.connection().execute(_READ, {"scopes": list(totals)})
    return totals | {scope: Total(*values) for scope, *values in rows}


def write_totals(session: Session, totals: Mapping[str, Total]) -> None:
    """Save totals that were read in the same write transaction."""
    session.connection().execute(_WRITE, [{"scope": scope, **vars(total)} for scope, total in totals.items()])
