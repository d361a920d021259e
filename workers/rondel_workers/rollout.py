"""The rollout worker: it steps environments, for collection and for evaluation."""

from collections.abc import Iterator, Sequence

import numpy as np

from rondel_core import seeds
from rondel_core.columns import Array, Columns, take
from rondel_core.driving import Mixing
from rondel_core.fleet import Act, play, random_actor
from rondel_core.policies import checkpoint
from rondel_core.policies.player import Player
from rondel_core.records import NO_POLICY, CollectOrder, Contestant, Driver, Labels, StepBlock, empty_steps
from rondel_core.spaces import empty
from rondel_proto.client import Client
from rondel_workers.assignment import SCRIPTED_LABELER, Assignment

# A block is cut by count and never by the clock, so that a seed repeats.
_BLOCK_STEPS = 4096
_BLOCK_STEPS_PER_ENV = 256
_BLOCK_BYTES = 8 << 20


class RolloutWorker:
    """Its episodes carry on from round to round, until the attempt changes."""

    def __init__(self, assignment: Assignment, index: int) -> None:
        self._run_id, self._config, self._index = assignment.run_id, assignment.config, index
        self._spaces = assignment.problem.spaces
        self._client = Client(assignment.endpoint)
        self._expert = assignment.problem.load_expert()
        self._fleet = assignment.problem.fleet(self._config.envs_per_worker)
        self._fleet.open(self._fleet.size)
        self._arena = assignment.problem.fleet(self._config.evaluation.envs)
        self._player: tuple[int, Player] | None = None
        self._attempt: int | None = None
        self._sequence = 0
        self._episodes = np.zeros(self._fleet.size, np.int64)
        self._turns = np.arange(self._fleet.size)

    def collect(self, order: CollectOrder) -> None:
        for block in self.blocks(order):
            self.send(block)

    def send(self, block: StepBlock) -> None:
        self._client.submit_steps(self._run_id, block)

    def blocks(self, order: CollectOrder) -> Iterator[StepBlock]:
        """Exactly `order.labels` steps, each with a live label or a query."""
        if order.attempt != self._attempt:
            self._start_afresh(order.attempt)
        rng = seeds.generator(self._config.seed, "drive", order.attempt, order.round, self._index)
        rule = Mixing(self._spaces, order.beta, self._config.noise, rng)
        learner = None if order.policy_version == NO_POLICY else self._learner(order.policy_version)
        step_bytes = sum(column.nbytes for column in empty_steps(self._spaces, 1).values())
        most = max(min(_BLOCK_STEPS, _BLOCK_STEPS_PER_ENV * self._fleet.size, _BLOCK_BYTES // step_bytes), 1)
        for start in range(0, order.labels, most):
            steps, labels = self._roll(min(most, order.labels - start), rule, learner)
            live = np.flatnonzero(steps["driver"] == Driver.EXPERT)
            self._sequence += 1
            yield StepBlock(
                round=order.round,
                attempt=order.attempt,
                worker=self._index,
                sequence=self._sequence,
                policy_version=order.policy_version,
                steps=steps,
                live=Labels(SCRIPTED_LABELER, live, labels[live]),
                ask=np.flatnonzero(steps["driver"] == Driver.LEARNER),
            )

    def play(self, contestant: Contestant, episode_seeds: Sequence[int]) -> list[float]:
        """Whole episodes in environments of their own, so that those being collected carry on."""
        if contestant == "expert":
            act: Act = self._expert.act
        elif contestant == "random":
            act = random_actor(self._spaces, self._arena.size, episode_seeds[0])
        else:
            act = self._learner(contestant)
        return play(self._arena, act, episode_seeds)

    def close(self) -> None:
        self._fleet.close()
        self._arena.close()
        self._client.close()

    def _roll(self, count: int, rule: Mixing, learner: Act | None) -> tuple[Columns, Array]:
        """`count` steps, and the expert's clean action in the rows that it drove."""
        steps, labels = empty_steps(self._spaces, count), empty(self._spaces.action, count)
        steps["driver"][:] = np.where(rule.expert_drives(count), Driver.EXPERT, Driver.LEARNER)
        size = self._fleet.size
        for start in range(0, count, size):
            rows = slice(start, min(start + size, count))
            slots = self._turns[: rows.stop - start]
            observations, index = self._fleet.observe(slots)
            for name, column in observations.items():
                steps[name][rows] = column
            steps["episode"][rows], steps["step"][rows] = self._episodes[slots], index

            chosen = steps["executed"][rows]
            if learner:
                chosen[:] = steps["proposal"][rows] = learner(observations, index)
            if rule.beta and len(driven := np.flatnonzero(steps["driver"][rows])):
                chosen[driven] = labels[rows][driven] = self._expert.act(take(observations, driven), index[driven])
            chosen[:] = rule.perturb(chosen)

            rewards, terminated, truncated = self._fleet.step(slots, chosen)
            steps["reward"][rows], steps["terminated"][rows], steps["truncated"][rows] = (
                rewards,
                terminated,
                truncated,
            )
            for slot in slots[terminated | truncated].tolist():
                self._begin_episode(slot, int(self._episodes[slot]) + size * self._config.rollout_workers)
        # Environments that a short last step left out go first next time.
        self._turns = np.roll(self._turns, -(count % size))
        return steps, labels

    def _start_afresh(self, attempt: int) -> None:
        """Steps of an earlier attempt may have been refused, so its episodes cannot go on without a gap."""
        self._attempt, self._sequence = attempt, 0
        for slot in range(self._fleet.size):
            self._begin_episode(slot, seeds.episode_id(attempt, self._index * self._fleet.size + slot))

    def _begin_episode(self, slot: int, episode: int) -> None:
        self._episodes[slot] = episode
        self._fleet.reset(slot, seeds.seed_of_episode(self._config.seed, episode))

    def _learner(self, version: int) -> Act:
        if self._player is None or self._player[0] != version:
            self._player = (
                version,
                Player(checkpoint.loads(self._client.get_checkpoint(self._run_id, version))),
            )
        return self._player[1].act
