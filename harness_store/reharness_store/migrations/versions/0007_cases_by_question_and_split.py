from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.drop_index("ix_cases_identity")
    op.create_index("ix_cases_identity", "cases", ["identity", "split"])
