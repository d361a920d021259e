"""A worker's collecting environments, whose episodes carry on from round to round."""

import math

import numpy as np

from rondel_core import seeds
from rondel_core.columns import Array, Columns, concatenate
from rondel_core.history import History
from rondel_core.orders import CollectOrder
from rondel_core.records import Labels, StepBlock
from rondel_core.samples import Layout
from rondel_workers.assignment import Assignment

_BLOCK_STEPS = 8192
_BLOCK_STEPS_PER_ENV = 512
_BLOCK_BYTES = 8 << 20


class Episodes:
    """Every step taken here is kept until `cut` hands it over in a block."""

    def __init__(self, assignment: Assignment) -> None:
        self._config = assignment.config
        size = min(self._config.envs_per_worker, assignment.most_envs or math.inf)
        self.fleet = assignment.problem.fleet(int(size), filmed=self._config.mode != "scripted")
        self.fleet.open(self.fleet.size)
        self.returns = np.zeros(self.fleet.size)
        """Of each slot's episode so far."""
        self.pending = 0
        """Steps since the last cut."""
        per_env = _BLOCK_STEPS_PER_ENV * self.fleet.size
        layout = Layout(self.fleet.spaces, horizon=self._config.policy.horizon)
        self.block_steps = layout.rows_within(_BLOCK_BYTES, min(_BLOCK_STEPS, per_env))
        """The most that a block should hold."""
        policy = self._config.policy
        self._history = History(self.fleet.spaces.only(policy.keys), policy.history, self.fleet.size)
        self._turns = np.arange(self.fleet.size)
        self._ids = np.zeros(self.fleet.size, np.int64)
        self._taken: list[Columns] = []
        self._finals: list[Columns] = []
        self._attempt: int | None = None
        self._sequence = 0
        self.lent = False
        """Set when the environments have been used for something else, which ends their episodes."""

    def follow(self, order: CollectOrder) -> None:
        """Start afresh if the attempt is new: steps of an earlier one may have been refused, leaving a gap."""
        self._stride = order.crew * self._config.envs_per_worker
        if order.attempt != self._attempt:
            self._attempt, self._sequence, self._taken, self._finals, self.pending = order.attempt, 0, [], [], 0
            first = seeds.episode_id(order.attempt, order.worker * self._config.envs_per_worker)
            self._begin_all(first + np.arange(self.fleet.size))
        elif self.lent:
            self._begin_all(self._ids + self._stride)
        self.lent = False

    def take_turns(self, most: int, among: int) -> Array:
        """The slots to step next, always out of the same `among`. Any that are left out go first the next time."""
        if self.fleet.together:
            return self.fleet.awake()
        slots = self._turns[:most]
        if most < among:
            self._turns = np.concatenate([np.roll(self._turns[:among], -most), self._turns[among:]])
        return slots

    def observe(self, slots: Array) -> tuple[Columns, Columns]:
        """The observations with `episode` and `step`, and the histories that the learner sees."""
        observations, steps = self.fleet.observe(slots)
        seen = observations | {"episode": self._ids[slots], "step": steps}
        return seen, self._history.windows(observations, steps, slots)

    def step(self, slots: Array, seen: Columns, proposal: Array, executed: Array, driver: Array) -> None:
        """`seen` is what `observe` gave for these slots. An episode that ends is followed by the next at once."""
        reward, terminated, truncated = self.fleet.step(slots, executed)
        outcome = {"reward": reward, "terminated": terminated, "truncated": truncated}
        self._taken.append(seen | outcome | {"proposal": proposal, "executed": executed, "driver": driver})
        self.pending += len(slots)
        self.returns[slots] += reward
        if len(ended := slots[terminated | truncated]):
            self._finals.append(self.fleet.last_seen(ended))
        for slot in ended.tolist():
            self._begin(slot, int(self._ids[slot]) + self._stride)

    def cut(
        self, order: CollectOrder, live: tuple[Labels, ...], ask: Array, clips: tuple[Columns, ...] = ()
    ) -> StepBlock:
        steps = concatenate(self._taken)
        steps["driver"] = steps["driver"].astype(np.uint8)
        finals = concatenate(self._finals) if self._finals else {}
        self._taken, self._finals, self.pending = [], [], 0
        self._sequence += 1
        key = (order.round, order.attempt, order.worker, self._sequence)
        return StepBlock(*key, order.policy_version, steps, live, ask, clips, finals)

    def _begin_all(self, episodes: Array) -> None:
        self.fleet.restart(seeds.seed_of_episode(self._config.seed, int(episodes[0])))
        for slot, episode in enumerate(episodes.tolist()):
            self._begin(slot, episode)

    def _begin(self, slot: int, episode: int) -> None:
        self._ids[slot], self.returns[slot] = episode, 0
        self.fleet.reset(slot, seeds.seed_of_episode(self._config.seed, episode))
