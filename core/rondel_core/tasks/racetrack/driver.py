"""The racetrack's scripted expert: it works out the road from the rays and follows the middle of it."""

import numpy as np
from numpy.typing import NDArray

from rondel_core.experts import batched
from rondel_core.tasks.racetrack import sensors
from rondel_core.tasks.racetrack.car import TOP_SPEED, full_lock_radius
from rondel_core.tasks.racetrack.track import HALF_WIDTH

Values = NDArray[np.float64]

# Sideways acceleration per metre off the line, and per metre a second of drift from it. They are low
# enough to stay stable behind a person's reaction time.
_OFFSET_GAIN = 1.0
_DRIFT_GAIN = 1.5
_FIT_REACH = 18.0  # Hits further away than this count for little.
_FIT_RIDGE = np.diag([1e-3, 1e-2, 1.0])  # Keeps the fit defined when the car faces a wall.

_CRAWL_SPEED = 6.0
_CORNER_SPEED = 12.0
_CORNERING = 14.0  # Accelerations that it plans for, inside the car's limits.
_BRAKING = 13.0
_BRAKING_MARGIN = 8.0
_PEDAL_GAIN = 0.4

_RAY_NUMBERS = np.arange(len(sensors.RAY_ANGLES))
_AHEAD = np.abs(sensors.RAY_ANGLES) < np.radians(6)


@batched
def expert(observations: NDArray[np.float32]) -> NDArray[np.float32]:
    """Steering and pedal, `[batch, 2]`, for `[batch, 19]` observations."""
    values = observations.astype(np.float64)
    rays = values[:, sensors.RAYS] * sensors.RAY_RANGE
    speed = values[:, sensors.SPEED] * TOP_SPEED
    slip = values[:, sensors.SLIP] * sensors.SLIP_SCALE

    offset, slope, bend = _fit_centre_line(rays)
    pace = np.maximum(speed, _CRAWL_SPEED)
    curvature = bend + (_OFFSET_GAIN * offset + _DRIFT_GAIN * (slope * pace - slip)) / pace**2
    steering = curvature * full_lock_radius(speed)

    room = np.maximum(rays[:, _AHEAD].mean(axis=1) - _BRAKING_MARGIN, 0.0)
    can_brake_from = np.sqrt(_CORNER_SPEED**2 + 2 * _BRAKING * room)
    can_turn_at = np.sqrt(_CORNERING / np.maximum(np.abs(curvature), _CORNERING / TOP_SPEED**2))
    target = np.maximum(np.minimum(can_brake_from, can_turn_at), _CRAWL_SPEED)
    against_drag = (speed / TOP_SPEED) ** 2
    pedal = against_drag + _PEDAL_GAIN * (target - speed)
    return np.stack([steering, pedal], axis=1).clip(-1.0, 1.0).astype(np.float32)


def _fit_centre_line(rays: Values) -> Values:
    """Fit an arc midway between the nearby hits of `[batch, rays]` distances, by least squares.

    Returns:
        `[3, batch]`: the arc's offset, slope and curvature at the car, all positive to the right.
    """
    # The longest ray looks down the road, so it parts the hits on the left edge from those on the right.
    side = np.sign(_RAY_NUMBERS - rays.argmax(axis=1)[:, None])
    weights = np.abs(side) * np.exp(-((rays / _FIT_REACH) ** 2))

    # On edges concentric with the arc, y - side * HALF_WIDTH is linear in these terms.
    hits = rays * sensors.RAY_DIRECTIONS
    terms = np.stack([np.ones_like(rays), hits.real, (rays**2 - HALF_WIDTH**2) / 2], axis=2)
    weighted = terms.transpose(0, 2, 1) * weights[:, None, :]
    targets = (hits.imag - side * HALF_WIDTH)[:, :, None]
    fit: Values = np.linalg.solve(weighted @ terms + _FIT_RIDGE, weighted @ targets)
    return fit[:, :, 0].T
