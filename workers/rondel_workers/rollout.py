"""The rollout worker: it steps environments, for collection and for evaluation."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from rondel_core import seeds
from rondel_core.columns import Array, Columns, take
from rondel_core.driving import Mixing
from rondel_core.fleet import Act, play, random_actor
from rondel_core.people import SCRIPTED_LABELER
from rondel_core.policies import checkpoint
from rondel_core.policies.player import Player
from rondel_core.records import NO_POLICY, CollectOrder, Contestant, Labels, StepBlock
from rondel_core.selection import Selector, remembered
from rondel_core.spaces import empty
from rondel_proto.client import Client
from rondel_workers.assignment import Assignment
from rondel_workers.episodes import Episodes
from rondel_workers.filming import Film
from rondel_workers.live import LiveCollection

_BLOCK_SECONDS = 2
_BLOCK_CLIPS = 4
_PATIENCE = 200
"""A worker gives up after this many times the usual steps between two queries have passed without one."""


class RolloutWorker:
    def __init__(self, assignment: Assignment, index: int) -> None:
        self._run_id, self._config, self._index = assignment.run_id, assignment.config, index
        self._spaces, self._fps = assignment.problem.spaces, assignment.problem.fps
        self._client = Client(assignment.endpoint)
        self._expert = assignment.problem.load_expert() if assignment.problem.expert else None
        self._episodes = Episodes(assignment, index)
        self._film = None if self._config.mode == "scripted" else Film(assignment, self._episodes.fleet)
        self._arena = assignment.problem.fleet(self._config.evaluation.envs)
        self._turns = np.arange(self._episodes.fleet.size)
        self._player: tuple[int, Player] | None = None
        self._selector: tuple[int, Selector] | None = None
        self._labeled: tuple[tuple[int, ...], int, Columns | None] = ((), 0, None)

    def collect(self, order: CollectOrder, after_block: Callable[[], None] = lambda: None) -> bool:
        """Carry out the order, or as much of it as the service wants. False if nothing new could be found."""
        self._episodes.follow(order.attempt)
        rng = seeds.generator(self._config.seed, "drive", order.attempt, order.number, self._index)
        if self._config.is_live(order.round):
            for block in self._live(order, rng).blocks():
                self._client.submit_steps(self._run_id, block)
            return True
        lacking = order.labels
        for block in self._blocks(order, rng):
            proceed = self._client.submit_steps(self._run_id, block)
            after_block()
            if not proceed:
                return True
            lacking -= len(block.ask) + len(block.live[0].rows)
        return not lacking

    def play(self, contestant: Contestant, episode_seeds: Sequence[int]) -> list[float]:
        """Whole episodes in environments of their own, so that those being collected carry on."""
        if contestant == "expert":
            assert self._expert
            act: Act = self._expert.act
        elif contestant == "random":
            act = random_actor(self._spaces, self._arena.size, episode_seeds[0])
        else:
            act = self._learner(contestant).act
        return play(self._arena, act, episode_seeds)

    def close(self) -> None:
        for part in (self._episodes.fleet, self._arena, self._film, self._client):
            if part:
                part.close()

    def _blocks(self, order: CollectOrder, rng: np.random.Generator) -> Iterator[StepBlock]:
        """Steps until `order.labels` of them have a live label or a query."""
        rule = Mixing(self._spaces, order.beta, self._config.noise, rng)
        learner = None if order.policy_version == NO_POLICY else self._learner(order.policy_version)
        selector = self._selector_for(order, rng) if order.labels else None
        width = min(len(self._turns), self._episodes.block_steps)
        # The clock may cut a block only where that cannot change a label, so that a seed still repeats.
        timed = order.beta == 1 or self._film or (self._expert and self._expert.one_by_one)
        lacking, patience = order.labels, _PATIENCE / self._config.selection.rate
        unasked = 0
        while lacking and unasked < patience:
            drove, asked, labels = [], [], []
            clips: list[Columns] = []
            due = time.monotonic() + (_BLOCK_SECONDS if timed else math.inf)
            while lacking and unasked < patience and len(clips) < _BLOCK_CLIPS and self._has_room(width, due):
                slots = self._take_turns(min(lacking, width))
                seen = self._episodes.observe(slots)
                observations, steps = self._spaces.observations_in(seen), seen["step"]
                proposal = learner.act(observations, steps) if learner else empty(self._spaces.action, len(slots))
                executed, driven = proposal, rule.expert_drives(len(slots))
                if order.beta and driven.any():
                    assert self._expert
                    labels.append(self._expert.act(take(observations, driven), steps[driven]))
                    executed = proposal.copy()
                    executed[driven] = labels[-1]
                executed = rule.perturb(executed)
                ask = selector.pick(observations)[0] & ~driven if selector else ~driven
                if self._film:
                    clips += [self._film.clip(slots[i], take(seen, slice(i, i + 1))) for i in np.flatnonzero(ask)]
                    self._film.note(slots, seen, executed)
                # The driver column takes `driven` as it is: 0 is the learner and 1 the expert.
                self._episodes.step(slots, seen, proposal, executed, driven)
                drove.append(driven)
                asked.append(ask)
                found = int(np.count_nonzero(driven | ask))
                lacking, unasked = lacking - found, 0 if found else unasked + len(slots)
            actions = np.concatenate(labels) if labels else empty(self._spaces.action, 0)
            live = Labels(SCRIPTED_LABELER, np.flatnonzero(np.concatenate(drove)), actions)
            yield self._episodes.cut(order, (live,), np.flatnonzero(np.concatenate(asked)), tuple(clips))

    def _has_room(self, width: int, due: float) -> bool:
        pending = self._episodes.pending
        return not pending or (pending + width <= self._episodes.block_steps and time.monotonic() < due)

    def _take_turns(self, most: int) -> Array:
        """The slots to step next. Those that a short step leaves out go first in the one after."""
        slots = self._turns[:most]
        if most < len(self._turns):
            self._turns = np.roll(self._turns, -most)
        return slots

    def _live(self, order: CollectOrder, rng: np.random.Generator) -> LiveCollection:
        assert self._film
        return LiveCollection(
            order=order,
            spaces=self._spaces,
            episodes=self._episodes,
            film=self._film,
            first_station=self._index * len(self._turns),
            learner=None if order.policy_version == NO_POLICY else self._learner(order.policy_version).act,
            gate=self._selector_for(order, rng) if self._config.mode == "gate" else None,
            people=self._config.people,
            fps=self._fps,
            exchange=partial(self._client.offer_frames, self._run_id),
        )

    def _selector_for(self, order: CollectOrder, rng: np.random.Generator) -> Selector | None:
        """One for each round, which knows what the whole fleet has had labeled in the rounds before."""
        if self._config.selection.rule == "all" or order.beta == 1:
            return None
        if self._selector is None or self._selector[0] != order.round:
            retractions, rounds_read, labeled = self._labeled
            if retractions != order.retractions:
                rounds_read, labeled = 0, None
            for index in range(rounds_read, order.round):
                labeled = remembered(
                    self._spaces, labeled, self._client.read_labels(self._run_id, index, order.retractions)
                )
            self._labeled = order.retractions, order.round, labeled
            policy = self._learner(order.policy_version).policy
            self._selector = order.round, Selector(self._config.selection, policy, labeled, rng)
        return self._selector[1]

    def _learner(self, version: int) -> Player:
        if self._player is None or self._player[0] != version:
            self._player = version, Player(checkpoint.loads(self._client.get_checkpoint(self._run_id, version)))
        return self._player[1]
