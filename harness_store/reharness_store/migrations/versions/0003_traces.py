import secrets

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "traces",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.String, nullable=False) for name in ("id", "harness")),
        *(sa.Column(name, sa.String) for name in ("run", "revision", "conversation", "cause")),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in ("failed", "hidden", "seen", "stale")),
        *(sa.Column(name, sa.Float, nullable=False) for name in ("time", "stored")),
        sa.Column("score", sa.Float),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("calls", "tokens", "spans")),
        *(sa.Column(name, sa.String, nullable=False) for name in ("input", "output", "identities")),
        sa.Index("ix_traces_id", "id", unique=True),
        sa.Index("ix_traces_harness", "harness", "hidden", "number", "failed", "time"),
        sa.Index("ix_traces_run", "run", "number"),
    )
    for name, columns, condition in [
        ("conversation", ["conversation", "harness"], "conversation IS NOT NULL"),
        ("stale", ["harness"], "stale"),
    ]:
        where = sa.text(condition)
        op.create_index(f"ix_traces_{name}", "traces", columns, sqlite_where=where, postgresql_where=where)
    op.create_table(
        "trace_parts",
        sa.Column("trace", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    salt = op.create_table("trace_salt", sa.Column("salt", sa.String, primary_key=True))
    op.bulk_insert(salt, [{"salt": secrets.token_hex(16)}])
    if op.get_bind().dialect.name == "sqlite":
        op.execute(
            "CREATE VIRTUAL TABLE trace_search USING "
            "fts5(content, labels, columnsize = 0, tokenize = 'unicode61 remove_diacritics 0')"
        )
    else:
        op.execute("CREATE TABLE trace_search (rowid bigint PRIMARY KEY, content text NOT NULL, words tsvector)")
        op.execute("CREATE INDEX ix_trace_search_words ON trace_search USING gin (words)")
