"""Many copies of an environment, stepped together so that one inference serves them all."""

import copy
import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector.utils import batch_space

from rondel_core.columns import Array, Columns, take
from rondel_core.environments import Env, EnvSource
from rondel_core.errors import UserCodeError, blaming, describe
from rondel_core.restoring import copy_state, counterparts
from rondel_core.seeds import scattered
from rondel_core.spaces import Spaces
from rondel_core.watchdog import watched

Act: TypeAlias = Callable[[Columns, Array, Array], Array]
"""From observations, each one's index in its episode, and their slots, to actions."""


@dataclass(slots=True)
class Seat:
    """What an expert has beside an environment, besides the observation."""

    env: Env
    seed: int | None = None
    info: Any = None
    mind: Any = None
    """The expert's memory of the episode."""


class Fleet:
    """Environments in numbered slots, each reset by its owner with a seed of its own.

    Gymnasium's vector environments seed only the first episode and step every slot. Here each
    episode can be replayed from its seed, and a round can end on an exact number of steps.
    """

    together = False
    """Whether every slot that is `awake` must be stepped each time."""

    def __init__(self, source: EnvSource, spaces: Spaces, size: int) -> None:
        self._source = source
        self.spaces = spaces
        self.seats: list[Seat] = []
        self._observations = spaces.empty_observations(size)
        self._parts = [(name, c, spaces.routes[name], c.shape[1:]) for name, c in self._observations.items()]
        self._steps = np.zeros(size, np.int64)
        self.size = size

    def open(self, count: int) -> None:
        """Make the first `count` environments, unless they exist."""
        while len(self.seats) < count:
            with watched:
                self.seats.append(Seat(self._source.make()))

    def restart(self, seed: int) -> None:
        """Comes before all slots are reset, for a fleet that is seeded as a whole."""

    def awake(self) -> Array:
        return np.arange(self.size)

    def overdue(self, slots: Array) -> Array:
        """Which have passed a time limit that they do not keep themselves."""
        return np.zeros(len(slots), np.bool_)

    def reset(self, slot: int, seed: int) -> None:
        self.open(slot + 1)
        # Many environments draw from the global generators instead of their own.
        random.seed(seed)
        np.random.seed(seed)
        seat, self._steps[slot] = self.seats[slot], 0
        with watched, blaming(f"Resetting the environment {self._source.name}"):
            result = seat.env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise UserCodeError(f"reset() of the environment {self._source.name} must return (observation, info).")
        with blaming(f"Reading an observation of the environment {self._source.name}"):
            self._keep(slot, result[0])
        seat.seed, seat.info, seat.mind = seed, result[1], None

    def mirror(self, other: "Fleet", slots: Array) -> None:
        """Put the slots in the state that they have in `other`, the expert's memory included."""
        for slot in slots.tolist():
            theirs = other.seats[slot]
            assert theirs.seed is not None
            # The same seed gives whatever stays fixed through an episode, such as a track or a mass.
            if slot >= len(self.seats) or self.seats[slot].seed != theirs.seed:
                with private_randomness():
                    self.reset(slot, theirs.seed)
            ours = self.seats[slot]
            with blaming(f"Restoring the environment {self._source.name}"):
                copy_state(theirs.env, ours.env)
            with blaming("Copying the expert's memory"):
                swapped = {} if theirs.mind is None else counterparts(theirs.env, ours.env)
                ours.info, ours.mind = theirs.info, copy.deepcopy(theirs.mind, swapped)
        self._steps[slots] = other._steps[slots]
        for name, column in self._observations.items():
            column[slots] = other._observations[name][slots]

    def observe(self, slots: Array) -> tuple[Columns, Array]:
        """Copies of the slots' observations, and each one's index in its episode."""
        observations = take(self._observations, slots)
        if fault := self.spaces.first_fault(observations):
            raise self._fault(slots[fault[0]], f"gave {fault[1]}")
        return observations, self._steps[slots]

    def last_seen(self, slots: Array) -> Columns:
        """What slots whose episodes have ended show. No policy acts on it, so it need not be valid."""
        return take(self._observations, slots)

    def step(self, slots: Array, actions: Array) -> tuple[Array, Array, Array]:
        """Rewards, terminated and truncated. A slot whose episode ended must be reset before its next step."""
        # A copy, because environments may change the action in place.
        given = actions.tolist() if isinstance(self.spaces.action, Discrete) else actions.copy()
        outcomes: list[float] = []
        seats, slot = self.seats, 0
        # This loop is all that Rondel adds to each step, so a plain array of the right shape takes a short cut.
        _, column, route, shape = self._parts[0]
        try:
            with watched:
                for slot, action in zip(slots.tolist(), given, strict=True):
                    seat = seats[slot]
                    observation, reward, terminated, truncated, seat.info = seat.env.step(action)
                    outcomes += reward if isinstance(reward, float) else _number(reward), not terminated, not truncated
                    if not route and type(observation) is np.ndarray and observation.shape == shape:
                        column[slot] = observation
                    else:
                        self._keep(slot, observation)
        except UserCodeError:
            raise
        except (Exception, SystemExit) as error:
            raise self._fault(slot, f"failed with {describe(error)}") from error
        table = np.array(outcomes).reshape(-1, 3)
        self._require_finite(slots, table[:, 0])
        self._steps[slots] += 1
        return table[:, 0], table[:, 1] == 0, table[:, 2] == 0

    def render(self, slot: int) -> Any:
        with watched, blaming(f"Rendering the environment {self._source.name}"):
            return self.seats[slot].env.render()

    def close(self) -> None:
        while self.seats:
            self.seats.pop().env.close()

    def _keep(self, slot: int, observation: Any) -> None:
        """Copy the observation at once, because environments may share or reuse the array."""
        for name, column, route, shape in self._parts:
            value = observation
            for key in route:
                value = value[key]
            # Assigning would silently spread a single number over the whole row.
            if getattr(value, "shape", None) != shape and np.size(value) != math.prod(shape):
                raise self._fault(slot, f"gave {name} of shape {np.shape(value)} where its space has {shape},")
            column[slot] = value

    def _require_finite(self, slots: Array, rewards: Array) -> None:
        if not (finite := np.isfinite(rewards)).all():
            raise self._fault(slots[finite.argmin()], "gave a reward that is NaN or infinite")

    def _fault(self, slot: int, what: str) -> UserCodeError:
        return UserCodeError(f"The environment {self._source.name} {what} at step {self._steps[slot]}.")


