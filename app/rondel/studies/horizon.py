"""On `trap`, the cost of a learner that errs once in 256 steps, against the episode's length T."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
import torch
from torch import Tensor, nn

from rondel.studies.design import WAYS, Arm, Measure, Point, Size, Study
from rondel.studies.trial import Trial
from rondel_core.policies.networks import Perceptron
from rondel_core.settings import Settings
from rondel_core.spaces import Spaces
from rondel_core.tasks.trap import START

COST = Measure("cost over the expert's", "T", log="xy")
SLOPE = Measure("slope on log axes", "", plotted=False)

ERROR_RATE = 1 / 256

_LENGTHS = (8, 16, 32, 64, 128)
_ERRORS = {"quick": 300, "full": 3000}
"""Enough episodes are played to expect this many mistakes."""
_ERRORS_IN_A_ROUND = 8
_ENVS = 200


class Erring(nn.Module):
    """A small network that, when it drives, takes the wrong action at the start with the given chance.

    The start is one step in T. So a chance of εT there is an error rate of ε on the expert's states.
    """

    def __init__(self, inputs: int, outputs: int, chance: float) -> None:
        super().__init__()
        self.layers, self._chance = Perceptron((inputs, 16, outputs)), chance
        self.generator = torch.Generator().manual_seed(0)

    def forward(self, states: Tensor) -> Tensor:
        scores = self.layers.forward(states)
        if self.training:
            return scores
        errs = (states[:, START] == 1) & (torch.rand(len(states), generator=self.generator) < self._chance)
        return torch.where(errs[:, None], -scores, scores)


def _tasks(size: Size) -> dict[str, Settings]:
    budget = {"rounds": 3, "labels_per_round": round(_ERRORS_IN_A_ROUND / ERROR_RATE), "evaluation.episodes": 1}
    return {"trap": {"task": "trap", "policy.kind": f"{__name__}:Erring"} | budget}


def _arms(spaces: Spaces) -> list[Arm]:
    return [
        Arm(f"{name}, T={length}", way | {"env_kwargs.length": length, "policy.kwargs.chance": ERROR_RATE * length})
        for name, way in WAYS.items()
        for length in _LENGTHS
    ]


def _observe(trial: Trial) -> Iterator[Point]:
    length, policy = trial.arm.settings["env_kwargs.length"], trial.policy()
    for module in policy.modules():
        if isinstance(module, Erring):
            module.generator.manual_seed(trial.config.seed * len(_LENGTHS) + _LENGTHS.index(length))
    with trial.arena(round(_ERRORS[trial.size] / (ERROR_RATE * length)), _ENVS) as arena:
        cost = fmean(arena.returns(arena.expert)) - fmean(arena.returns(arena.pilot(policy).act))
    yield Point(COST.name, trial.arm.name.partition(",")[0], length, cost)


def _slopes(points: Sequence[Point]) -> Iterator[Point]:
    lines = defaultdict(list)
    for one in points:
        lines[one.series].append((one.x, one.value))
    for series, line in lines.items():
        if len(line) > 1 and (pairs := np.array(line, float)).min() > 0:
            yield Point(SLOPE.name, series, "", np.polyfit(np.log(pairs[:, 0]), np.log(pairs[:, 1]), 1)[0])


STUDY = Study(tasks=_tasks, arms=_arms, observe=_observe, measures=[COST, SLOPE], derive=_slopes)
