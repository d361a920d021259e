"""What the coordinator asks of workers, and what they answer."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, TypeAlias

Contestant: TypeAlias = int | Literal["expert", "random"]
"""Who drives an evaluation episode: a policy version, or one of the two yardsticks."""


class Job(StrEnum):
    ROLLOUT = "rollout"
    EXPERT = "expert"
    TRAINER = "trainer"

    def holder(self, slot: int) -> str:
        return "the trainer" if self == Job.TRAINER else f"{self} worker {slot}"


@dataclass(frozen=True)
class Badge:
    """One life of a worker."""

    key: str
    job: Job
    name: str
    slot: int | None = None
    """Its place among the run's own workers with this job. One that joined from outside has none."""


@dataclass(frozen=True)
class CollectOrder:
    """What one rollout worker is to collect."""

    round: int
    attempt: int
    beta: float
    labels: int
    """The worker's share or, in a live round, what all the workers may take together."""
    number: int = 0
    """Rises with each set of orders."""
    seconds: float = math.inf
    """What is left of people's time."""
    retractions: tuple[int, ...] = ()
    """Those that the learner was trained under."""
    staleness: int = 0
    """How many rounds older the learner is than the last sealed round."""
    worker: int = 0
    crew: int = 1
    """More than the number of any worker under this attempt, so that each can number its episodes apart."""

    @property
    def policy_version(self) -> int:
        return self.round - 1 - self.staleness


@dataclass(frozen=True)
class PlayOrder:
    contestant: Contestant
    seeds: tuple[int, ...]


@dataclass(frozen=True)
class TrainOrder:
    round: int
    retractions: tuple[int, ...] = ()
    """The ids of those in force when the round was sealed."""
    from_scratch: bool = False
    """Whether the last policy learned from a label that has since been retracted."""


Order: TypeAlias = CollectOrder | PlayOrder | TrainOrder


@dataclass(frozen=True)
class Outcome:
    labels: int = 0
    """Given live or queued."""
    exhausted: bool = False
    """Whether the worker gave up, having found nothing new to ask about."""
    returns: tuple[float, ...] = ()
    """One for each seed, or none if the order was cut short."""
    refusal: str = ""
    """Why the service would not take the work. Steps are then missing, so its episodes cannot go on."""


@dataclass(frozen=True)
class Pulse:
    hurried: int = 0
    """The id of the last order that the worker has been told to cut short."""
    unattended: bool = False
    """Whether it is waiting for a remote expert."""
    stuck: bool = False
    """Whether one call of the user's code has outlasted `cluster.silent_seconds`."""
    farewell: str = ""
    """If it is ending, why."""
