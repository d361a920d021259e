"""Playing episodes in this process: a trained policy's, or an expert's before any run."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from rondel.arguments import Arguments, Source
from rondel.folder import RunFolder, expanded
from rondel_core import settings
from rondel_core.columns import Array
from rondel_core.config import NONE, RunConfig
from rondel_core.errors import InputError
from rondel_core.fleet import Act, Fleet, play, private_randomness, random_actor
from rondel_core.formats.video import require_writable, write_video
from rondel_core.problem import Problem
from rondel_core.scoring import Yardstick, summarise
from rondel_core.seeds import Purpose, episode_seeds
from rondel_core.spaces import Spaces
from rondel_core.status import Evaluation, Report


class Check(Report):
    """An expert's episodes in an environment, beside those of random actions."""

    observation_space: str
    action_space: str
    episodes: int
    expert_return: float
    expert_return_low: float | None
    expert_return_high: float | None
    random_return: float


def evaluate(
    folder: str | os.PathLike[str],
    episodes: int | None = None,
    *,
    round: int | None = None,
    seed: int | None = None,
    env: Source | None = None,
    expert: Source | None = None,
    video: str | os.PathLike[str] | None = None,
    db: str | None = None,
    **acting: Any,
) -> Evaluation:
    """The best policy, or one round's, alone on seeds that the run never used. The expert plays them too.

    `video` is a file for the first episode. `acting` is as for `load_policy`.
    """
    from rondel.loading import load_policy
    from rondel.storage import opened
    from rondel_core.policies.pilot import Pilot
    from rondel_db import runs

    with opened(RunFolder(folder), db) as (database, run_id):
        stored = runs.get(database, run_id)
    player = load_policy(folder, round, **acting)
    arguments = Arguments.of({"env": env, "expert": expert, "seed": seed, "evaluation.episodes": episodes})
    config = settings.build(settings.flatten(stored.config.model_dump()) | arguments.values)
    if config.env == NONE:
        raise InputError("The run had no environment. Name one to evaluate in, with --env.")
    arguments.require(config, "env")
    with private_randomness():
        problem = Problem.inspect(config, **arguments.callables)
        if stored.config.env == NONE:
            # Spaces that were inferred from recordings have no bounds.
            fits = _shapes(problem.spaces.only(config.policy.keys)) == _shapes(player.acting.spaces)
        else:
            fits = problem.spaces.to_json() == stored.outline.spaces
        if not fits:
            raise InputError(
                f"The policy was trained on {player.acting.spaces}, but {config.env} has {problem.spaces}."
            )
        if video:
            _film(problem, Pilot(player.acting, 1).act, _seeds(config)[0], expanded(video))
        with closing(problem.fleet(config.evaluation.envs)) as fleet:
            seeds, yardstick = _seeds(config), None
            if stored.random_return is not None and problem.has_expert and not arguments.lacks(config, "expert"):
                # Another environment may pay on another scale.
                random = stored.random_return if env is None else _random_return(fleet, seeds)
                yardstick = Yardstick(play(fleet, problem.load_expert().driver(fleet), seeds), random)
            pilot = Pilot(player.acting, fleet.size)
            return summarise(play(fleet, lambda *seen: problem.spaces.confine(pilot.act(*seen)), seeds), yardstick)


def check(
    task: str | os.PathLike[str] | None = None,
    *,
    env: Source | None = None,
    expert: Source | None = None,
    episodes: int | None = None,
    **options: Any,
) -> Check:
    """Let the expert drive, to see that it fits the environment and how good it is. Nothing is stored."""
    arguments = Arguments.of({"env": env, "expert": expert, "evaluation.episodes": episodes, **options})
    config = settings.build(settings.read_source(task) | arguments.values)
    with private_randomness():
        problem = Problem.inspect(config, **arguments.callables)
        with closing(problem.fleet(config.evaluation.envs)) as fleet:
            seeds = _seeds(config)
            result = summarise(play(fleet, problem.load_expert().driver(fleet), seeds))
            random = _random_return(fleet, seeds)
    assert result.return_mean is not None
    return Check(
        observation_space=str(problem.spaces.observation),
        action_space=str(problem.spaces.action),
        episodes=result.episodes,
        expert_return=result.return_mean,
        expert_return_low=result.return_low,
        expert_return_high=result.return_high,
        random_return=random,
    )


def _film(problem: Problem, act: Act, seed: int, path: Path) -> None:
    require_writable(path)
    if (problem := problem.with_camera()).no_camera:
        raise InputError(f"There can be no video. {problem.no_camera}")

    def frames(fleet: Fleet, slots: Array) -> Iterator[Array]:
        fleet.reset(0, seed)
        yield fleet.render(0)
        over = False
        while not over:
            over = np.any(fleet.step(slots, problem.spaces.confine(act(*fleet.observe(slots), slots)))[1:]).item()
            yield fleet.render(0)

    with closing(problem.fleet(1, filmed=True)) as fleet:
        write_video(path, frames(fleet, np.arange(1)), problem.fps)


def _random_return(fleet: Fleet, seeds: list[int]) -> float:
    return fmean(play(fleet, random_actor(fleet.spaces, fleet.size, seeds[0]), seeds))


def _shapes(spaces: Spaces) -> dict[str, object]:
    return {name: leaf.shape for name, leaf in (spaces.leaves | {"": spaces.action}).items()}


def _seeds(config: RunConfig) -> list[int]:
    return episode_seeds(config.seed, Purpose.EVALUATE, config.evaluation.episodes)
