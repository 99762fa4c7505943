import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "accepted_points",
        *(sa.Column(name, sa.String, primary_key=True) for name in ("harness", "revision", "point")),
        sa.Column("person", sa.String, nullable=False),
        sa.Column("created", sa.Float, nullable=False),
    )
    op.create_table(
        "reviewed_sentences",
        *(sa.Column(name, sa.String, primary_key=True) for name in ("harness", "sentence")),
        sa.Column("concern", sa.String, nullable=False),
    )
    op.add_column("revisions", sa.Column("held", sa.Boolean, nullable=False, server_default=sa.false()))
    # The owners of these harnesses were told that what is detected by name is protected.
    op.add_column("harnesses", sa.Column("hold_suggestions", sa.Boolean, nullable=False, server_default=sa.true()))
