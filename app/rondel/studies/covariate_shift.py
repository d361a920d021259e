"""Cloning against DAgger at equal labels: by round, along the episode, and under pushes."""

from collections.abc import Iterator

import numpy as np
from gymnasium.spaces import Box

from rondel.studies.design import DAGGER, WAYS, Arm, Measure, Point, Size, Study
from rondel.studies.trial import Arena, Trial
from rondel_core import seeds
from rondel_core.columns import Array, Columns
from rondel_core.fleet import Act, random_actor
from rondel_core.history import History
from rondel_core.policies.base import Policy
from rondel_core.settings import Settings
from rondel_core.spaces import half_range

SCORE = Measure("score", "labels")
NOVEL = Measure("share of states unlike round 0's", "step of the episode")
ERROR = Measure("action error", "step of the episode")
PUSHED = Measure("score under pushes", "steps of random action in a push")

_EPISODES = {"quick": 20, "full": 100}
_BINS = 10
_PUSH_EVERY = 50
_PUSH_STEPS = (0, 2, 4, 8)


def _budget(size: Size) -> Settings:
    return {"labels_per_round": 500, "rounds": 8 if size == "quick" else 20, "evaluation.episodes": 1}


def _observe(trial: Trial) -> Iterator[Point]:
    name = trial.arm.name
    with trial.arena(_EPISODES[trial.size]) as arena:
        for done in trial.result.rounds:
            scores = arena.scores(arena.pilot(trial.policy(done.index)).act)
            yield Point(SCORE.name, name, done.total_labels, scores.mean())
        yield from _along_the_episode(trial, arena)
        for steps in _PUSH_STEPS:
            yield Point(PUSHED.name, name, steps, arena.scores(_pushed(arena, trial.policy(), steps)).mean())
            if trial.arm.settings == DAGGER:
                yield Point(PUSHED.name, "expert", steps, arena.scores(_pushed(arena, None, steps)).mean())


def _along_the_episode(trial: Trial, arena: Arena) -> Iterator[Point]:
    """The last policy drives, and the expert says what it would have done."""
    pilot, space, rows = arena.pilot(trial.policy()), trial.problem.spaces.action, []
    history = History(pilot.policy.spaces, trial.config.policy.history, arena.fleet.size)

    def act(observations: Columns, steps: Array, slots: Array) -> Array:
        windows = history.windows(observations, steps, slots)
        actions, labels = pilot.follow(windows, steps, slots), arena.expert(observations, steps, slots)
        errors = (
            np.abs(actions - labels.astype(float)) / half_range(space) if isinstance(space, Box) else actions != labels
        )
        rows.append(np.stack([steps, trial.novelty.is_novel(windows), errors.reshape(len(steps), -1).mean(1)], 1))
        return actions

    arena.returns(act)
    table, width = np.concatenate(rows), _bin_width(arena)
    for index in range(_BINS):
        if len(inside := table[table[:, 0] // width == index]):
            for measure, column in ((NOVEL, 1), (ERROR, 2)):
                yield Point(measure.name, trial.arm.name, (index + 0.5) * width, inside[:, column].mean())


def _bin_width(arena: Arena) -> int:
    """A tenth of one of the expert's episodes, which is the same for every arm and seed."""
    steps_taken = []

    def act(observations: Columns, steps: Array, slots: Array) -> Array:
        steps_taken.append(len(steps))
        return arena.expert(observations, steps, slots)

    Arena(arena.trial, arena.fleet, list(range(_BINS))).returns(act)
    return max(round(sum(steps_taken) / _BINS**2), 1)


def _pushed(arena: Arena, policy: Policy | None, length: int) -> Act:
    """One random action takes over for `length` steps in every 50. Without a policy, the expert drives."""
    pilot = policy and arena.pilot(policy)
    seed = int(seeds.generator(arena.seeds[0], "push").integers(2**31))
    draw = random_actor(arena.fleet.spaces, arena.fleet.size, seed)
    everyone = np.arange(arena.fleet.size)
    pushes = draw({}, everyone, everyone)

    def act(observations: Columns, steps: Array, slots: Array) -> Array:
        actions = (pilot.act if pilot else arena.expert)(observations, steps, slots)
        into = (steps - _PUSH_EVERY // 2) % _PUSH_EVERY
        if (into == 0).any():
            pushes[slots[into == 0]] = draw({}, steps, slots)[into == 0]
        actions[into < length] = pushes[slots[into < length]]
        if pilot:
            pilot.interrupt(slots[into < length])
        return actions

    return act


STUDY = Study(
    tasks=lambda size: {name: {"task": name} | _budget(size) for name in ("lander", "racetrack")},
    budget=_budget,
    arms=lambda spaces: [Arm(name, way) for name, way in WAYS.items()],
    observe=_observe,
    measures=[SCORE, NOVEL, ERROR, PUSHED],
)
