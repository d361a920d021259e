"""What a run reports. The terminal, HTTP, gRPC and Prometheus all show these models."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field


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
    novel_fraction: float | None = Field(None, description="The share of its states unlike round 0's.")
    seconds: Seconds = Seconds()


class RunStatus(Report):
    id: str
    name: str
    env: str
    expert: str
    state: State
    phase: Phase | None = Field(None, description="What the run is doing, or was doing when it stopped.")
    progress: float = Field(0, description="Of the phase, from 0 to 1.")
    error: str | None = None
    labels: int = Field(description="Labels committed to the database.")
    waiting: int = Field(description="Queries that have no label yet.")
    max_rounds: int
    target_score: float | None = None
    target_reached: bool = False
    expert_return: float | None = None
    random_return: float | None = None
    best_round: int | None = None
    final: Evaluation | None = Field(None, description="The best round's policy, on fresh seeds.")
    rounds: tuple[RoundStatus, ...] = ()
