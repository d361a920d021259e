"""The one model of a run's settings. Flags, TOML files and Python arguments all fill it."""

import math
import os
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationInfo,
    field_validator,
    model_validator,
)

from rondel_core.beta import beta_at, parse_beta
from rondel_core.status import Mode
from rondel_core.tasks import TASKS

HUMAN = "human"
"""The `expert` of a run that people teach."""

REMOTE = "remote"
"""An `expert` or an `env` that lives in a program of its own, which joins through the service."""

NONE = "none"
"""The `expert`, or the `env` too, of a run that only clones its demonstrations."""

KINDS = ("mlp", "mixture", "energy", "diffusion")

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

Port = Annotated[int, Field(ge=0, le=65535)]
Width = Annotated[int, Field(ge=1, le=16_384)]
Cpus = Annotated[float, Field(ge=0.001, le=1024)]
Gpus = Annotated[float, Field(ge=0, le=1)]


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


def _name_or_reference(names: Sequence[str], value: str) -> str:
    if ":" not in value and value.lower() not in names:
        raise ValueError(f"must be {', '.join(names)}, or a torch module of your own as file.py:Name")
    return value if ":" in value else value.lower()


def _as_a_name(value: object) -> str:
    return str(value).lower().replace("_", "-")


def _listed(value: object) -> object:
    """`--set policy.keys=image,arm` and `policy.hidden=64,64` mean lists."""
    parts = str(value).split(",") if isinstance(value, str | int) else value
    return [str(part).strip() for part in parts] if isinstance(parts, list | tuple) else value


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _no_truth_for_a_number(cls, value: object, field: ValidationInfo) -> object:
        if isinstance(value, bool) and cls.model_fields[field.field_name or ""].metadata:
            raise ValueError("must be a number")
        return value


