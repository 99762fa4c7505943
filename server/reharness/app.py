import getpass
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from reharness.errors import ReharnessError
from reharness_policies.access import Caller, Scope
from reharness_store.database import Store

DATABASE_VARIABLE = "REHARNESS_DATABASE_URL"
DATABASE_FILE = "database.url"  # the same, for clients that pass no environment on


def default_home() -> Path:
    return Path(os.environ.get("REHARNESS_HOME") or "~/.reharness").expanduser().absolute()


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        return str(os.getuid())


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
        store = Store(url or home / "reharness.db", lock=home / "migration.lock")
        return cls(home, store, Caller(f"operator:{_user()}", operator=True))

    def acting_as(self, caller: Caller) -> Self:
        return replace(self, caller=caller)

    def require(self, scope: Scope) -> None:
        if scope not in self.caller.scopes:
            raise ReharnessError(f"This token lacks the scope `{scope}`. Ask the operator for one that has it.")
