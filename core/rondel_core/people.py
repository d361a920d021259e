"""What people and their console are told, and what they send. An action is always a flat list of numbers."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from rondel_core.errors import InputError
from rondel_core.status import Report

MAX_NAME = 100
MAX_NOTE = 1000

OWNER = "owner"
"""Whoever holds the token that the service printed."""
SCRIPTED_LABELER = "expert"
"""The name on labels from the run's own scripted expert."""
DEMONSTRATOR = "demos"
"""The name on imported labels."""
_RESERVED = (OWNER, SCRIPTED_LABELER, DEMONSTRATOR)


def check_name(name: str) -> None:
    if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME):
        raise InputError(f"A labeler's name must be 1 to {MAX_NAME} printable characters.")


def check_chosen_name(name: str) -> None:
    """For a name that someone picks, which must not pass for one of Rondel's."""
    check_name(name)
    if name.lower() in _RESERVED:
        raise InputError(f"The name '{name}' is Rondel's own. Choose another.")


class Role(StrEnum):
    """Each may do all that the one before it may."""

    VIEWER = "viewer"
    LABELER = "labeler"
    ADMIN = "admin"

    def covers(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


class Command(StrEnum):
    PAUSE = "pause"
    RESUME = "resume"
    CLOSE_ROUND = "close_round"
    STOP = "stop"


class Person(Report):
    name: str
    role: Role
    revoked: bool = False


class Invitation(Person):
    token: str = Field(description="Shown this once. Only its hash is stored.")


class Axis(Report):
    """One number of an action."""

    name: str
    low: float
    high: float
    neutral: float = Field(description="Its value when the person deliberately does nothing.")
    whole: bool = Field(description="Whether it takes whole numbers only.")
    keys: tuple[str, ...] = Field(description="KeyboardEvent.code names: to lower and to raise it, or one to raise it.")


class Option(Report):
    """One value of a Discrete action."""

    name: str
    value: int
    keys: tuple[str, ...] = Field(description="KeyboardEvent.code names, any of which picks it.")


class Controls(Report):
    """How a person gives an action: `options` for a Discrete, and `axes` for any other space."""

    axes: tuple[Axis, ...] = ()
    options: tuple[Option, ...] = ()
    fps: float = Field(description="Steps a second at which the environment runs in real time.")


class Moment(Report):
    """One step as a person sees it."""

    step: int
    image: str | None = Field(description="A data URL, or null if the environment cannot render.")
    values: dict[str, list[float]] = Field(description="The observation's columns, each cut to 256 numbers.")


class Query(Report):
    lease: str
    lease_seconds: float
    episode: int
    proposal: list[float] = Field(description="What the learner would do.")
    moments: list[Moment] = Field(description="Oldest first. The last is the state to label.")


class LiveFrame(Moment):
    """A state that waits for one answer: an action, or null to let the learner take the step."""

    type: Literal["frame"] = "frame"
    id: int
    station: int = Field(description="Which of the run's environments this is.")
    episode: int
    episode_return: float
    proposal: list[float] | None = Field(description="Null if there is no learner to take the step.")
    called: bool = Field(description="Whether the learner has asked for help here.")


class LiveWait(Report):
    """There is no frame for this person just now."""

    type: Literal["wait"] = "wait"


class Refusal(Report):
    """Why a message on the live socket was not taken."""

    type: Literal["error"] = "error"
    detail: str


class EpisodeSummary(Report):
    """The part of an episode that lies in one round."""

    episode: int
    first_step: int
    steps: int
    reward: float
    taken_over: int = Field(description="Steps that the learner did not drive.")
    ended: Literal["terminated", "truncated"] | None


class Episode(Report):
    """Lists with one entry for each step."""

    episode: int
    driver: list[Literal["learner", "expert", "person"]]
    proposal: list[list[float] | None]
    executed: list[list[float]]
    label: list[list[float] | None] = Field(description="Null where there is none, or it is retracted.")
    labeler: list[str | None]
    reward: list[float]


class LabelerActivity(Report):
    name: str
    labels: int = Field(description="All that they gave.")
    unused: int = Field(description="Of those, how many are retracted or are second opinions.")
    seconds: float = Field(description="A person's time at work. 0 for a program.")
    labels_per_minute: float | None
    compared: int = Field(description="Queries that someone else answered too.")
    agreement: float | None = Field(description="On those, from 0 to 1.")
    seen_seconds_ago: float


class WorkerActivity(Report):
    index: int
    steps: int
    seen_seconds_ago: float


class Activity(Report):
    workers: list[WorkerActivity]
    labelers: list[LabelerActivity]


class Request(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


Index = Annotated[int, Field(ge=0, lt=2**63)]


class Scope(Request):
    """The labels, given so far, that match every field which is set. A step needs its episode."""

    labeler: str | None = None
    episode: Index | None = None
    step: Index | None = None
    note: str = Field("", max_length=MAX_NOTE)


class Retraction(Scope):
    id: int
    labels: int = Field(description="How many it matched.")
    by: str
    restored: bool


class LiveAnswer(Request):
    frame: int = Field(description="The id of the frame that was on screen.")
    action: list[float] | None
