import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    # Earlier traces keep NULL in `signs`, and are grouped when they are first asked about.
    op.add_column("traces", sa.Column("issue", sa.String))
    op.add_column("traces", sa.Column("signs", sa.String))
    for name, columns, condition in [
        ("issue", ["harness", "hidden", "issue", "number"], "issue IS NOT NULL"),
        ("ungrouped", ["harness", "hidden", "number"], "signs IS NULL"),
    ]:
        where = sa.text(condition)
        op.create_index(f"ix_traces_{name}", "traces", columns, sqlite_where=where, postgresql_where=where)
    op.create_table(
        "trace_verdicts",
        sa.Column("trace", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("question", sa.String, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
    )
    op.create_table(
        "dismissed_issues",
        *(sa.Column(name, sa.String, primary_key=True) for name in ("harness", "issue")),
        sa.Column("time", sa.Float, nullable=False),
    )
