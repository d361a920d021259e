"""Every seed of a run, derived from its one seed.

Episode seeds fit in 31 bits, which any simulator accepts. The top two bits name the purpose, so an
evaluation never starts where a collected episode did.
"""

from enum import IntEnum
from functools import lru_cache

import numpy as np

_BITS = 29
_ATTEMPT_SHIFT = 40
_GOLDEN = 2_654_435_761


class Purpose(IntEnum):
    COLLECT = 0
    SELECT = 1
    """The episodes that every round is evaluated on, and the best round chosen by."""
    FINAL = 2
    """Fresh episodes for the final figure, which the choice of round cannot have favoured."""
    EVALUATE = 3
    """`rondel evaluate` and `rondel check`."""


def generator(seed: int, *path: int | str) -> np.random.Generator:
    """An independent stream for each path under a run's seed."""
    words = [int.from_bytes(part.encode()) if isinstance(part, str) else part for part in path]
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=words))


def episode_seeds(seed: int, purpose: Purpose, count: int, skip: int = 0) -> list[int]:
    return [_episode_seed(seed, purpose, 0, index) for index in range(skip, skip + count)]


def episode_id(attempt: int, number: int) -> int:
    """Unique within a run. A resumed run starts its episodes afresh, under its next attempt."""
    return attempt << _ATTEMPT_SHIFT | number


def seed_of_episode(seed: int, episode: int) -> int:
    """The reset seed of a collected episode."""
    return _episode_seed(seed, Purpose.COLLECT, *divmod(episode, 1 << _ATTEMPT_SHIFT))


def scattered(seed: int) -> int:
    """Another of the same purpose, far from its neighbours'. A vector environment counts up from its seed."""
    return seed >> _BITS << _BITS | seed * _GOLDEN % (1 << _BITS)


def _episode_seed(seed: int, purpose: Purpose, attempt: int, number: int) -> int:
    # Counting up from a random start, unlike hashing, cannot give two episodes one seed.
    return purpose << _BITS | (_start(seed, purpose, attempt) + number) % (1 << _BITS)


@lru_cache
def _start(seed: int, purpose: Purpose, attempt: int) -> int:
    return int(generator(seed, "episodes", purpose, attempt).integers(1 << _BITS))
