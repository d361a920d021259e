"""One arm of a study, on one task and seed: a run, and the episodes that its policies play afterwards."""

from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from rondel.arguments import Arguments
from rondel.folder import RunFolder, folder_name
from rondel.loading import load_policy
from rondel.running import Result, run
from rondel.storage import opened
from rondel.studies.design import Arm, Size
from rondel_core import settings
from rondel_core.columns import Array, Columns
from rondel_core.config import RunConfig
from rondel_core.errors import InputError
from rondel_core.fleet import Act, Fleet, play, random_actor
from rondel_core.policies.base import Policy
from rondel_core.policies.pilot import Pilot
from rondel_core.problem import Problem
from rondel_core.samples import Layout
from rondel_core.scoring import Yardstick
from rondel_core.seeds import Purpose, episode_seeds
from rondel_core.training.aggregate import Aggregate
from rondel_core.training.novelty import Novelty, thinned
from rondel_db import dataset


@dataclass(frozen=True)
class Trial:
    task: str
    arm: Arm
    size: Size
    arguments: Arguments
    runs: Path = Path()
    """Where its run's folder goes."""

    @property
    def name(self) -> str:
        return f"{self.task}, {self.arm.name}, seed {self.config.seed}"

    @property
    def folder(self) -> Path:
        return self.runs / folder_name(self.name)

    @cached_property
    def config(self) -> RunConfig:
        return settings.build(self.arguments.values)

    @cached_property
    def problem(self) -> Problem:
        return Problem.inspect(self.config, **self.arguments.callables)

    @cached_property
    def result(self) -> Result:
        """The run is made when this is first asked for."""
        options: dict[str, Any] = {**self.arguments.values, **self.arguments.callables, "out": self.folder}
        return run(**options, quiet=True)

    def policy(self, round_index: int | None = -1) -> Policy:
        """By default the last round's, and with None the best."""
        index = round_index if round_index is None else self.result.rounds[round_index].index
        return load_policy(self.result.folder, index).policy

    def some_samples(self, rounds: range) -> Columns:
        """As many of the rounds' samples as novelty is judged on."""
        layout = Layout.of(self.problem.spaces, self.config.policy)
        aggregate = Aggregate(self.config.train.memory_mb << 20, str(self.folder))
        with opened(RunFolder(self.result.folder)) as (database, run_id), closing(aggregate):
            for index in rounds:
                for block in dataset.samples(database, run_id, layout, index, ()):
                    aggregate.append(block)
            return thinned(layout, aggregate, range(len(aggregate)))

    @cached_property
    def novelty(self) -> Novelty:
        return Novelty(self.problem.spaces, self.config.policy, self.some_samples(range(1)))

    def arena(self, episodes: int, envs: int | None = None) -> "closing[Arena]":
        fleet = self.problem.fleet(min(envs or self.config.evaluation.envs, episodes))
        return closing(Arena(self, fleet, episode_seeds(self.config.seed, Purpose.EVALUATE, episodes)))


@dataclass(frozen=True)
class Arena:
    """Episodes on seeds that the run never used, and that are the same for every arm."""

    trial: Trial
    fleet: Fleet
    seeds: list[int]

    @cached_property
    def expert(self) -> Act:
        return self.trial.problem.load_expert().driver(self.fleet)

    def pilot(self, policy: Policy) -> Pilot:
        return Pilot(policy, self.fleet.size)

    def returns(self, act: Act) -> list[float]:
        return play(self.fleet, act, self.seeds)

    def scores(self, act: Act) -> Array:
        """One for each episode."""
        return self.scored(self.returns(act))

    def scored(self, returns: list[float]) -> Array:
        scores = self._yardstick.scores(returns)
        if scores is None:
            raise InputError(
                f"On {self.trial.task} the expert does no better than random actions, so there is no score."
            )
        return scores

    def close(self) -> None:
        self.fleet.close()

    @cached_property
    def _yardstick(self) -> Yardstick:
        random = self.returns(random_actor(self.fleet.spaces, self.fleet.size, self.seeds[0]))
        return Yardstick(self.returns(self.expert), fmean(random))
