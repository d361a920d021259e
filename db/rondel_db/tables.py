"""The schema. Every change to it needs a migration, and a test compares the two.

Times are seconds since 1970 by the database's clock. `data` columns hold `rondel_core.columns.pack`ed
blocks, and come last so that SQLite need not page through them to reach the others. Even so each row takes a page,
so the indexes named `figures` hold all that is added up or searched over a whole run.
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
    # What people have commanded, and the open round's deadline.
    Column("paused_at", Double),
    Column("stopping", Boolean, nullable=False),
    Column("closing", Boolean, nullable=False),
    Column("closes_at", Double),
    Column("fps", Double, nullable=False),
    Column("incidents", _Json),
    Column("random_return", Double),
    Column("best_round", Integer),
    Column("target_reached", Boolean, nullable=False),
    Column("expert_returns", _Json),
    Column("final", _Json),
    Column("config", _Json, nullable=False),
    Column("spaces", _Json, nullable=False),
    Column("fingerprint", _Json, nullable=False),
    # The coordinator that alone may decide anything: a random key, and where it runs.
    Column("owner", Text),
    Column("place", Text),
    # Steps are taken from the attempts from this one on, but not from these pairs of attempt and worker.
    Column("first_attempt", Integer, nullable=False, server_default="0"),
    Column("dismissed", _Json),
    Column("faults", Integer, nullable=False, server_default="0"),
    Column("workers", Integer, nullable=False, server_default="0"),
    Column("awaiting", Text),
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
    # Set on sealing: the ids of the retractions in force, and whether one hit what the last policy learned from.
    Column("retractions", _Json),
    Column("from_scratch", Boolean),
    Column("held_out_loss", Double),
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
    Column("reward", Double, nullable=False),
    Column("first_episode", BigInteger, nullable=False),
    Column("last_episode", BigInteger, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("data", LargeBinary, nullable=False),
    # The observation after each step that ended an episode, if known.
    Column("finals", LargeBinary),
    UniqueConstraint("run_id", "attempt", "worker", "sequence"),
    Index(
        "ix_blocks_figures",
        *("run_id", "round", "worker", "policy_version", "size", "reward"),
        *("first_episode", "last_episode", "created_at"),
    ),
)

# The moments up to a queued step, filmed only if a person will be asked about it.
clips = Table(
    "clips",
    metadata,
    Column("block_id", ForeignKey(blocks.c.id), primary_key=True),
    Column("row", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# Some rows of a block that wait for a label. Answering them deletes the entry. Its data has `rows` and,
# if the step has been labeled before, that label as `first`.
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
    # Set if this asks for a second opinion: whose answer it will be compared with.
    Column("answered_by", Text),
    Column("data", LargeBinary, nullable=False),
    UniqueConstraint("run_id", "lease"),
    Index(None, "run_id", "block_id"),
)

# One labeler's actions for some rows of a block. Only ever appended, though `used` can change.
labels = Table(
    "labels",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("run_id", ForeignKey(runs.c.id), nullable=False),
    Column("block_id", ForeignKey(blocks.c.id), nullable=False),
    # The first round that trains on these labels: explicit, because ids can commit out of order.
    Column("round", Integer, nullable=False),
    # With the further calls of the expert that their plans took.
    Column("size", Integer, nullable=False),
    # How many of them count: neither retracted nor second to another label of the step.
    Column("used", Integer, nullable=False),
    Column("labeler", Text, nullable=False),
    Column("seconds", Double, nullable=False),
    Column("compared_with", Text),
    Column("agreement", Double),
    # Null for live labels, whose key is their block's.
    Column("lease", Text),
    Column("created_at", Double, nullable=False),
    Column("data", LargeBinary, nullable=False),
    UniqueConstraint("run_id", "lease"),
    Index(
        "ix_labels_figures",
        *("run_id", "round", "used", "size", "seconds", "labeler", "compared_with", "agreement", "created_at"),
    ),
    Index(None, "block_id"),
)

checkpoints = Table(
    "checkpoints",
    metadata,
    Column("run_id", ForeignKey(runs.c.id), primary_key=True),
    Column("round", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# Takes out of training the labels, up to `last_label`, that match each of labeler, episode and step that is set.
retractions = Table(
    "retractions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run_id", ForeignKey(runs.c.id), nullable=False, index=True),
    Column("labeler", Text),
    Column("episode", BigInteger),
    Column("step", BigInteger),
    Column("last_label", BigInteger, nullable=False),
    Column("size", BigInteger, nullable=False),
    # The earliest round that any of them belongs to. Its policy, and each later one, may have learned from them.
    Column("first_round", Integer, nullable=False),
    Column("restored", Boolean, nullable=False),
    Column("author", Text, nullable=False),
    Column("note", Text, nullable=False),
)

labelers = Table(
    "labelers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("revoked", Boolean, nullable=False),
    Column("token_hash", Text, nullable=False, unique=True),
)

# The processes that serve this database. One with a `run_id` is that run's own.
replicas = Table(
    "replicas",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run_id", Text),
    # Set if it listens on loopback, and so can be reached only from there.
    Column("machine", Text),
    Column("token_hash", Text, nullable=False),
    Column("seen_at", Double, nullable=False),
    Column("addresses", _Json, nullable=False),
)
