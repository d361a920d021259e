"""The expert's real plan from a state, found by letting it drive on in a restored copy of the simulator."""

from collections.abc import Callable
from contextlib import closing

import numpy as np

from rondel_core.columns import Array, Columns
from rondel_core.errors import InputError
from rondel_core.experts.base import Expert
from rondel_core.fleet import Fleet, private_randomness, random_actor

_PROOFS = 3
_PROOF_STEPS = 8
_TOLERANCE = 1e-6


class Foresight:
    """The copies take every step, so the environments that are being collected are never disturbed."""

    def __init__(self, fleet: Fleet, copies: Fleet, expert: Expert, longest: int) -> None:
        self._fleet, self._copies, self._act, self._longest = fleet, copies, expert.driver(copies), longest

    def plans(self, slots: Array, first: Array, lengths: Array) -> Columns:
        """`plan`, the actions that follow the labels `first`, and `planned`, how many those are.

        The expert has just given `first`, and the slots have not taken their step. A plan ends with its
        episode, or at its entry in `lengths`.
        """
        plan = np.zeros((len(slots), self._longest, *first.shape[1:]), first.dtype)
        planned, rows = np.zeros(len(slots), np.int32), np.flatnonzero(lengths)
        if not len(rows):
            return {"plan": plan, "planned": planned}
        with private_randomness():
            self._copies.mirror(self._fleet, slots[rows])
            while len(rows):
                last = plan[rows, planned[rows] - 1] if planned.any() else first[rows]
                _, terminated, truncated = self._copies.step(slots[rows], last)
                if len(rows := rows[~(terminated | truncated)]):
                    plan[rows, planned[rows]] = self._act(*self._copies.observe(slots[rows]), slots[rows])
                    planned[rows] += 1
                rows = rows[planned[rows] < lengths[rows]]
        return {"plan": plan, "planned": planned}


def prove_memory(make_fleet: Callable[[int], Fleet], expert: Expert) -> None:
    """Raise unless a copy of the expert plans what the original then does. It may hold a way to the wrong simulator."""
    slot, lengths = np.arange(1), np.array([_PROOF_STEPS])
    with closing(make_fleet(1)) as fleet, closing(make_fleet(1)) as copies:
        foresight, act = Foresight(fleet, copies, expert, _PROOF_STEPS), expert.driver(fleet)
        fleet.reset(0, seed=0)
        action = act(*fleet.observe(slot), slot)
        first, second = (foresight.plans(slot, action, lengths) for _ in range(2))
        if not np.array_equal(first["plan"], second["plan"]):
            # It draws from a generator that is not its own, so no plan need come true.
            return
        for step, foreseen in enumerate(first["plan"][0, : first["planned"][0]], 1):
            fleet.step(slot, action)
            if not np.allclose(action := act(*fleet.observe(slot), slot), foreseen, _TOLERANCE, _TOLERANCE):
                raise InputError(f"A copy of the expert acts otherwise at step {step}. Let it keep only `env` itself.")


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
