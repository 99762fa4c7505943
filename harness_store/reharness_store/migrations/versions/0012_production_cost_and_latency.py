import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    for name in ("seconds", "cost"):
        op.add_column("traces", sa.Column(name, sa.Float))
