"""The one inference boundary: NumPy in, actions inside the action space out."""

import numpy as np

from rondel_core.columns import Array, Columns, take
from rondel_core.errors import UserCodeError
from rondel_core.history import History
from rondel_core.policies.acting import Acting
from rondel_core.spaces import shape_of

_NEVER = -(1 << 40)


class Pilot:
    """Drives the environments in numbered slots with one policy, and keeps each one's history and chunk."""

    def __init__(self, policy: Acting, slots: int) -> None:
        self.policy, config = policy, policy.config
        self._history = History(policy.spaces, config.history, slots)
        self._stride = min(config.stride, policy.reach)
        self._span = policy.reach if config.blend else self._stride
        self._planned_at = np.full(slots, _NEVER)
        # From the step of the last plan on: the sum of the actions planned for each step, and how many those are.
        self._sums = np.zeros((slots, self._span, *shape_of(policy.spaces.action)))
        self._counts = np.zeros((slots, self._span, *(1 for _ in shape_of(policy.spaces.action))))

    def act(self, observations: Columns, steps: Array, slots: Array, deterministic: bool = True) -> Array:
        """One action per row. `steps` is each row's index in its episode, and 0 clears the slot."""
        return self.follow(self._history.windows(observations, steps, slots), steps, slots, deterministic)

    def follow(self, windows: Columns, steps: Array, slots: Array, deterministic: bool = True) -> Array:
        """The same, for a caller whose history outlasts this policy."""
        if self._span == 1:
            return self.policy.spaces.confine(self._plan(windows, steps, deterministic)[:, 0])
        ages = steps - self._planned_at[slots]
        ages[ages <= 0] = self._span
        if (due := ages >= self._stride).any():
            self._add(slots[due], ages[due], self._plan(take(windows, due), steps[due], deterministic))
            self._planned_at[slots[due]], ages[due] = steps[due], 0
        return self.policy.spaces.confine(self._sums[slots, ages] / self._counts[slots, ages])

    def interrupt(self, slots: Array) -> None:
        """Someone else takes this step, so what was planned from it no longer holds."""
        self._planned_at[slots] = _NEVER

    def _plan(self, windows: Columns, steps: Array, deterministic: bool) -> Array:
        plans = self.policy.chunks(windows, deterministic)[:, : self._span]
        if not (finite := np.isfinite(plans)).all():
            step = steps[np.argwhere(~finite)[0, 0]]
            raise UserCodeError(f"At step {step}, the policy {self.policy.config.kind} gave NaN or infinity.")
        return plans

    def _add(self, slots: Array, ages: Array, plans: Array) -> None:
        ahead = ages[:, None] + np.arange(self._span)
        gone = ahead >= self._span
        for table, new in ((self._sums, plans), (self._counts, 1)):
            left = table[slots[:, None], ahead % self._span]
            left[gone] = 0
            table[slots] = left + new
