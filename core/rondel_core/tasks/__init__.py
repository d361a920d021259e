"""Built-in tasks: an environment and a scripted expert under one short name.

Both are given as references, so that listing the tasks imports no simulator.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    """What `rondel run NAME` stands for."""

    env: str  # As for `--env`.
    expert: str  # As for `--expert`.
    controls: dict[str, tuple[str, ...]]  # Names and keys for people, as in `people.controls`.


TASKS: dict[str, Task] = {
    "racetrack": Task(
        env="rondel_core.tasks.racetrack:Racetrack",
        expert="rondel_core.tasks.racetrack:expert",
        controls={"steering": ("ArrowLeft", "ArrowRight"), "pedal": ("ArrowDown", "ArrowUp")},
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
}
