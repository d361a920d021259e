"""On `two-plants`, the largest |x1| so far against the step, for cloning and for each of its cures."""

from collections.abc import Iterator

import numpy as np

from rondel.studies.design import CLONING, DAGGER, Arm, Measure, Point, Size, Study
from rondel.studies.trial import Arena, Trial
from rondel_core.columns import Array, Columns
from rondel_core.fleet import Act
from rondel_core.settings import Settings
from rondel_core.spaces import OBSERVATIONS
from rondel_core.tasks.two_plants import PLANTS

ERROR = Measure("largest |x1| so far", "step", log="y")
GROWTH = Measure("its growth per step, from step 8 to 24", "", plotted=False)

_EPISODES = 100
_LENGTH = 128
_STEPS = (1, 2, 4, *range(8, _LENGTH, 8))
_GROWING = (8, 24)
# Plant 1 is stable, but a deviation first grows for 20 steps. A shorter chunk would pass that on to the next.
_CHUNK = 32
_ARMS = [
    Arm("cloning", CLONING),
    Arm("chunks", CLONING | {"policy.horizon": _CHUNK, "policy.execute": _CHUNK}),
    Arm("diffusion", CLONING | {"policy.kind": "diffusion"}),
    Arm("noise", CLONING | {"noise": 0.02}),
    Arm("DAgger", DAGGER),
]


def _tasks(size: Size) -> dict[str, Settings]:
    shared = {"task": "two-plants", "env_kwargs.length": _LENGTH, "evaluation.episodes": 1}
    budget = {"labels_per_round": 6400, "rounds": 5 if size == "quick" else 20}
    return {f"plant {plant}": shared | budget | {"env_kwargs.plant": plant} for plant in PLANTS}


def _observe(trial: Trial) -> Iterator[Point]:
    with trial.arena(_EPISODES, _EPISODES) as arena:
        yield from _errors(arena, trial.arm.name, arena.pilot(trial.policy()).act)
        if trial.arm == _ARMS[0]:
            yield from _errors(arena, "zero action", lambda _, steps, slots: np.zeros((len(slots), 2)))


def _errors(arena: Arena, name: str, drive: Act) -> Iterator[Point]:
    """The mean over episodes, which run side by side."""
    deviations = []

    def act(observations: Columns, steps: Array, slots: Array) -> Array:
        deviations.append(np.abs(observations[OBSERVATIONS][:, 0]))
        return drive(observations, steps, slots)

    arena.returns(act)
    worst = np.maximum.accumulate(deviations).mean(1)
    yield from (Point(ERROR.name, name, step, worst[step]) for step in _STEPS if step < len(worst))
    first, last = _GROWING
    if last < len(worst) and worst[first]:
        yield Point(GROWTH.name, name, "", (worst[last] / worst[first]) ** (1 / (last - first)))


STUDY = Study(tasks=_tasks, arms=lambda spaces: _ARMS, observe=_observe, measures=[ERROR, GROWTH])
