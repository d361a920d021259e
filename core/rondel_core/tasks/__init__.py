"""Built-in tasks: an environment and a scripted expert under one short name.

Both are given as references, so that listing the tasks imports no simulator.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    """What `rondel run NAME` stands for."""

    env: str  # As for `--env`.
    expert: str  # As for `--expert`.
    summary: str  # One line for the command line's help.


TASKS: dict[str, Task] = {
    "racetrack": Task(
        env="rondel_core.tasks.racetrack:Racetrack",
        expert="rondel_core.tasks.racetrack:expert",
        summary="Drive a car round random circuits by its range sensors.",
    ),
    "cartpole": Task(
        env="CartPole-v1",
        expert="rondel_core.tasks.cartpole:expert",
        summary="Balance a pole on a cart.",
    ),
    "lander": Task(
        env="LunarLander-v3",
        expert="rondel_core.tasks.lander:expert",
        summary="Land between the flags (needs the box2d extra).",
    ),
}
