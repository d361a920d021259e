"""The sections of a run's settings, each with its own defaults and limits. `config` puts them together."""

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

KINDS = ("mlp", "mixture", "energy", "diffusion")

Port = Annotated[int, Field(ge=0, le=65535)]
Width = Annotated[int, Field(ge=1, le=16_384)]
Cpus = Annotated[float, Field(ge=0.001, le=1024)]
Gpus = Annotated[float, Field(ge=0, le=1)]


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
