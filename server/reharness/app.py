import getpass
import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeVar

from sqlmodel import Session

from reharness.errors import ReharnessError
from reharness_policies.access import Caller, Scope
from reharness_store.database import Store

DATABASE_VARIABLE = "REHARNESS_DATABASE_URL"
DATABASE_FILE = "database.url"  # the same, for clients that pass no environment on
SQLITE_FILE = "reharness.db"

T = TypeVar("T")


def default_home() -> Path:
    return Path(os.environ.get("REHARNESS_HOME") or "~/.reharness").expanduser().absolute()


def local_operator() -> Caller:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        user = str(os.getuid())
    return Caller(f"operator:{user}", operator=True)


@dataclass(frozen=True)
class App:
    """The first argument of every operation: where state lives, and who is asking."""

    home: Path
    store: Store
    caller: Caller

    @classmethod
    def open(cls, home: Path | None = None) -> Self:
        """Open the store as the operator."""
        home = home or default_home()
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        saved = home / DATABASE_FILE
        url = os.environ.get(DATABASE_VARIABLE) or (saved.read_text().strip() if saved.exists() else None)
        store = Store(url or home / SQLITE_FILE, lock=home / "migration.lock")
        return cls(home, store, local_operator())

    def acting_as(self, caller: Caller) -> Self:
        return replace(self, caller=caller)

    def require(self, scope: Scope) -> None:
        if scope not in self.caller.scopes:
            raise ReharnessError(f"This token lacks the scope `{scope}`. Ask the operator for one that has it.")


def read_if_stored(query: Callable[[Session], T]) -> T | None:
    """Run a query on the operator's store if there is one, and create nothing."""
    files = (default_home() / name for name in (DATABASE_FILE, SQLITE_FILE))
    if not os.environ.get(DATABASE_VARIABLE) and not any(file.exists() for file in files):
        return None
    with closing(App.open().store) as store, store.read() as session:
        return query(session)
