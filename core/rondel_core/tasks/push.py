"""Push two blocks into their targets, in either order."""

import cmath
import random
from typing import TYPE_CHECKING

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from rondel_core.tasks.base import AGENT, PALE, SOLID, SmallTask, confined, point, vector

if TYPE_CHECKING:
    from rondel_core.tasks.drawing import Pen

STRIDE = 0.06
PUSHER_RADIUS, BLOCK_RADIUS = 0.05, 0.1
TOLERANCE = 0.1

_CONTACT = PUSHER_RADIUS + BLOCK_RADIUS
_SPREAD = 0.15

# The expert's.
_DONE = TOLERANCE / 2
_ENGAGED = 0.32  # Nearer than this to a block, it goes on with that one.
_BERTH = 0.06  # Kept from a block while going round it.
_ALIGNED = 0.8  # Radians off straight behind a block, from which it closes in.


class Push(SmallTask):
    """A round pusher and two round blocks, which move only while they are pushed.

    Observation: the pusher's position, both blocks' and both targets'. Action: the pusher's velocity.
    Reward: 1, which ends the episode, once each block's centre is within 0.1 of its own target's.
    """

    changing = ("steps", "pusher", "blocks")
    length = 120

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        self.observation_space = Box(-1.0, 1.0, (10,))
        self.action_space = Box(-1.0, 1.0, (2,))

    def _begin(self) -> None:
        self.pusher = self._near(0.8j, _SPREAD)
        self.blocks = [self._near(side * 0.4 + 0.15j, _SPREAD) for side in (-1, 1)]
        self.targets = [self._near(side * 0.45 - 0.55j, _SPREAD) for side in (-1, 1)]

    def _advance(self, action: NDArray[np.float32]) -> tuple[float, bool]:
        self.pusher = confined(self.pusher + STRIDE * confined(point(action)))
        blocks = self.blocks
        for one, other in ((0, 1), (1, 0)):
            if abs(blocks[one] - self.pusher) < _CONTACT:
                blocks[one] = _kept_off(blocks[one], self.pusher, _CONTACT)
                blocks[other] = _kept_off(blocks[other], blocks[one], 2 * BLOCK_RADIUS)
        done = all(abs(block - target) < TOLERANCE for block, target in zip(blocks, self.targets, strict=True))
        return float(done), done

    def _observe(self) -> NDArray[np.float32]:
        return vector(self.pusher, *self.blocks, *self.targets)

    def _draw(self, pen: "Pen") -> None:
        for target, colour in zip(self.targets, PALE, strict=True):
            pen.disc(target, BLOCK_RADIUS + TOLERANCE, colour)
        for block, colour in zip(self.blocks, SOLID, strict=True):
            pen.disc(block, BLOCK_RADIUS, colour)
        pen.disc(self.pusher, PUSHER_RADIUS, AGENT)


def _kept_off(block: complex, other: complex, distance: float) -> complex:
    gap, direction = cmath.polar(block - other)
    return confined(other + cmath.rect(max(gap, distance), direction), 1 - BLOCK_RADIUS)


class Expert:
    """Tosses a coin for the first block, unless it finds itself at work on one already."""

    def __init__(self, seed: int) -> None:
        self._chosen = random.Random(seed).randrange(2)

    def __call__(self, observation: NDArray[np.float32]) -> NDArray[np.float32]:
        pusher, *places = map(point, observation.reshape(-1, 2))
        blocks, targets = places[:2], places[2:]
        left = [one for one in range(2) if abs(targets[one] - blocks[one]) > _DONE] or [self._chosen]
        nearest = min(left, key=lambda one: abs(blocks[one] - pusher))
        if self._chosen not in left or abs(blocks[nearest] - pusher) < _ENGAGED:
            self._chosen = nearest
        move = (_aim(pusher, blocks[self._chosen], targets[self._chosen]) - pusher) / STRIDE
        return vector(move / max(abs(move), 1))


def _aim(pusher: complex, block: complex, target: complex) -> complex:
    """Round the block until behind it, and from there into it."""
    distance, behind = cmath.polar(block - target)
    angle = cmath.phase((pusher - block) * cmath.rect(1, -behind))
    off = min(abs(angle) / _ALIGNED, 1)
    radius = _CONTACT + off * _BERTH - (1 - off) * min(distance, STRIDE)
    return block + cmath.rect(radius, behind + angle - min(max(angle, -_ALIGNED), _ALIGNED))
