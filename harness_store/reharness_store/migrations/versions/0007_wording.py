import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("cases", sa.Column("wording", sa.String, nullable=False, server_default=""))
    op.create_index("ix_cases_wording", "cases", ["wording"])
