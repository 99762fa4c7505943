"""Connections and transactions. Several processes may share one store."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock
from sqlalchemy import URL, Connection, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DatabaseError, OperationalError
from sqlmodel import Session, SQLModel, col, create_engine

MIGRATIONS = Path(__file__).parent / "migrations"
FORMATS = sorted(path.name.partition("_")[0] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))
WRITE_LOCK = 0x52454841  # the PostgreSQL advisory lock that writers queue on
NAMES_AT_ONCE = 5000  # under either database's limit on the parameters of a statement

Name = TypeVar("Name", str, int)
Row = TypeVar("Row", bound=SQLModel)


class StoreError(Exception):
    """The store cannot be used. The message says what to do."""


class Store:
    """Opens and migrates a database, and gives transactions on it."""

    def __init__(self, location: Path | str, lock: Path) -> None:
        """Open an SQLite file or a database URL, and bring it to the current format under the file lock `lock`."""
        try:
            url = URL.create("sqlite", database=str(location)) if isinstance(location, Path) else make_url(location)
            self.is_sqlite = url.get_backend_name() == "sqlite"
            self.engine = create_engine(url, max_overflow=-1 if self.is_sqlite else 20, hide_parameters=True)
        except ImportError:
            raise StoreError("PostgreSQL needs the extra `postgres`. Install reharness with it.") from None
        except (ArgumentError, ValueError):  # their text may quote the password
            raise StoreError("Write the database's URL as postgresql://USER@HOST/DATABASE.") from None
        if self.is_sqlite:
            event.listen(self.engine, "connect", _configure_sqlite)
        # SQLite's own wait polls and is unfair, so the threads of one process queue here first.
        self._writer = threading.Lock()
        try:
            with FileLock(lock):
                self._migrate()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def read(self) -> Iterator[Session]:
        try:
            with Session(self.engine, expire_on_commit=False) as session:
                yield session
        except DatabaseError as error:
            with suppress(DatabaseError), self.engine.connect() as connection:
                _format_of(connection)  # a newer version may have changed the tables since this process opened them
            if type(error) not in (OperationalError, DatabaseError):
                raise
            raise StoreError(f"The store cannot be used: {error.orig}. {self._advice(error)}") from error

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Open a transaction that no other writer overlaps, so a check and the write that follows it cannot race."""
        with self._writer, self.read() as session:
            begin = "BEGIN IMMEDIATE" if self.is_sqlite else f"SELECT pg_advisory_xact_lock({WRITE_LOCK})"
            session.connection().exec_driver_sql(begin)
            yield session
            session.commit()

    def ping(self) -> None:
        """Raise StoreError unless the database answers."""
        with self.read() as session:
            session.scalar(text("SELECT 1"))

    def close(self) -> None:
        self.engine.dispose()

    def _advice(self, error: DatabaseError) -> str:
        file = self.engine.url.database
        if not self.is_sqlite:
            return "Nothing acknowledged is lost. Check that the database is reachable and has space, then try again."
        if not isinstance(error, OperationalError):
            return f"{file} is damaged. Restore it from a backup, or move it away to start with an empty store."
        return (
            f"Nothing acknowledged is lost. Free some space if the disk of {file} is full, then try again. "
            "Once it works, `reharness prune` makes the store smaller."
        )

    def _migrate(self) -> None:
        with self.read() as session:
            if _format_of(session.connection()) == FORMATS[-1]:
                return

        from alembic import command, config

        settings = config.Config()
        settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        with self.write() as session:
            settings.attributes["connection"] = session.connection()
            command.upgrade(settings, "head")


def could_be_id(text: str) -> bool:
    """Tell whether a text can be looked up.

    A database fails on a NUL or half a character, where it should find nothing.
    """
    return text.isprintable()


def find(session: Session, table: type[Row], *key: str) -> Row | None:
    """Get the row under a key that came from outside."""
    return session.get(table, key) if all(map(could_be_id, key)) else None


def in_batches(names: Iterable[Name]) -> Iterator[list[Name]]:
    ordered = sorted(set(names))
    return (ordered[start : start + NAMES_AT_ONCE] for start in range(0, len(ordered), NAMES_AT_ONCE))


def rows_among(session: Session, query: Any, column: Any, names: Iterable[Name]) -> Iterator[Any]:
    """Run a query for the rows whose `column` is one of `names`, however many those are."""
    for batch in in_batches(names):
        yield from session.exec(query.where(col(column).in_(batch)))


def _format_of(connection: Connection) -> str | None:
    """Read the schema's version, which is None for an empty database."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    version: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if version not in (None, *FORMATS):
        raise StoreError(f"A newer Reharness wrote this store (format {version}). Upgrade Reharness, and restart it.")
    return version


def _configure_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None  # `write` begins its own transactions
    for pragma in ("busy_timeout = 60000", "journal_mode = WAL", "synchronous = FULL"):
        connection.execute(f"PRAGMA {pragma}")
