from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_index("ix_seen_questions_identity", "seen_questions", ["identity"])
    op.drop_index("ix_cases_wording")
    with op.batch_alter_table("cases") as cases:
        cases.drop_column("retired")  # it follows from `seen_questions`