def _number(reward: Any) -> float:
    """Some environments pay an array of one value."""
    return float(np.asarray(reward).item())


def play(fleet: Fleet, act: Act, seeds: Sequence[int]) -> list[float]:
    """The return of one whole episode per seed, in the seeds' order, whatever the fleet's size."""
    if fleet.together and len(seeds) > fleet.size:
        waves = (seeds[start : start + fleet.size] for start in range(0, len(seeds), fleet.size))
        return [value for wave in waves for value in play(fleet, act, wave)]
    fleet.restart(scattered(seeds[0]))
    returns = np.zeros(len(seeds))
    slots = np.arange(min(fleet.size, len(seeds)))
    episode_in = slots.copy()
    started = len(slots)
    for slot in slots.tolist():
        fleet.reset(slot, seeds[slot])
    while len(slots):
        rewards, terminated, truncated = fleet.step(slots, act(*fleet.observe(slots), slots))
        returns[episode_in[slots]] += rewards
        for slot in slots[terminated | truncated | fleet.overdue(slots)].tolist():
            if started < len(seeds):
                fleet.reset(slot, seeds[started])
                episode_in[slot] = started
                started += 1
            else:
                slots = slots[slots != slot]
    return [float(value) for value in returns]


def random_actor(spaces: Spaces, size: int, seed: int) -> Act:
    """Random actions for a fleet of up to `size`."""
    batch = batch_space(spaces.action, size)
    batch.seed(seed)
    return lambda _, steps, slots: np.asarray(batch.sample()[: len(slots)], spaces.action.dtype)


@contextmanager
def private_randomness() -> Iterator[None]:
    """Give the caller's global generators back as they were, since every reset seeds them."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
