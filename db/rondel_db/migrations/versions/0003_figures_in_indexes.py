"""Indexes that hold the figures of blocks and of labels."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    blocks = ["worker", "policy_version", "size", "reward", "first_episode", "last_episode", "created_at"]
    op.create_index("ix_blocks_figures", "blocks", ["run_id", "round", *blocks])
    op.drop_index("ix_labels_run_id_round_used_size_seconds", "labels")
    labels = ["used", "size", "seconds", "labeler", "compared_with", "agreement", "created_at"]
    op.create_index("ix_labels_figures", "labels", ["run_id", "round", *labels])
