"""The car's dynamics, in scalar arithmetic because NumPy's overhead would dominate a step."""

import cmath
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

_Speed = TypeVar("_Speed", float, NDArray[np.float64])

STEPS_PER_SECOND = 20
TOP_SPEED = 32.0
ACCELERATION = 9.0  # At a standstill. Drag takes all of it at TOP_SPEED.
BRAKING = 14.0
GRIP = 16.0  # The most sideways acceleration that the tyres give.
MIN_TURN_RADIUS = 6.0

_DT = 1 / STEPS_PER_SECOND
_WHEEL_RESPONSE = 0.4  # Share of the way to the commanded angle in a step. It smooths key presses.
_YAW_RESPONSE = 0.6  # Likewise for the yaw rate, to what the wheels ask for.
_SLIP_DAMPING = 7.0  # Sideways acceleration per unit of sideways speed, until GRIP runs out.


def full_lock_radius(speed: _Speed) -> _Speed:
    """The radius of the turn at full steering, for one speed or an array of them.

    The lock narrows with speed to what the tyres can hold, as in racing games, so a held key never spins
    the car. It runs wide instead.
    """
    radius: _Speed = (MIN_TURN_RADIUS**2 + (speed * speed / GRIP) ** 2) ** 0.5
    return radius


@dataclass(slots=True)
class Car:
    """A car that turns no faster than its grip allows and drifts a little when it does."""

    position: complex
    heading: complex  # A unit vector.
    velocity: complex = 0j  # In the car's frame: forwards is real, to the right is imaginary.
    yaw_rate: float = 0.0
    wheel: float = 0.0  # From -1 (full left) to 1 (full right).
    pedal: float = 0.0  # From -1 (full brake) to 1 (full throttle).

    def advance(self, steering: float, pedal: float) -> None:
        """Move on by one step. Both inputs are in [-1, 1]. There is no reverse gear."""
        self.pedal = pedal
        self.wheel += _WHEEL_RESPONSE * (steering - self.wheel)
        forwards, sideways = self.velocity.real, self.velocity.imag

        wanted_yaw_rate = self.wheel * forwards / full_lock_radius(forwards)
        self.yaw_rate += _YAW_RESPONSE * (wanted_yaw_rate - self.yaw_rate)

        push = pedal * (ACCELERATION if pedal > 0 else BRAKING)
        drag = ACCELERATION * (forwards / TOP_SPEED) ** 2
        forwards = max(forwards + (push - drag) * _DT, 0.0)
        sideways -= min(max(_SLIP_DAMPING * sideways, -GRIP), GRIP) * _DT

        velocity = complex(forwards, sideways)
        turn = cmath.rect(1.0, self.yaw_rate * _DT)
        self.position += velocity * self.heading * _DT
        self.heading *= turn
        self.velocity = velocity / turn
