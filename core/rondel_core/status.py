"""What a run reports. The terminal, HTTP, gRPC and Prometheus all show these models."""

from enum import StrEnum
from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

Mode: TypeAlias = Literal["scripted", "takeover", "gate", "queue"]

AN_EXPERT = "a remote expert"
"""One of the things that a run can be `awaiting`."""

ROUNDS_KEPT = 16_384
"""The size of a cache of converted rounds. Watchers poll, and few rounds change from one time to the next."""


class State(StrEnum):
    RUNNING = "running"
    WAITING = "waiting"
    PAUSED = "paused"
    INTERRUPTED = "interrupted"
    FINISHED = "finished"
    FAILED = "failed"

    @property
    def live(self) -> bool:
        """Whether a coordinator is at work on the run."""
        return self in (State.RUNNING, State.WAITING, State.PAUSED)


class Phase(StrEnum):
    START = "start"
    BASELINE = "baseline"
    COLLECT = "collect"
    TRAIN = "train"
    EVALUATE = "evaluate"
    FINAL = "final"


class Report(BaseModel):
    model_config = ConfigDict(frozen=True)


class Evaluation(Report):
    """Whole episodes with one driver. Intervals are 95% t intervals, and need two episodes."""

    episodes: int = 0
    return_mean: float | None = None
    return_low: float | None = None
    return_high: float | None = None
    score: float | None = Field(None, description="0 is random actions, 1 the expert on the same seeds.")
    score_low: float | None = None
    score_high: float | None = None


class Seconds(Report):
    collect: float = Field(0, description="From the first step to the last label committed.")
    train: float = 0
    evaluate: float = 0


class RoundStatus(Evaluation):
    index: int
    beta: float = Field(description="The chance that the expert drives a step.")
    labels: int = Field(description="Labels that this round added.")
    total_labels: int = Field(description="Labels up to and including this round.")
    loss: float | None = Field(None, description="The mean over the last tenth of the round's training.")
    held_out_loss: float | None = Field(None, description="With no environment: on the tenth that was not trained on.")
    novel_fraction: float | None = Field(None, description="The share of its states unlike round 0's.")
    seconds: Seconds = Seconds()
    human_seconds: float = Field(0, description="People's time, added up.")
    return_on_effort: float | None = Field(
        None, description="(people / environments) × the round's total reward / (1 + people's minutes)."
    )


class RunStatus(Report):
    id: str
    name: str
    env: str
    expert: str
    state: State
    phase: Phase | None = Field(None, description="What the run is doing, or was doing when it stopped.")
    progress: float = Field(0, description="Of the phase, from 0 to 1.")
    error: str | None = None
    labels: int = Field(description="Labels committed to the database, less the retracted ones.")
    waiting: int = Field(description="States that wait for a label, queued or live.")
    mode: Mode = Field("scripted", description="How people teach, if they do.")
    labels_per_round: int = Field(description="The quota of the latest round.")
    closes_in: float | None = Field(None, description="Seconds to the round's deadline.")
    stopping: bool = Field(False, description="Whether the run has been asked to finish.")
    human_seconds: float = 0
    budget_labels: int | None = None
    budget_minutes: float | None = None
    incidents: tuple[str, ...] = Field((), description="The latest faults that the run has survived.")
    faults: int = Field(0, description="How many it has survived in all.")
    workers: int = Field(0, description="Rollout workers that are present.")
    awaiting: str | None = Field(
        None, description="The kind of worker, or the remote expert, that it cannot go on without."
    )
    max_rounds: int
    target_score: float | None = None
    target_reached: bool = False
    expert_return: float | None = None
    random_return: float | None = None
    best_round: int | None = None
    final: Evaluation | None = Field(None, description="The best round's policy, on fresh seeds.")
    rounds: tuple[RoundStatus, ...] = ()


class Replica(Report):
    """One process that serves a database."""

    http: str = Field(description="A base URL.")
    grpc: str = Field(description="HOST:PORT.")
    certificate: str = Field("", description="What to trust, as PEM. Empty if it has no TLS.")
    server_name: str = Field("", description="A name in that certificate.")
    coordinates: bool = Field(False, description="Whether it is the run's own, which alone serves workers and driving.")
