"""The frozen values that pass between workers, the service and the database."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from rondel_core.columns import Array, Columns
from rondel_core.orders import CollectOrder
from rondel_core.spaces import Spaces, empty, shape_of

NO_POLICY = -1
"""The policy version of round 0. Any other version is the index of the round that trained it."""


class Driver(IntEnum):
    """Who chose a step's executed action."""

    LEARNER = 0
    EXPERT = 1
    PERSON = 2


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
    seconds: float = 0
    """A person's time, watching included, so there may be time and no rows."""
    details: Columns = field(default_factory=dict)
    """Any of the columns of `label_details`."""

    @property
    def cost(self) -> int:
        return len(self.rows) + int(np.sum(self.details.get("calls", 0)))


def label_details(spaces: Spaces, plan_length: int) -> Columns:
    """What may go with each label, with no rows. This is their one definition."""
    return {
        # For a person driving: how many steps earlier the frame was shown that they were reacting to.
        "lag": np.zeros(0, np.int32),
        # The actions that the expert would take next, and how many of those there are.
        "plan": np.zeros((0, plan_length, *shape_of(spaces.action)), spaces.action.dtype),
        "planned": np.zeros(0, np.int32),
        # The further calls of the expert that the plan took. Each counts as a label.
        "calls": np.zeros(0, np.int32),
    }


@dataclass(frozen=True)
class StepBlock:
    """Consecutive steps from one worker. Attempt, worker and sequence are its key, so a retry adds nothing."""

    round: int
    attempt: int
    worker: int
    sequence: int
    policy_version: int
    steps: Columns
    live: tuple[Labels, ...]
    """The labels that were given before the step."""
    ask: Array
    """The rows to queue for a label."""
    clips: tuple[Columns, ...] = ()
    """If people will be asked, one for each row of `ask`: the moments up to it, as `frames.moments` makes them."""
    finals: Columns = field(default_factory=dict)
    """If episodes ended, and it is known: the observation after each such step, in their order."""


@dataclass(frozen=True)
class Claim:
    """Queries that one labeler holds under a lease."""

    lease: str
    seconds: float
    queries: Columns
    """The observation columns and `step`. Queued ones also have `episode` and `proposal`."""
    clip: Columns | None = None
    """The moments up to the first query, if they were filmed."""


@dataclass(frozen=True)
class Offer:
    """A worker's live environments that wait for a person. Sending it again changes nothing."""

    order: CollectOrder
    waiting: tuple[int, ...]
    """The ids of all of its frames that have no answer yet."""
    frames: Columns | None
    """The ones among them that are new: `frames.moments`, with the columns of `empty_frames`."""
    running: tuple[int, ...] = ()
    """Its stations that the learner is driving alone. Whoever sat there is free, and the reply must not wait."""


def empty_frames(spaces: Spaces, count: int) -> Columns:
    return {
        "id": np.zeros(count, np.int64),
        "station": np.zeros(count, np.int64),
        "episode": np.zeros(count, np.int64),
        "episode_return": np.zeros(count, np.float64),
        "proposal": empty(spaces.action, count),
        # The learner has asked for help, and a higher priority is served first.
        "called": np.zeros(count, np.bool_),
        "priority": np.zeros(count, np.float64),
        # It follows the station's last frame directly, so the same person should get it.
        "continues": np.zeros(count, np.bool_),
    }


@dataclass(frozen=True)
class Answer:
    """A person's answer to one live frame."""

    frame: int
    labeler: str
    action: Array | None
    """`[1, ...]`, or None to let the learner take the step."""
    seconds: float


@dataclass(frozen=True)
class Checkpoint:
    """The policy that a round trained, with what the trainer measured."""

    round: int
    data: bytes
    loss: float
    novel_fraction: float
    held_out_loss: float | None = None
