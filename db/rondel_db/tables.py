"""The schema. Every change to it needs a migration, and a test compares the two.

Times are seconds since 1970 by the database's clock. `data` columns hold `rondel_core.columns.pack`ed
blocks, and come last so that SQLite need not page through them to reach the others.
"""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)

# SQLite numbers rows by itself only in an INTEGER key.
_Id = BigInteger().with_variant(Integer, "sqlite")
_Json = JSON(none_as_null=True)

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("state", Text, nullable=False),
    Column("phase", Text),
    Column("progress", Double, nullable=False),
    Column("error", Text),
    Column("heartbeat_at", Double, nullable=False),
    Column("attempt", Integer, nullable=False),
    # The round that a label committed now will train. Every earlier round is sealed.
    Column("open_round", Integer, nullable=False),
    Column("random_return", Double),
    Column("best_round", Integer),
    Column("target_reached", Boolean, nullable=False),
    Column("expert_returns", _Json),
    Column("final", _Json),
    Column("config", _Json, nullable=False),
    Column("spaces", _Json, nullable=False),
    Column("fingerprint", _Json, nullable=False),
)

rounds = Table(
    "rounds",
    metadata,
    Column("run_id", ForeignKey(runs.c.id), primary_key=True),
    Column("round", Integer, primary_key=True),
    Column("beta", Double, nullable=False),
    Column("loss", Double),
    Column("novel_fraction", Double),
    Column("collect_seconds", Double, nullable=False),
    Column("train_seconds", Double, nullable=False),
    Column("evaluate_seconds", Double, nullable=False),
    Column("evaluation", _Json),
)

blocks = Table(
    "blocks",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("run_id", ForeignKey(runs.c.id), nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("worker", Integer, nullable=False),
    Column("sequence", BigInteger, nullable=False),
    Column("round", Integer, nullable=False),
    Column("policy_version", Integer, nullable=False),
    Column("size", Integer, nullable=False),
    Column("data", LargeBinary, nullable=False),
    UniqueConstraint("run_id", "attempt", "worker", "sequence"),
)

# Some rows of a block that wait for a label. Answering them deletes the entry.
queries = Table(
    "queries",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("run_id", ForeignKey(runs.c.id), nullable=False),
    Column("block_id", ForeignKey(blocks.c.id), nullable=False),
    Column("size", Integer, nullable=False),
    Column("labeler", Text),
    Column("lease", Text),
    Column("expires_at", Double, nullable=False),
    Column("data", LargeBinary, nullable=False),
    UniqueConstraint("run_id", "lease"),
    Index(None, "run_id", "block_id"),
)

# One labeler's actions for some rows of a block. Only ever appended.
labels = Table(
    "labels",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("run_id", ForeignKey(runs.c.id), nullable=False),
    Column("block_id", ForeignKey(blocks.c.id), nullable=False),
    # The first round that trains on these labels: explicit, because ids can commit out of order.
    Column("round", Integer, nullable=False),
    Column("size", Integer, nullable=False),
    Column("labeler", Text, nullable=False),
    # Null for live labels, whose key is their block's.
    Column("lease", Text),
    Column("created_at", Double, nullable=False),
    Column("data", LargeBinary, nullable=False),
    UniqueConstraint("run_id", "lease"),
    Index(None, "run_id", "round", "size"),
    Index(None, "block_id"),
)

checkpoints = Table(
    "checkpoints",
    metadata,
    Column("run_id", ForeignKey(runs.c.id), primary_key=True),
    Column("round", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)
