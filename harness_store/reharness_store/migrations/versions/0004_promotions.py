import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    setup = ("id", "harness", "revision", "live", "manifest_hash", "cases_hash", "goal", "requester", "rationale")
    op.create_table(
        "promotions",
        *(sa.Column(name, sa.String, nullable=False) for name in setup),
        *(sa.Column(name, sa.String) for name in ("run", "verdict", "reason", "decision", "decider", "note")),
        sa.Column("level", sa.Float),
        sa.Column("decided", sa.Float),
        sa.Column("created", sa.Float, nullable=False),
        sa.Column("evidence", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.Index("ix_promotions_harness", "harness"),
    )
    op.create_table(
        "looks", sa.Column("identity", sa.String, primary_key=True), sa.Column("looks", sa.Integer, nullable=False)
    )
    journal = ("harness", "folder", "request", "old", "new", "decision", "decider", "note")
    op.create_table(
        "checkouts",
        *(sa.Column(name, sa.String, nullable=False) for name in journal),
        sa.Column("commit_message", sa.String),
        sa.PrimaryKeyConstraint("harness"),
    )
