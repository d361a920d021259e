"""Built-in tasks: an environment and a scripted expert under one short name.

Both are given as references, so that listing the tasks imports no simulator.
"""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    """What `rondel run NAME` stands for."""

    env: str  # As for `--env`.
    expert: str  # As for `--expert`.
    controls: Mapping[str, tuple[str, ...]]  # Names and keys for people, as in `people.controls`.


_PLANE = {"x": ("ArrowLeft", "ArrowRight"), "y": ("ArrowUp", "ArrowDown")}
_CAR = {"steering": ("ArrowLeft", "ArrowRight"), "pedal": ("ArrowDown", "ArrowUp")}

TASKS: dict[str, Task] = {
    "racetrack": Task(
        env="rondel_core.tasks.racetrack:Racetrack",
        expert="rondel_core.tasks.racetrack:expert",
        controls=_CAR,
    ),
    "racetrack-pixels": Task(
        env="rondel_core.tasks.racetrack.pixels:RacetrackPixels",
        expert="rondel_core.tasks.racetrack.pixels:expert",
        controls=_CAR,
    ),
    "cartpole": Task(
        env="CartPole-v1",
        expert="rondel_core.tasks.cartpole:expert",
        controls={"push left": ("ArrowLeft",), "push right": ("ArrowRight",)},
    ),
    "lander": Task(
        env="LunarLander-v3",
        expert="rondel_core.tasks.lander:expert",
        controls={
            "coast": ("ArrowDown",),
            "tilt left": ("ArrowLeft",),
            "main engine": ("ArrowUp",),
            "tilt right": ("ArrowRight",),
        },
    ),
    "fork": Task("rondel_core.tasks.fork:Fork", "rondel_core.tasks.fork:Expert", _PLANE),
    "push": Task("rondel_core.tasks.push:Push", "rondel_core.tasks.push:Expert", _PLANE),
    "particle": Task("rondel_core.tasks.particle:Particle", "rondel_core.tasks.particle:Expert", {}),
    "trap": Task(
        "rondel_core.tasks.trap:Trap",
        "rondel_core.tasks.trap:expert",
        {"go on": ("ArrowRight",), "climb": ("ArrowUp",)},
    ),
    "two-plants": Task("rondel_core.tasks.two_plants:TwoPlants", "rondel_core.tasks.two_plants:expert", _PLANE),
}