class PolicyConfig(Section):
    kind: Annotated[str, AfterValidator(partial(_name_or_reference, KINDS))] = "mlp"
    """One of `KINDS`, or a torch module of the user's own as `file.py:Name`."""
    kwargs: dict[str, JsonValue] = {}
    """For a module of the user's own."""
    hidden: Annotated[tuple[Width, ...], Field(max_length=32), BeforeValidator(_listed)] = (96, 96, 96, 96)
    """The width of each hidden layer."""
    members: int = Field(1, ge=1, le=16)
    """Networks to train. The first acts, and where they disagree the learner is unsure."""

    keys: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    """The parts of a Dict or Tuple observation that the learner sees, if not all."""
    history: int = Field(1, ge=1, le=64)
    """How many of the latest observations it sees."""
    encoder: Annotated[str, AfterValidator(partial(_name_or_reference, ("auto", "flat")))] = "auto"
    """`flat` takes images as plain numbers too."""
    encoder_kwargs: dict[str, JsonValue] = {}
    shift: int = Field(1, ge=0, le=32)
    """In training, images are moved at random by up to this many pixels."""

    horizon: int = Field(1, ge=1, le=256)
    """The actions in a chunk."""
    execute: int | None = Field(None, ge=1)
    """The steps between two chunks. By default half of the horizon, or 1 with `blend`."""
    blend: bool = False
    """Temporal ensembling: act on the mean of all the chunks that cover a step."""

    components: int = Field(5, ge=1, le=64)
    """Of a mixture."""
    sampler: Annotated[Literal["auto", "derivative-free", "langevin"], BeforeValidator(_as_a_name)] = "auto"
    """How an energy is minimised. By default the number of values in a chunk decides."""
    samples: int | None = Field(None, ge=1, le=65_536)
    """The candidates that an energy's sampler keeps."""
    iterations: int | None = Field(None, ge=1, le=100)
    """Of an energy's sampler, or denoising steps."""

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.stride > self.horizon:
            raise ValueError(f"execute is {self.execute}, but a chunk has only policy.horizon={self.horizon} actions")
        if self.kwargs and self.kind in KINDS:
            raise ValueError(f"kwargs are for a module of your own, and {self.kind} takes none")
        if self.encoder_kwargs and ":" not in self.encoder:
            raise ValueError("encoder_kwargs are for an encoder of your own")
        return self

    @property
    def stride(self) -> int:
        return self.execute or (1 if self.blend else max(self.horizon // 2, 1))

    @property
    def remembers(self) -> bool:
        return self.history > 1 or self.horizon > 1

    @property
    def own_code(self) -> list[str]:
        """The references to the user's modules."""
        return [name for name in (self.kind, self.encoder) if ":" in name]


class TrainConfig(Section):
    steps: int | None = Field(None, ge=1, le=100_000_000)
    """Gradient steps in a round. This and the next two follow the kind of policy, unless they are given."""
    batch_size: int | None = Field(None, ge=1, le=65_536)
    learning_rate: float | None = Field(None, gt=0, le=1)
    """The peak of a schedule that warms up and decays in every round."""
    memory_mb: int = Field(2048, ge=1)
    """What does not fit in this is kept in a file."""
    cpus: Cpus = 0.5
    """What the trainer reserves from Ray. Rounded up, it is also its thread count."""
    gpus: Gpus | None = None
    """By default it takes one if one is free."""
    workers: int = Field(1, ge=1, le=256)
    """Several trainers share each batch, through Ray Train."""


class RolloutConfig(Section):
    envs: int | None = Field(None, ge=1, le=1024)
    """Environments per worker. By default each makes about 500 steps a round."""
    cpus: Cpus = 0.25
    """What each rollout worker reserves from Ray. Phases take turns, so workers can share cores."""
    gpus: Gpus = 0
    """For a simulator that needs one. The learner acts on the CPU."""


class LabelingConfig(Section):
    workers: int = Field(1, ge=1, le=1024)
    """Expert workers that answer queued states."""
    lease_seconds: float = Field(60, ge=1, le=86_400)
    """How long a silent labeler keeps its queries."""
    max_waiting: int = Field(200_000, ge=1)
    """Rollouts pause while this many queries wait for a label."""
    cpus: Cpus = 0.25
    """What each expert worker reserves from Ray."""
    gpus: Gpus = 0


class SelectionConfig(Section):
    rule: Literal["all", "uniform", "novelty", "disagreement"] = "all"
    """Which of the states that the learner visits are asked about."""
    rate: float = Field(0.1, ge=0.001, le=1)
    """The share of them to ask about, under any rule but `all`."""
    spacing: float = Field(0.05, ge=0, le=10)
    """A state within this many deviations, per feature, of one already asked about is a duplicate."""


class ExplorationConfig(Section):
    """Ways to make each label teach more. `RunConfig.exploring` says when they are on by default."""

    steps_per_label: int = Field(1, ge=1, le=1000)
    """Where the learner drives alone, since states that follow each other teach almost the same."""
    noise: float = Field(0, ge=0, le=10)
    """On the learner's action in a Box, in deviations of its actions, so that it meets its mistakes sooner."""
    demonstration_noise: float = Field(0, ge=0, le=10)
    """The same on the expert's in round 0, which then shows how to recover."""


class ControlConfig(Section):
    """One value of a Discrete action, or one number of any other."""

    name: str = Field(min_length=1, max_length=40)
    keys: tuple[Annotated[str, Field(pattern="^(Arrow(Left|Right|Up|Down)|Key[A-Z]|(Digit|Numpad)[0-9])$")], ...] = (
        Field((), max_length=4)
    )


class PeopleConfig(Section):
    mode: Literal["takeover", "gate", "queue"] = "takeover"
    """After round 0, people step in when they choose, come when the learner calls, or label afterwards."""
    controls: tuple[ControlConfig, ...] = ()
    """Names and keys, in the order of the action's values or numbers."""
    reaction_seconds: float = Field(0.25, ge=0, le=2)
    """The learner is taught a driven action for what was on screen this long before, or it would copy the lag."""
    min_steps: int = Field(20, ge=1, le=100_000)
    """Under `gate`, the fewest steps that a person is asked to drive after a call."""
    overlap: float = Field(0.1, ge=0, le=1)
    """The share of queries that a second person is asked too, to measure agreement."""


class BudgetConfig(Section):
    labels: int | None = Field(None, ge=1)
    """For the whole run, over all labelers."""
    minutes: float | None = Field(None, gt=0)
    """Of people's time, added up."""
    round_minutes: float | None = Field(None, gt=0)
    """A round closes after this long even if it is short of labels."""


class EvaluationConfig(Section):
    episodes: int = Field(40, ge=1, le=100_000)
    """Episodes in a full evaluation."""
    envs: int = Field(20, ge=1, le=1024)
    """The most environments that one worker evaluates at once."""


class ServiceConfig(Section):
    http_port: Port = 0
    """0 takes any free port."""
    grpc_port: Port = 0
    host: str | None = Field(None, min_length=1)
    """Where to listen. By default on loopback or, on a cluster, at this node's address."""
    name: str | None = Field(None, pattern=r"^[A-Za-z0-9.:_-]{1,253}$")
    """The host name or address by which others reach it, if that is not `host`."""
    credentials: str | None = None
    """A folder with a lasting token and certificate. What it lacks is made."""
    tls: bool = True
    """Off loopback. Without it, a proxy of your own must protect the token."""
    max_rate: int = Field(2000, ge=1)
    """Requests a second that one named token may make of one replica."""


class ClusterConfig(Section):
    files: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    """Files and folders to send to the other nodes, besides those that Rondel finds."""
    exclude: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    """Patterns for the names of those not to send."""
    silent_seconds: float = Field(15, ge=1, le=86_400)
    """After this long without a sign of life, a worker's work goes to others, and a coordinator can be replaced."""
    hang_seconds: float = Field(600, ge=1, le=604_800)
    """A worker is ended if one step of its environments, or one call of its expert, takes this long."""
    patience_seconds: float = Field(300, ge=0, le=604_800)
    """How long to wait for a database or a service that is away, or for Ray to place a worker."""


class RecordingConfig(Section):
    """For demonstrations whose arrays or columns have unusual names. A name may be a pattern, such as `joint*`."""

    observations: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    """Joined in this order. For a Dict, each is `KEY=NAME`."""
    actions: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    episode: str | None = None
    reward: str | None = None
    clip: bool = False
    """Whether actions outside the space are clipped, and not refused."""


class WrapperConfig(Section):
    name: str
    """Of one of `gymnasium.wrappers`, or `module:Name` or `file.py:Name`."""
    kwargs: dict[str, JsonValue] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, value: object) -> object:
        return {"name": value} if isinstance(value, str) else value


class RunConfig(Section):
    task: str | None = None
    """A built-in task, which supplies `env` and `expert`."""
    env: str
    env_kwargs: dict[str, JsonValue] = {}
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
