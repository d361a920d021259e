"""The one model of a run's settings. Flags, TOML files and Python arguments all fill it."""

import math
import os
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, ValidationInfo, field_validator

from rondel_core.beta import parse_beta

DEFAULT_MAX_ROUNDS = 40
DEFAULT_TARGET_SCORE = 0.99
_MAX_DEFAULT_WORKERS = 8
_STEPS_PER_ENV = 250
_MAX_DEFAULT_ENVS = 64
_MAX_CLAIM = 4096

Port = Annotated[int, Field(ge=0, le=65535)]
Cpus = Annotated[float, Field(ge=0.001, le=1024)]


def default_workers() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cpus, _MAX_DEFAULT_WORKERS)


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _no_truth_for_a_number(cls, value: object, field: ValidationInfo) -> object:
        if isinstance(value, bool) and cls.model_fields[field.field_name or ""].metadata:
            raise ValueError("must be a number")
        return value


class PolicyConfig(Section):
    kind: Literal["mlp"] = "mlp"
    hidden: tuple[Annotated[int, Field(ge=1, le=16_384)], ...] = Field((128, 128), max_length=32)
    """The width of each hidden layer."""


class TrainConfig(Section):
    steps: int | None = Field(None, ge=1, le=100_000_000)
    """Gradient steps in a round. By default it follows `labels_per_round`."""
    batch_size: int = Field(256, ge=1, le=65_536)
    learning_rate: float = Field(8e-3, gt=0, le=1)
    """The peak of a schedule that warms up and decays in every round."""
    memory_mb: int = Field(2048, ge=1)
    """Past this size the aggregate is kept in memory-mapped files."""
    cpus: Cpus = 0.5
    """What the trainer reserves from Ray. Rounded up, it is also its thread count."""


class RolloutConfig(Section):
    envs: int | None = Field(None, ge=1, le=1024)
    """Environments per worker. By default each makes about 250 steps a round."""
    cpus: Cpus = 0.25
    """What each rollout worker reserves from Ray. Phases take turns, so workers can share cores."""


class LabelingConfig(Section):
    workers: int = Field(1, ge=1, le=1024)
    """Expert workers that answer queued states."""
    lease_seconds: float = Field(60, ge=1, le=86_400)
    """How long a silent labeler keeps its queries."""
    max_waiting: int = Field(200_000, ge=1)
    """Rollouts pause while this many queries wait for a label."""
    cpus: Cpus = 0.25
    """What each expert worker reserves from Ray."""


class EvaluationConfig(Section):
    episodes: int = Field(40, ge=1, le=100_000)
    """Episodes in a full evaluation."""
    envs: int = Field(20, ge=1, le=1024)
    """The most environments that one worker evaluates at once."""


class ServiceConfig(Section):
    http_port: Port = 0
    """0 takes any free port."""
    grpc_port: Port = 0


class RunConfig(Section):
    task: str | None = None
    """A built-in task, which supplies `env` and `expert`."""
    env: str
    env_kwargs: dict[str, JsonValue] = {}
    max_episode_steps: int | None = Field(None, ge=1)
    """Replaces the environment's own time limit."""
    expert: str
    rounds: int | None = Field(None, ge=1, le=100_000)
    """Counts round 0. Without it, the run goes on until the learner matches the expert."""
    labels_per_round: int = Field(2000, ge=1, le=100_000_000)
    beta: Annotated[float | str, BeforeValidator(parse_beta)] = "first"
    noise: float = Field(0, ge=0, le=1)
    """On the executed action only: a deviation in half-ranges, or the chance of a random choice."""
    target_score: float | None = Field(None, gt=0, le=10)
    workers: int = Field(default_factory=default_workers, ge=0, le=10_000)
    """Rollout workers. 0 runs every worker in this process, without Ray."""
    seed: int = Field(0, ge=0, lt=2**63)
    out: str | None = Field(None, exclude=True)
    """The run's folder. Not stored, since folders move."""
    db: str | None = Field(None, exclude=True, repr=False)
    """A database URL. Not stored, since it can hold a password."""

    policy: PolicyConfig = PolicyConfig()
    train: TrainConfig = TrainConfig()
    rollout: RolloutConfig = RolloutConfig()
    labeling: LabelingConfig = LabelingConfig()
    evaluation: EvaluationConfig = EvaluationConfig()
    service: ServiceConfig = ServiceConfig()

    @property
    def max_rounds(self) -> int:
        return self.rounds or DEFAULT_MAX_ROUNDS

    @property
    def stop_score(self) -> float | None:
        """The score that ends the run. A number of rounds asked for without a target is run in full."""
        return self.target_score or (None if self.rounds else DEFAULT_TARGET_SCORE)

    @property
    def rollout_workers(self) -> int:
        return max(self.workers, 1)

    @property
    def envs_per_worker(self) -> int:
        """Few enough that episodes get somewhere in a round, and otherwise many, for batched inference."""
        by_round = self.labels_per_round // (self.rollout_workers * _STEPS_PER_ENV)
        return self.rollout.envs or min(max(by_round, 1), _MAX_DEFAULT_ENVS)

    @property
    def claim_size(self) -> int:
        """Small enough that every expert worker gets a part of each round."""
        return min(math.ceil(self.labels_per_round / (2 * self.labeling.workers)), _MAX_CLAIM)
