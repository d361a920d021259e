"""The one model of a run's settings. Flags, TOML files and Python arguments all fill it."""

import math
import os
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    model_validator,
)

from rondel_core.beta import beta_at, parse_beta
from rondel_core.sections import (
    BudgetConfig,
    ClusterConfig,
    EvaluationConfig,
    ExplorationConfig,
    LabelingConfig,
    PeopleConfig,
    PolicyConfig,
    RecordingConfig,
    RolloutConfig,
    Section,
    SelectionConfig,
    ServiceConfig,
    TrainConfig,
    WrapperConfig,
)
from rondel_core.status import Mode
from rondel_core.tasks import TASKS

HUMAN = "human"
"""The `expert` of a run that people teach."""

REMOTE = "remote"
"""An `expert` or an `env` that lives in a program of its own, which joins through the service."""

NONE = "none"
"""The `expert`, or the `env` too, of a run that only clones its demonstrations."""

DEFAULT_MAX_ROUNDS = 60
DEFAULT_TARGET_SCORE = 0.99
_MAX_DEFAULT_WORKERS = 8
_MAX_DEFAULT_CLUSTER_WORKERS = 64
_STEPS_PER_ENV = 500
_STEPS_PER_VECTOR_ENV = 100
# More simulators than this no longer fit the processor's cache, which costs more than larger batches save.
_MAX_DEFAULT_ENVS = 32
_MAX_CLAIM = 8192
_PEOPLES_TARGET_SCORE = 0.9
_EXPLORING = {"steps_per_label": 3, "noise": 0.15, "demonstration_noise": 0.5}
_EXPLORING_LEARNING_RATE = 0.02
_STATIONS = {"takeover": 4, "gate": 4}


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_workers(labels_per_round: int, ray_address: str | None) -> int:
    """More than a round can keep busy would only cut its episodes into short pieces, which costs labels."""
    most = _MAX_DEFAULT_CLUSTER_WORKERS if ray_address else min(usable_cpus(), _MAX_DEFAULT_WORKERS)
    return min(max(labels_per_round // _STEPS_PER_ENV, 2), most)


def _cluster_address(value: str | None) -> str | None:
    if value and "://" in value:
        raise ValueError("must be auto or the head's HOST:PORT, from one of its nodes; from outside, submit a Ray job")
    return None if value in ("", "local") else value


class RunConfig(Section):
    task: str | None = None
    """A built-in task, which supplies `env` and `expert`."""
    env: str
    env_kwargs: dict[str, JsonValue] = Field({})
    wrappers: Annotated[tuple[WrapperConfig, ...], Field(max_length=64)] = ()
    """Innermost first."""
    max_episode_steps: int | None = Field(None, ge=1)
    """Replaces the environment's own time limit."""
    expert: str
    demos: tuple[str, ...] = ()
    """Recordings that are round 0's labels."""
    start_from: str | None = None
    """An earlier run's folder, or a policy's file, whose weights round 0 begins with."""
    rounds: int | None = Field(None, ge=1, le=100_000)
    """Counts round 0. Without it, the run goes on until the learner matches the expert."""
    labels_per_round: int = Field(1000, ge=1, le=100_000_000)
    demonstration_labels: int | None = Field(None, ge=1, le=100_000_000)
    """Round 0's labels, if not as many as in other rounds."""
    beta: Annotated[float | str, BeforeValidator(parse_beta)] = "first"
    noise: float = Field(0, ge=0, le=1)
    """On the executed action only: a deviation in half-ranges, or the chance of a random choice."""
    target_score: float | None = Field(None, gt=0, le=10)
    staleness: int = Field(0, ge=0, le=100)
    """How many rounds collection may run ahead of training."""
    ray_address: Annotated[str | None, AfterValidator(_cluster_address)] = None
    """A Ray cluster to run on, in place of a Ray of the run's own."""
    workers: int = Field(
        default_factory=lambda known: default_workers(known["labels_per_round"], known["ray_address"]), ge=0, le=10_000
    )
    """Rollout workers. 0 runs every worker in this process, without Ray."""
    seed: int = Field(0, ge=0, lt=2**63)
    out: str | None = Field(None, exclude=True)
    """The run's folder. Not stored, since folders move."""
    db: str | None = Field(None, exclude=True, repr=False)
    """A database URL. Not stored, since it can hold a password."""

    tensorboard: bool = False

    recording: RecordingConfig = RecordingConfig()
    policy: PolicyConfig = PolicyConfig()
    train: TrainConfig = TrainConfig()
    rollout: RolloutConfig = RolloutConfig()
    labeling: LabelingConfig = LabelingConfig()
    selection: SelectionConfig = SelectionConfig()
    exploration: ExplorationConfig = ExplorationConfig()
    people: PeopleConfig = PeopleConfig()
    budget: BudgetConfig = BudgetConfig()
    evaluation: EvaluationConfig = EvaluationConfig()
    service: ServiceConfig = ServiceConfig()
    cluster: ClusterConfig = ClusterConfig()

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.selection.rule == "disagreement" and self.policy.members < 2:
            raise ValueError("selection.rule=disagreement needs policy.members of 2 or more")
        if self.mode == "gate" and self.selection.rule == "all":
            raise ValueError("people.mode=gate needs a selection.rule other than 'all' to say when to call")
        if self.expert == HUMAN and (self.noise or self.beta not in ("first", 0, 1)):
            raise ValueError("With people, there is no noise, and beta is 0 or 1: they drive when they choose")
        explores = self.exploration != ExplorationConfig()
        if explores and (self.expert == HUMAN or self.noise or self.policy.horizon > 1 or self.selection.rule != "all"):
            raise ValueError("exploration cannot go with people, noise, chunks or a selection.rule")
        if self.target_score and not self.scripted_expert:
            raise ValueError("target_score needs a scripted expert as the yardstick, which only a built-in task has")
        if self.env == NONE and (self.expert != NONE or self.workers or not self.demos):
            raise ValueError("With no --env there can only be --demos, and no expert or workers")
        if self.expert == NONE and (self.rounds != 1 or not self.demos or self.demonstration_labels):
            raise ValueError("With no --expert there is only round 0, which clones --demos")
        needs_ray = {
            "ray_address": self.ray_address,
            "env=remote": self.env == REMOTE,
            "staleness": self.staleness,
            "train.workers": self.train.workers > 1,
        }
        if not self.workers and (named := [name for name, given in needs_ray.items() if given]):
            raise ValueError(f"workers=0 runs everything in one thread, so it cannot go with {named[0]}")
        if self.train.workers > (self.train.batch_size or math.inf):
            raise ValueError("train.workers cannot be more than train.batch_size, which they share")
        return self

    @property
    def mode(self) -> Mode:
        return self.people.mode if self.expert == HUMAN else "scripted"

    @property
    def scripted_expert(self) -> str | None:
        """The yardstick. When people teach, only a built-in task has one."""
        if self.expert not in (HUMAN, NONE):
            return self.expert
        task = TASKS.get(self.task or "")
        return task.expert if task and task.env == self.env else None

    def for_vector(self, envs: int) -> Self:
        """A batched simulator needs no second worker, and rounds in which each of its environments gets somewhere."""
        usual = {
            "workers": min(self.workers, 1),
            "labels_per_round": max(self.labels_per_round, _STEPS_PER_VECTOR_ENV * envs),
        }
        usual = {name: value for name, value in usual.items() if name not in self.model_fields_set}
        return self.model_copy(update=usual | {"rollout": self.rollout.model_copy(update={"envs": envs})})

    def exploring(self) -> Self:
        """A run that is left to find its own way to a score explores. A schedule that is given is kept to as it is."""
        scheduled = not self.stop_score or "labels_per_round" in self.model_fields_set or self.noise
        plain = self.mode == "scripted" and self.selection.rule == "all" and self.beta in ("first", 0)
        if scheduled or not plain or self.policy.kind != "mlp" or self.policy.horizon > 1:
            return self
        chosen = _EXPLORING | self.exploration.model_dump(exclude_unset=True)
        train = self.train
        if self.policy == PolicyConfig():
            # Such a run has few rounds to learn in, and this network is known to bear the larger steps.
            train = train.model_copy(update={"learning_rate": train.learning_rate or _EXPLORING_LEARNING_RATE})
        return self.model_copy(update={"exploration": ExplorationConfig(**chosen), "train": train})

    def quota(self, round_index: int) -> int:
        """Recordings fill round 0, however few they are, unless more is asked for."""
        first = self.demonstration_labels or (1 if self.demos else self.labels_per_round)
        return self.labels_per_round if round_index else first

    def is_live(self, round_index: int) -> bool:
        """Whether the round's environments wait for people, step by step."""
        return self.mode in ("takeover", "gate") or (self.mode == "queue" and beta_at(self.beta, round_index) == 1)

    @property
    def max_rounds(self) -> int:
        return self.rounds or DEFAULT_MAX_ROUNDS

    @property
    def stop_score(self) -> float | None:
        """The score that ends the run. A number of rounds asked for without a target is run in full."""
        default = DEFAULT_TARGET_SCORE if self.mode == "scripted" else _PEOPLES_TARGET_SCORE
        return self.target_score or (default if self.scripted_expert and not self.rounds else None)

    @property
    def rollout_workers(self) -> int:
        return max(self.workers, 1)

    @property
    def own_rollout_workers(self) -> int:
        """Those that the run starts itself."""
        return 0 if self.env == REMOTE else self.rollout_workers

    @property
    def envs_per_worker(self) -> int:
        return self.envs_in_use(self.exploration.steps_per_label)

    def envs_in_use(self, steps_per_label: int) -> int:
        """Few enough that episodes get somewhere in a round, and otherwise many, for batched inference."""
        steps = self.labels_per_round * steps_per_label / (1 if self.selection.rule == "all" else self.selection.rate)
        by_round = _STATIONS.get(self.mode) or int(steps / (self.rollout_workers * _STEPS_PER_ENV))
        return self.rollout.envs or min(max(by_round, 1), _MAX_DEFAULT_ENVS)

    @property
    def claim_size(self) -> int:
        """Small enough that every expert worker gets a part of each round."""
        return min(math.ceil(self.labels_per_round / (2 * self.labeling.workers)), _MAX_CLAIM)
