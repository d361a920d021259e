"""The rollout worker: it steps environments, for collection and for evaluation.

It imports torch only for a policy, an expert or a selection rule that needs it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np

from rondel_core import seeds
from rondel_core.columns import Array, Columns
from rondel_core.driving import Mixing
from rondel_core.experts.base import Expert
from rondel_core.fleet import Act, play, random_actor
from rondel_core.foresight import Foresight
from rondel_core.orders import CollectOrder, Contestant, Order, Outcome, PlayOrder
from rondel_core.policies import checkpoint
from rondel_core.policies.acting import Acting
from rondel_core.policies.pilot import Pilot
from rondel_core.records import NO_POLICY
from rondel_core.samples import Layout
from rondel_workers.assignment import Assignment
from rondel_workers.collection import Collection
from rondel_workers.episodes import Episodes
from rondel_workers.filming import Film
from rondel_workers.live import LiveCollection
from rondel_workers.remote_expert import RemoteExpert

if TYPE_CHECKING:
    from rondel_core.selection import Selector


class _HurriedError(Exception):
    """Ends episodes whose returns are no longer wanted."""


class RolloutWorker:
    def __init__(
        self, assignment: Assignment, slot: int, hurried: Callable[[], bool], on_waiting: Callable[[bool], None]
    ) -> None:
        """`on_waiting` is told whether the worker stands still for want of a remote expert."""
        self._run_id, self._config, self._hurried = assignment.run_id, assignment.config, hurried
        self._problem = problem = assignment.problem
        self._client, self._consulting = assignment.client(slot), assignment.client()
        self._expert: Expert | None = None
        if problem.has_expert:
            self._expert = problem.load_expert()
        elif problem.expert:
            self._expert = RemoteExpert.at(self._consulting, self._run_id, problem.spaces, on_waiting)
        self._episodes = Episodes(assignment)
        self._film = None if self._config.mode == "scripted" else Film(assignment, self._episodes.fleet)
        spare = (
            assignment.most_envs - self._episodes.fleet.size if assignment.most_envs else self._config.evaluation.envs
        )
        self._arena = problem.fleet(min(spare, self._config.evaluation.envs)) if spare > 0 else self._episodes.fleet
        self._copies = problem.fleet(self._episodes.fleet.size)
        self._policy: tuple[int, Acting] | None = None
        self._selector: tuple[int, Selector] | None = None
        self._labeled: tuple[tuple[int, ...], int, Columns | None] = ((), 0, None)
        if self._config.selection.rule != "all":
            # Now, and not while a person waits for the first state to be picked.
            import_module("rondel_core.selection")

    def carry_out(self, order: Order) -> Outcome:
        if isinstance(order, CollectOrder):
            return self.collect(order)
        assert isinstance(order, PlayOrder)
        try:
            return Outcome(returns=tuple(self.play(order.contestant, order.seeds)))
        except _HurriedError:
            return Outcome()

    def collect(self, order: CollectOrder, after_block: Callable[[], None] = lambda: None) -> Outcome:
        """Carry out the order, or as much of it as the service wants."""
        self._episodes.follow(order)
        rng = seeds.generator(self._config.seed, "drive", order.attempt, order.number, order.worker)
        if self._config.is_live(order.round):
            for block in self._live(order, rng).blocks():
                self._client.submit_steps(self._run_id, block)
            return Outcome()
        collection = self._collection(order, rng)
        for block in collection.blocks():
            proceed = self._client.submit_steps(self._run_id, block)
            after_block()
            if not proceed:
                break
        return Outcome(order.labels - collection.lacking, collection.exhausted)

    def play(self, contestant: Contestant, episode_seeds: Sequence[int]) -> list[float]:
        """Whole episodes in environments of their own, if there can be any, so that those being collected carry on."""
        self._episodes.lent |= self._arena is self._episodes.fleet
        if contestant == "expert":
            assert self._expert
            act: Act = self._expert.driver(self._arena)
        elif contestant == "random":
            act = random_actor(self._problem.spaces, self._arena.size, episode_seeds[0])
        else:
            act = Pilot(self._policy_of(contestant), self._arena.size).act

        def act_unless_hurried(observations: Columns, steps: Array, slots: Array) -> Array:
            if self._hurried():
                raise _HurriedError
            return act(observations, steps, slots)

        return play(self._arena, act_unless_hurried, episode_seeds)

    def close(self) -> None:
        for part in (self._episodes.fleet, self._arena, self._copies, self._film, self._client, self._consulting):
            if part:
                part.close()

    def _collection(self, order: CollectOrder, rng: np.random.Generator) -> Collection:
        expert, foresight = None if self._film else self._expert, None
        if expert and self._problem.foresight:
            foresight = Foresight(self._episodes.fleet, self._copies, expert, self._config.policy.horizon - 1)
        exploration = self._config.exploration
        relative_noise = exploration.noise * (not order.beta) if order.round else exploration.demonstration_noise
        return Collection(
            order=order,
            config=self._config,
            episodes=self._episodes,
            rule=Mixing(self._problem.spaces, order.beta, self._config.noise, rng, relative_noise),
            spacing=1 if order.beta else exploration.steps_per_label,
            learner=self._learner(order),
            selector=self._selector_for(order, rng),
            expert=expert,
            foresight=foresight,
            film=self._film,
            labels_live=expert is not None and self._problem.labels_live,
            hurried=self._hurried,
        )

    def _live(self, order: CollectOrder, rng: np.random.Generator) -> LiveCollection:
        assert self._film
        return LiveCollection(
            order=order,
            config=self._config,
            episodes=self._episodes,
            film=self._film,
            first_station=order.worker * self._config.envs_per_worker,
            learner=self._learner(order),
            gate=self._selector_for(order, rng) if self._config.mode == "gate" else None,
            fps=self._problem.fps,
            exchange=partial(self._client.offer_frames, self._run_id),
            hurried=self._hurried,
        )

    def _selector_for(self, order: CollectOrder, rng: np.random.Generator) -> "Selector | None":
        """One for each round, which knows what the whole fleet has had labeled in the rounds before."""
        if self._config.selection.rule == "all" or order.beta == 1:
            return None
        if self._selector is None or self._selector[0] != order.round:
            from rondel_core.selection import Selector, remembered

            retractions, rounds_read, labeled = self._labeled
            if retractions != order.retractions:
                rounds_read, labeled = 0, None
            layout = Layout.of(self._problem.spaces, self._config.policy)
            for index in range(rounds_read, order.round):
                labeled = remembered(layout, labeled, self._client.read_labels(self._run_id, index, order.retractions))
            self._labeled = order.retractions, order.round, labeled
            policy = self._policy_of(order.policy_version).in_torch()
            self._selector = order.round, Selector(self._config.selection, policy, labeled, rng)
        return self._selector[1]

    def _learner(self, order: CollectOrder) -> Pilot | None:
        if order.policy_version == NO_POLICY:
            return None
        return Pilot(self._policy_of(order.policy_version), self._episodes.fleet.size)

    def _policy_of(self, version: int) -> Acting:
        if self._policy is None or self._policy[0] != version:
            data = self._client.get_checkpoint(self._run_id, version)
            self._policy = version, checkpoint.loads_to_act(data, trusted=self._config.policy.own_code)
        return self._policy[1]
