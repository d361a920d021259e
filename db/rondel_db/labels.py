"""Which labels count. All are kept, but a step trains on its first label that is not retracted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlalchemy import Connection, bindparam, func, select, update

from rondel_core.columns import Array, Columns, length, take, unpack
from rondel_db.tables import blocks, labels, retractions, rounds

# Built once, since building a statement takes longer than reading a small block.
_STEPS = select(blocks.c.data).filter_by(id=bindparam("block")).execution_options(binary=True)
_PARTS = select(labels).filter_by(block_id=bindparam("block")).order_by(labels.c.id)


@dataclass(frozen=True)
class Part:
    """One row of the `labels` table, unpacked."""

    id: int
    round: int
    used: int
    labeler: str
    rows: Array
    actions: Array
    details: Columns
    counts: Array
    """For each of `rows`, whether this label is the one that the step trains on."""

    def counted(self) -> Columns:
        """`actions` and the details, of the labels that count."""
        return take(self.details | {"actions": self.actions}, self.counts)

    def cost(self, which: Array) -> int:
        """How many labels some of `rows` count as, with the expert's calls for their plans."""
        return int((which * (1 + self.details.get("calls", 0))).sum())

    def matching(self, steps: Columns, scope: Any) -> Array:
        """Which of `rows` fall under `scope`, a row of the `retractions` table."""
        hit = np.full(len(self.rows), self.id <= scope.last_label and scope.labeler in (None, self.labeler))
        for name in ("episode", "step"):
            if (wanted := getattr(scope, name)) is not None:
                hit &= steps[name][self.rows] == wanted
        return hit


def read_steps(connection: Connection, block_id: int) -> Columns:
    return unpack(connection.execute(_STEPS, {"block": block_id}).scalar_one())


def in_force(connection: Connection, run_id: str) -> Sequence[Any]:
    """The retractions that have not been undone."""
    active = select(retractions).filter_by(run_id=run_id, restored=False)
    return connection.execute(active.order_by(retractions.c.id)).all()


def sealed_under(connection: Connection, run_id: str, index: int) -> tuple[int, ...]:
    """The ids of the retractions that the round's training set leaves out."""
    return tuple(connection.scalar(select(rounds.c.retractions).filter_by(run_id=run_id, round=index)) or ())


def tainted(connection: Connection, run_id: str, index: int) -> bool:
    """Whether the sealed round's policy may have learned from a label that is retracted now."""
    known = sealed_under(connection, run_id, index)
    return any(one.first_round <= index and one.id not in known for one in in_force(connection, run_id))


def all_retracted(connection: Connection, run_id: str, index: int) -> bool:
    """Whether the rounds up to `index` have labels, and none that counts."""
    most = select(func.max(labels.c.used)).filter_by(run_id=run_id).where(labels.c.round <= index, labels.c.size > 0)
    return bool(connection.scalar(most) == 0)


def parts_of(connection: Connection, block_id: int, steps: Columns, retracted: Sequence[Any]) -> list[Part]:
    """The labels of the block whose steps are `steps`, oldest first."""
    parts, labeled = [], np.zeros(length(steps), np.bool_)
    for row in connection.execute(_PARTS, {"block": block_id}):
        data = unpack(row.data)
        rows, actions = data.pop("rows"), data.pop("actions")
        part = Part(row.id, row.round, row.used, row.labeler, rows, actions, details=data, counts=~labeled[rows])
        for scope in retracted:
            part.counts[part.matching(steps, scope)] = False
        labeled[part.rows[part.counts]] = True
        parts.append(part)
    return parts


def recount(connection: Connection, run_id: str, block_id: int) -> None:
    """Bring the block's `used` figures up to date, so that a status need not read any block."""
    for part in parts_of(connection, block_id, read_steps(connection, block_id), in_force(connection, run_id)):
        if (used := part.cost(part.counts)) != part.used:
            connection.execute(update(labels).filter_by(id=part.id).values(used=used))
