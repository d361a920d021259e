"""What a study is made of."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from rondel_core.settings import Settings
from rondel_core.spaces import Spaces

if TYPE_CHECKING:
    from rondel.studies.trial import Trial

Size: TypeAlias = Literal["quick", "full"]

CLONING: Settings = {"beta": 1}
DAGGER: Settings = {"beta": 0}
WAYS = {"cloning": CLONING, "DAgger": DAGGER}
"""By the name that each has in tables and plots."""


class Point(NamedTuple):
    """One figure from one seed."""

    measure: str
    series: str
    x: float | str
    value: float


@dataclass(frozen=True)
class Measure:
    """A column of the plot, and a part of the table."""

    name: str
    x: str
    """What it is measured against."""
    log: Literal["", "y", "xy"] = ""
    plotted: bool = True


@dataclass(frozen=True)
class Arm:
    """One of the things compared. It is run on each task and seed."""

    name: str
    settings: Settings
    """What sets it apart. The user's settings can leave an arm out, but do not change these."""


@dataclass(frozen=True)
class Study:
    tasks: Callable[[Size], Mapping[str, Settings]]
    """By name, with their budgets."""
    arms: Callable[[Spaces], Sequence[Arm]]
    observe: Callable[["Trial"], Iterable[Point]]
    measures: Sequence[Measure]
    budget: Callable[[Size], Settings] | None = None
    """For a task of the user's own. None if the study is about its built-in one."""
    derive: Callable[[Sequence[Point]], Iterable[Point]] = lambda points: ()
    """Figures that need all the arms of one task and seed. Points of no listed measure are only for this."""
