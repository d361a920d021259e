"""A run's owner and its workers' attempts, the replicas of the service, a held-out loss, and final observations."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name in ("owner", "place", "awaiting"):
        op.add_column("runs", sa.Column(name, sa.Text))
    for name in ("first_attempt", "faults", "workers"):
        op.add_column("runs", sa.Column(name, sa.Integer, nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("dismissed", sa.JSON))
    op.add_column("rounds", sa.Column("held_out_loss", sa.Double))
    op.add_column("blocks", sa.Column("finals", sa.LargeBinary))
    op.create_table(
        "replicas",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("run_id", sa.Text),
        sa.Column("machine", sa.Text),
        sa.Column("token_hash", sa.Text, nullable=False),
        sa.Column("seen_at", sa.Double, nullable=False),
        sa.Column("addresses", sa.JSON, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        # Floats hardly compress, and images are compressed already. Trying takes longer than the write.
        for table in ("blocks", "labels", "queries", "clips", "checkpoints"):
            op.execute(f"ALTER TABLE {table} ALTER COLUMN data SET STORAGE EXTERNAL")
