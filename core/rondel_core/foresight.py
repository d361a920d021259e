"""The expert's real plan from a state, found by letting it drive on in a restored copy of the simulator."""

from collections.abc import Callable
from contextlib import closing

import numpy as np

from rondel_core.columns import Array, Columns
from rondel_core.errors import InputError
from rondel_core.experts.base import Expert
from rondel_core.fleet import Fleet, private_randomness, random_actor
from rondel_core.spaces import shape_of

_PROOFS = 3
_PROOF_STEPS = 8
_TOLERANCE = 1e-6


class Foresight:
    """The copies take every step, so the environments that are being collected are never disturbed."""

    def __init__(self, fleet: Fleet, copies: Fleet, expert: Expert) -> None:
        self._fleet, self._copies, self._act = fleet, copies, expert.driver(copies)

    def plans(self, slots: Array, first: Array, length: int) -> Columns:
        """`plan`, up to `length` actions that follow the labels `first`, and `planned`, how many those are.

        The expert has just given `first`, and the slots have not taken their step. A plan ends with its episode.
        """
        plan = np.zeros((len(slots), length, *shape_of(self._fleet.spaces.action)), first.dtype)
        planned, rows, actions = np.zeros(len(slots), np.int32), np.arange(len(slots)), first
        with private_randomness():
            self._copies.mirror(self._fleet, slots)
            for ahead in range(length):
                _, terminated, truncated = self._copies.step(slots[rows], actions)
                if not len(rows := rows[~(terminated | truncated)]):
                    break
                plan[rows, ahead] = actions = self._act(*self._copies.observe(slots[rows]), slots[rows])
                planned[rows] += 1
        return {"plan": plan, "planned": planned}


def prove_restoring(make_fleet: Callable[[int], Fleet]) -> None:
    """Raise unless a restored copy does just what its original does, under random actions."""
    slot = np.arange(1)
    with closing(make_fleet(1)) as fleet, closing(make_fleet(1)) as copies:
        act = random_actor(fleet.spaces, 1, seed=0)
        for seed in range(_PROOFS):
            fleet.reset(0, seed)
            for step in range(2 * _PROOF_STEPS):
                action = act({}, slot, slot)
                with private_randomness():
                    # In the first half the copy is sent astray after each step, and in the second it runs on alone.
                    if step <= _PROOF_STEPS:
                        copies.mirror(fleet, slot)
                    copied = (*copies.step(slot, action), *copies.observe(slot)[0].values())
                    if step < _PROOF_STEPS and not (copied[1] or copied[2]):
                        copies.step(slot, act({}, slot, slot))
                real = (*fleet.step(slot, action), *fleet.observe(slot)[0].values())
                if not all(np.allclose(*pair, _TOLERANCE, _TOLERANCE) for pair in zip(real, copied, strict=True)):
                    raise InputError(f"A restored copy of the environment went another way at step {step}.")
                if real[1] or real[2]:
                    break
