"""Runs and their rounds, steps, queries, labels and checkpoints; labelers and retractions."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    row_id = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "runs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("phase", sa.Text),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("heartbeat_at", sa.Double, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("open_round", sa.Integer, nullable=False),
        sa.Column("paused_at", sa.Double),
        sa.Column("stopping", sa.Boolean, nullable=False),
        sa.Column("closing", sa.Boolean, nullable=False),
        sa.Column("closes_at", sa.Double),
        sa.Column("fps", sa.Double, nullable=False),
        sa.Column("incidents", sa.JSON),
        sa.Column("random_return", sa.Double),
        sa.Column("best_round", sa.Integer),
        sa.Column("target_reached", sa.Boolean, nullable=False),
        sa.Column("expert_returns", sa.JSON),
        sa.Column("final", sa.JSON),
        sa.Column("config", sa.JSON, nullable=False),
        sa.Column("spaces", sa.JSON, nullable=False),
        sa.Column("fingerprint", sa.JSON, nullable=False),
    )
    op.create_table(
        "rounds",
        sa.Column("run_id", sa.Text, sa.ForeignKey("runs.id"), primary_key=True),
        sa.Column("round", sa.Integer, primary_key=True),
        sa.Column("beta", sa.Double, nullable=False),
        sa.Column("loss", sa.Double),
        sa.Column("novel_fraction", sa.Double),
        sa.Column("collect_seconds", sa.Double, nullable=False),
        sa.Column("train_seconds", sa.Double, nullable=False),
        sa.Column("evaluate_seconds", sa.Double, nullable=False),
        sa.Column("evaluation", sa.JSON),
        sa.Column("retractions", sa.JSON),
        sa.Column("from_scratch", sa.Boolean),
    )
    op.create_table(
        "blocks",
        sa.Column("id", row_id, primary_key=True),
        sa.Column("run_id", sa.Text, sa.ForeignKey("runs.id"), nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("worker", sa.Integer, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("round", sa.Integer, nullable=False),
        sa.Column("policy_version", sa.Integer, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("reward", sa.Double, nullable=False),
        sa.Column("first_episode", sa.BigInteger, nullable=False),
        sa.Column("last_episode", sa.BigInteger, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.UniqueConstraint("run_id", "attempt", "worker", "sequence"),
    )
    op.create_table(
        "queries",
        sa.Column("id", row_id, primary_key=True),
        sa.Column("run_id", sa.Text, sa.ForeignKey("runs.id"), nullable=False),
        sa.Column("block_id", row_id, sa.ForeignKey("blocks.id"), nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("labeler", sa.Text),
        sa.Column("lease", sa.Text),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.Column("answered_by", sa.Text),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.UniqueConstraint("run_id", "lease"),
        sa.Index(None, "run_id", "block_id"),
    )
    op.create_table(
        "labels",
        sa.Column("id", row_id, primary_key=True),
        sa.Column("run_id", sa.Text, sa.ForeignKey("runs.id"), nullable=False),
        sa.Column("block_id", row_id, sa.ForeignKey("blocks.id"), nullable=False),
        sa.Column("round", sa.Integer, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("used", sa.Integer, nullable=False),
        sa.Column("labeler", sa.Text, nullable=False),
        sa.Column("seconds", sa.Double, nullable=False),
        sa.Column("compared_with", sa.Text),
        sa.Column("agreement", sa.Double),
        sa.Column("lease", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.UniqueConstraint("run_id", "lease"),
        sa.Index(None, "run_id", "round", "used", "size", "seconds"),
        sa.Index(None, "block_id"),
    )
    op.create_table(
        "checkpoints",
        sa.Column("run_id", sa.Text, sa.ForeignKey("runs.id"), primary_key=True),
        sa.Column("round", sa.Integer, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "clips",
        sa.Column("block_id", row_id, sa.ForeignKey("blocks.id"), primary_key=True),
        sa.Column("row", sa.Integer, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "retractions",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("run_id", sa.Text, sa.ForeignKey("runs.id"), nullable=False, index=True),
        sa.Column("labeler", sa.Text),
        sa.Column("episode", sa.BigInteger),
        sa.Column("step", sa.BigInteger),
        sa.Column("last_label", sa.BigInteger, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("first_round", sa.Integer, nullable=False),
        sa.Column("restored", sa.Boolean, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("note", sa.Text, nullable=False),
    )
    op.create_table(
        "labelers",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("revoked", sa.Boolean, nullable=False),
        sa.Column("token_hash", sa.Text, nullable=False, unique=True),
    )
