import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    for name in ("named", "questions"):
        op.add_column("promotions", sa.Column(name, sa.JSON, nullable=False, server_default="[]"))
    op.add_column("promotions", sa.Column("refunded", sa.Boolean, nullable=False, server_default=sa.false()))
