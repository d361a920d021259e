"""Pictures of steps that were not filmed, by playing their episode again from its seed."""

import numpy as np

from rondel_core.columns import Array, Columns
from rondel_core.frames import jpeg
from rondel_core.problem import Problem

_SLOT = np.arange(1)


class Replay:
    """One environment of its own. Going forward in an episode costs only the steps in between."""

    def __init__(self, problem: Problem) -> None:
        self._fleet = problem.fleet(1, filmed=True) if problem.camera else None
        self._seed: int | None = None
        self._step = 0

    def picture(self, seed: int, executed: Array, observation: Columns) -> bytes:
        """The state after the actions `executed`, as a JPEG.

        `observation` is the one row that was seen there. If the replay does not give it, as in an
        environment that its seed does not determine, there is no picture rather than a wrong one.
        """
        if self._fleet is None:
            return b""
        if seed != self._seed or len(executed) < self._step:
            self._fleet.reset(0, seed)
            self._seed, self._step = seed, 0
        while self._step < len(executed):
            _, terminated, truncated = self._fleet.step(_SLOT, executed[self._step, None])
            self._step += 1
            if terminated[0] or truncated[0]:
                self._seed = None
                return b""
        seen, _ = self._fleet.observe(_SLOT)
        same = all(np.allclose(column, observation[name], atol=1e-6) for name, column in seen.items())
        return jpeg(self._fleet.render(0)) if same else b""

    def close(self) -> None:
        if self._fleet:
            self._fleet.close()
