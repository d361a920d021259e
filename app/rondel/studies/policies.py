"""Each kind of policy, cloned and with DAgger, and the time that one of its actions takes."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from gymnasium.spaces import Box
from torch import Tensor
from torch.nn import functional

from rondel.studies.design import WAYS, Arm, Measure, Point, Size, Study
from rondel.studies.trial import Trial
from rondel_core.columns import Array, Columns
from rondel_core.policies.base import Policy
from rondel_core.policies.heads import Regression
from rondel_core.policies.kinds import fitting
from rondel_core.policies.mlp import MlpPolicy
from rondel_core.sections import PolicyConfig
from rondel_core.settings import Settings
from rondel_core.spaces import Spaces

SCORE = Measure("score", "kind")
LABELS = Measure("labels", "kind")
TIME = Measure("milliseconds for one action", "kind")
RESCUED = Measure("score where the cloned mlp fails", "kind", plotted=False)

_EPISODE = "score of episode "
_EPISODES = 200
_FAILURE = 0.5
_TIMED_EPISODES = 3
_ROUNDS = {"quick": (4, 6, 6), "full": (10, 45, 48)}
"""For fork, push and particle. A task of the user's own gets the last."""


class LeastSquares(MlpPolicy):
    """The usual regression, which takes the mean of two good answers. `mlp` takes nearly their median."""

    def __init__(self, spaces: Spaces, config: PolicyConfig) -> None:
        super().__init__(spaces, config.model_copy(update={"kind": "mlp"}))
        assert isinstance(spaces.action, Box)
        self.config, self.head = config, _Squares(spaces.action)


class _Squares(Regression):
    def losses(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return functional.mse_loss(outputs, self.targets(actions), reduction="none")


def _budget(rounds: int) -> Settings:
    """A run ends early once a policy matches the expert in 100 episodes."""
    return {"rounds": rounds, "target_score": 0.995, "evaluation.episodes": 100}


def _tasks(size: Size) -> dict[str, Settings]:
    dimensions = 2 if size == "quick" else 16
    tasks: dict[str, Settings] = {
        "fork": {"task": "fork"},
        "push": {"task": "push"},
        "particle": {"task": "particle", "env_kwargs.dimensions": dimensions},
    }
    # Their episodes are short, so a round loses nothing to more environments, which share each inference.
    wide = {"rollout.envs": 10, "evaluation.envs": 100}
    return {name: tasks[name] | _budget(rounds) | wide for name, rounds in zip(tasks, _ROUNDS[size], strict=True)}


def _arms(spaces: Spaces) -> list[Arm]:
    kinds = {kind: kind for kind in fitting(spaces)}
    if isinstance(spaces.action, Box):
        kinds = {"least squares": f"{__name__}:LeastSquares"} | kinds
    return [Arm(f"{name}, {way}", {"policy.kind": kinds[name]} | WAYS[way]) for name in kinds for way in WAYS]


def _observe(trial: Trial) -> Iterator[Point]:
    kind, way = trial.arm.name.split(", ")
    policy = trial.policy(None)
    with trial.arena(_EPISODES) as arena:
        scores = arena.scores(arena.pilot(policy).act)
    yield Point(SCORE.name, way, kind, scores.mean())
    yield Point(LABELS.name, way, kind, trial.result.labels)
    yield Point(TIME.name, way, kind, 1000 * _seconds_for_an_action(trial, policy))
    yield from (Point(f"{_EPISODE}{index}", way, kind, score) for index, score in enumerate(scores))


def _seconds_for_an_action(trial: Trial, policy: Policy) -> float:
    """In one environment, by this thread's own clock, so that the other trials do not count."""
    seconds = []
    with trial.arena(_TIMED_EPISODES, envs=1) as arena:
        pilot = arena.pilot(policy)

        def act(observations: Columns, steps: Array, slots: Array) -> Array:
            began = time.thread_time()
            actions = pilot.act(observations, steps, slots)
            seconds.append(time.thread_time() - began)
            return actions

        arena.returns(act)
    return statistics.fmean(seconds)


def _rescued(points: Sequence[Point]) -> Iterator[Point]:
    episodes = [one for one in points if one.measure.startswith(_EPISODE)]
    failed = {one.measure for one in episodes if (one.x, one.series) == ("mlp", "cloning") and one.value < _FAILURE}
    scores = defaultdict(list)
    for one in (one for one in episodes if one.measure in failed):
        scores[one.series, one.x].append(one.value)
    return (Point(RESCUED.name, way, kind, float(np.mean(found))) for (way, kind), found in scores.items())


STUDY = Study(
    tasks=_tasks,
    budget=lambda size: _budget(_ROUNDS[size][-1]),
    arms=_arms,
    observe=_observe,
    measures=[SCORE, RESCUED, LABELS, TIME],
    derive=_rescued,
)
