import importlib
import pkgutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text
from sqlalchemy.exc import DatabaseError
from sqlmodel import SQLModel

import reharness_store
from reharness.app import App
from reharness.core.case import Case
from reharness.harnesses.cases.splits import store_file_cases
from reharness_store import audit
from reharness_store.cases import active_cases, mark_seen
from reharness_store.database import StoreError
from reharness_store.points import concerns_about, save_concerns
from reharness_store.revisions import load_tree, save_revision
from tests.support.old_stores import at_format

pytestmark = pytest.mark.both_stores


def test_the_migrations_build_what_the_tables_declare(app):
    for module in pkgutil.iter_modules(reharness_store.__path__, "reharness_store."):
        importlib.import_module(module.name)
    with app.store.read() as session:
        differences = compare_metadata(MigrationContext.configure(session.connection()), SQLModel.metadata)
    # The search index is made in SQL, and has no model.
    assert [d for d in differences if "trace_search" not in str(d)] == []


def test_a_tree_comes_back_byte_for_byte(app):
    tree = {"a.py": b"x = 1\r\n", "b/é.bin": bytes(range(256)), "same.py": b"x = 1\r\n", "empty": b""}
    with app.store.write() as session:
        first = save_revision(session, "h", tree, parent=None, author="a", rationale="r")
        again = save_revision(session, "h", dict(reversed(tree.items())), parent="p", author="b", rationale="r")
    with app.store.read() as session:
        assert (again.id, again.author, load_tree(session, first)) == (first.id, "a", tree)


def test_writers_on_separate_connections_keep_one_unbroken_log(app):
    def write(number):
        own = App.open()
        for _ in range(10):
            with own.store.write() as session:
                audit.record(session, f"writer {number}", "wrote", "h", text="é")
        own.store.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    with app.store.read() as session:
        assert (len(audit.recent_entries(session, 100)), list(audit.broken_entries(session))) == (40, [])


@pytest.mark.parametrize("statement", ["DELETE FROM audit", "UPDATE audit SET actor = 'b'"])
def test_the_log_is_append_only(app, statement):
    with app.store.write() as session:
        audit.record(session, "a", "wrote", "h")
    with pytest.raises(DatabaseError, match="append-only"), app.store.write() as session:
        session.exec(text(statement))


def test_a_store_of_a_newer_version_is_refused(app):
    with app.store.write() as session:
        session.exec(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(StoreError, match="Upgrade Reharness"):
        App.open()


def test_a_server_whose_store_was_upgraded_under_it_says_so(app):
    with app.store.write() as session:
        session.exec(text("UPDATE alembic_version SET version_num = '9999'"))
        session.exec(text("ALTER TABLE audit RENAME TO log"))
    with pytest.raises(StoreError, match="Upgrade Reharness"), app.store.read() as session:
        audit.recent_entries(session, 1)


def test_a_case_that_was_retired_by_a_flag_stays_retired(app):
    with at_format(app, "0005") as session:
        session.exec(text("ALTER TABLE cases DROP COLUMN retired"))  # today's queries do not fill it
        store_file_cases(session, "h", [Case(id=name, input=name, split="heldout") for name in ("seen", "unseen")])
        mark_seen(session, "h", [Case(id="", input="seen").identity()])
        session.exec(text("ALTER TABLE cases ADD COLUMN retired BOOLEAN NOT NULL DEFAULT FALSE"))
    App.open().store.close()
    with app.store.read() as session:
        assert [row.body["id"] for row in active_cases(session, "h", "heldout")] == ["unseen"]


def test_a_damaged_file_is_not_blamed_on_the_disk(tmp_path, monkeypatch):
    monkeypatch.delenv("REHARNESS_DATABASE_URL", raising=False)
    (tmp_path / "reharness.db").write_text("not a database" * 100)
    with pytest.raises(StoreError, match=r"reharness\.db is damaged\. Restore"):
        App.open(tmp_path)


def test_a_url_that_cannot_be_read_is_not_quoted(monkeypatch):
    for url in ("localhost", "postgres://user:secret@/none"):
        monkeypatch.setenv("REHARNESS_DATABASE_URL", url)
        with pytest.raises(StoreError, match="postgresql://") as refusal:
            App.open()
        assert "secret" not in str(refusal.value)


def test_concerns_are_found_among_more_sentences_than_a_statement_takes(app):
    with app.store.write() as session:
        save_concerns(session, "h", {"69999": "It skips a check."})
    with app.store.read() as session:
        assert concerns_about(session, "h", [str(n) for n in range(70_000)]) == {"69999": "It skips a check."}
