"""The user's own `gymnasium.vector.VectorEnv` as a fleet, so that a batched simulator makes one call for each step."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from rondel_core.columns import Array, Columns, take
from rondel_core.environments import FALLBACK_EPISODE_STEPS, EnvSource
from rondel_core.errors import blaming
from rondel_core.fleet import Fleet
from rondel_core.spaces import Spaces, empty
from rondel_core.watchdog import watched


class VectorFleet(Fleet):
    """It can only be seeded and stepped as a whole, and begins new episodes by itself."""

    together = True

    def __init__(self, source: EnvSource, spaces: Spaces, size: int) -> None:
        super().__init__(source, spaces, size)
        self._env: Any = None
        self._finals = spaces.empty_observations(size)
        self._resting = np.zeros(size, np.bool_)
        """Slots whose next step only resets them."""

    def open(self, count: int) -> None:
        if self._env is None:
            with watched:
                self._env = self._source.make_vector()
            self._mode = AutoresetMode(self._env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
            self.restart(0)

    def restart(self, seed: int) -> None:
        self.open(self.size)
        with watched, blaming(f"Resetting the environment {self._source.name}"):
            self._keep_all(self._env.reset(seed=seed)[0])
        self._resting[:] = False

    def reset(self, slot: int, seed: int) -> None:
        self.open(self.size)
        self._steps[slot] = 0

    def awake(self) -> Array:
        if self._resting.all():
            self.step(np.zeros(0, np.int64), empty(self.spaces.action, 0))
        return np.flatnonzero(~self._resting)

    def overdue(self, slots: Array) -> Array:
        return self._steps[slots] >= FALLBACK_EPISODE_STEPS

    def last_seen(self, slots: Array) -> Columns:
        return take(self._finals, slots)

    def step(self, slots: Array, actions: Array) -> tuple[Array, Array, Array]:
        """The other slots are stepped too, so they must be resting or of no more interest."""
        every = self.spaces.confine(empty(self.spaces.action, self.size) + getattr(self.spaces.action, "start", 0))
        every[slots] = actions
        with watched, blaming(f"Stepping the environment {self._source.name}"):
            observations, *outcome, infos = self._env.step(every)
            reward, terminated, truncated = (np.asarray(values).reshape(self.size) for values in outcome)
            self._keep_all(observations)
            self._follow_endings(np.logical_or(terminated, truncated), infos)
        self._require_finite(slots, reward[slots])
        self._steps[slots] += 1
        return reward[slots].astype(np.float64), terminated[slots] != 0, truncated[slots] != 0

    def render(self, slot: int) -> None:
        """It draws all of its environments at once, if any."""

    def close(self) -> None:
        if self._env is not None:
            self._env.close()
            self._env = None

    def _follow_endings(self, ended: Array, infos: dict[str, Any]) -> None:
        self._resting = ended & (self._mode == AutoresetMode.NEXT_STEP)
        if not ended.any():
            return
        for name, column in self._finals.items():
            if self._mode == AutoresetMode.SAME_STEP:
                column[ended] = [self.spaces.split(infos["final_obs"][slot])[name] for slot in np.flatnonzero(ended)]
            else:
                column[ended] = self._observations[name][ended]
        if self._mode == AutoresetMode.DISABLED:
            self._keep_all(self._env.reset(options={"reset_mask": ended})[0])

    def _keep_all(self, observations: Any) -> None:
        for name, values in self.spaces.split(observations).items():
            self._observations[name][:] = np.asarray(values).reshape(self._observations[name].shape)
