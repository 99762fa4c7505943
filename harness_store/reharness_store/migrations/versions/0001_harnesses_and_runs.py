from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    op.create_table(
        "harnesses",
        *required(sa.String, "name", "folder", "manifest_hash", "cases_hash", "live_revision", "fingerprint"),
        *required(sa.JSON, "manifest"),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "blobs", *required(sa.String, "hash"), *required(sa.LargeBinary, "content"), sa.PrimaryKeyConstraint("hash")
    )
    op.create_table(
        "revisions",
        *required(sa.String, "harness", "id", "author", "rationale"),
        sa.Column("parent", sa.String),
        sa.Column("proposed_on", sa.String),
        *required(sa.Float, "created"),
        *required(sa.JSON, "flags", "files"),
        sa.PrimaryKeyConstraint("harness", "id"),
    )
    op.create_table(
        "cases",
        *required(sa.String, "harness", "key", "identity", "wording", "split", "origin"),
        *required(sa.Integer, "position"),
        *required(sa.Boolean, "removed", "retired"),
        *required(sa.JSON, "body"),
        sa.PrimaryKeyConstraint("harness", "key"),
        sa.Index("ix_cases_identity", "identity"),
        sa.Index("ix_cases_wording", "wording"),
    )
    op.create_table(
        "seen_questions", *required(sa.String, "harness", "identity"), sa.PrimaryKeyConstraint("harness", "identity")
    )
    op.create_table(
        "runs",
        *required(sa.String, "id", "harness", "kind", "request_key", "status"),
        sa.Column("message", sa.String),
        sa.Column("lease_holder", sa.String),
        *required(sa.Float, "lease_until", "created"),
        *required(sa.JSON, "caller", "setup", "parameters", "report", "state"),
        sa.PrimaryKeyConstraint("id"),
        sa.Index("ix_runs_harness", "harness"),
        sa.Index("ix_runs_status", "status"),
    )
    op.create_table(
        "results",
        *required(sa.String, "run", "revision", "case", "harness", "split", "trace"),
        *required(sa.Integer, "repeat", "breaches", "calls", "replayed", "tokens"),
        *required(sa.Float, "score", "seconds"),
        sa.Column("cost", sa.Float),
        *required(sa.Boolean, "error"),
        *required(sa.JSON, "effects", "passages"),
        sa.PrimaryKeyConstraint("run", "revision", "case", "repeat"),
        sa.Index("ix_results_revision", "harness", "revision", "breaches"),
    )
    op.create_table(
        "audit",
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        *required(sa.Float, "time"),
        *required(sa.String, "actor", "action", "harness", "hash"),
        *required(sa.JSON, "details"),
        sa.Index("ix_audit_harness", "harness"),
    )
    if op.get_bind().dialect.name == "sqlite":
        for change in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER audit_no_{change} BEFORE {change} ON audit "
                "BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END"
            )
    else:
        op.execute(
            "CREATE FUNCTION refuse_audit_change() RETURNS trigger LANGUAGE plpgsql "
            "AS $$ BEGIN RAISE EXCEPTION 'the audit log is append-only'; END $$"
        )
        op.execute(
            "CREATE TRIGGER audit_no_change BEFORE UPDATE OR DELETE OR TRUNCATE ON audit "
            "EXECUTE FUNCTION refuse_audit_change()"
        )
