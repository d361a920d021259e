"""The frozen values that pass between workers, the service and the database."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, TypeAlias

import numpy as np

from rondel_core.columns import Array, Columns
from rondel_core.spaces import Spaces, empty

NO_POLICY = -1
"""The policy version of round 0. Any other version is the index of the round that trained it."""

Contestant: TypeAlias = int | Literal["expert", "random"]
"""Who drives an evaluation episode: a policy version, or one of the two yardsticks."""


class Driver(IntEnum):
    """Who chose a step's executed action."""

    LEARNER = 0
    EXPERT = 1


def empty_steps(spaces: Spaces, count: int) -> Columns:
    """The columns that every step has. This is their one definition."""
    return spaces.empty_observations(count) | {
        "episode": np.zeros(count, np.int64),
        "step": np.zeros(count, np.int64),
        "driver": np.zeros(count, np.uint8),
        # What the learner would do; zeros under NO_POLICY.
        "proposal": empty(spaces.action, count),
        "executed": empty(spaces.action, count),
        "reward": np.zeros(count, np.float64),
        "terminated": np.zeros(count, np.bool_),
        "truncated": np.zeros(count, np.bool_),
    }


@dataclass(frozen=True)
class Labels:
    """One labeler's actions for some rows of a block of steps."""

    labeler: str
    rows: Array
    actions: Array


@dataclass(frozen=True)
class StepBlock:
    """Consecutive steps from one worker. Attempt, worker and sequence are its key, so a retry adds nothing."""

    round: int
    attempt: int
    worker: int
    sequence: int
    policy_version: int
    steps: Columns
    live: Labels
    """The labels that were given before the step."""
    ask: Array
    """The rows to queue for a label."""


@dataclass(frozen=True)
class Claim:
    """Queries that one labeler holds under a lease."""

    lease: str
    seconds: float
    queries: Columns
    """The observation columns, `episode`, `step` and `proposal`."""


@dataclass(frozen=True)
class CollectOrder:
    """What one rollout worker is to collect."""

    round: int
    attempt: int
    beta: float
    labels: int

    @property
    def policy_version(self) -> int:
        return self.round - 1


@dataclass(frozen=True)
class Checkpoint:
    """The policy that a round trained, with what the trainer measured."""

    round: int
    data: bytes
    loss: float
    novel_fraction: float
