"""What the car senses, and the layout of an observation."""

import numpy as np
from numpy.typing import NDArray

from rondel_core.tasks.racetrack.car import TOP_SPEED, Car
from rondel_core.tasks.racetrack.track import HALF_WIDTH, Track

RAY_ANGLES = np.radians([-90, -65, -45, -32, -21, -12, -5, 0, 5, 12, 21, 32, 45, 65, 90])
RAY_DIRECTIONS = np.exp(1j * RAY_ANGLES)
RAY_RANGE = 60.0
SLIP_SCALE = 4.0
YAW_RATE_SCALE = 2.0

# Columns of an observation. Each is divided by the constant beside it, to lie in [-1, 1].
RAYS = slice(0, len(RAY_ANGLES))  # RAY_RANGE. The distance to the track's edge, from left to right.
SPEED = RAYS.stop  # TOP_SPEED
SLIP = SPEED + 1  # SLIP_SCALE. Sideways speed.
YAW_RATE = SLIP + 1  # YAW_RATE_SCALE
WHEEL = YAW_RATE + 1
OBSERVATION_SIZE = WHEEL + 1

_WALL_STRIDE = 3  # Track samples to a wall segment.
# Segments either way that a ray can reach. The centre line is longer than a ray that cuts across a bend.
_WALL_REACH = round((RAY_RANGE + 2 * HALF_WIDTH) / _WALL_STRIDE)
_RAY_NORMALS = np.stack([-RAY_DIRECTIONS.imag, RAY_DIRECTIONS.real])


class Sensors:
    """Range finders and motion sensors for one track."""

    def __init__(self, track: Track) -> None:
        self._samples = len(track.centre)
        edges = np.stack([track.offset(-HALF_WIDTH), track.offset(HALF_WIDTH)], axis=1)[::_WALL_STRIDE]
        # Left and right posts alternate and the ends wrap, so the walls near any point are one slice.
        self._posts = np.concatenate([edges[-_WALL_REACH:], edges, edges[:_WALL_REACH]]).ravel()

    def observe(self, car: Car, sample: int) -> NDArray[np.float32]:
        """The `[OBSERVATION_SIZE]` observation of a car whose closest track sample is `sample`."""
        first = 2 * (sample % self._samples // _WALL_STRIDE)
        posts = (self._posts[first : first + 4 * _WALL_REACH + 2] - car.position) * car.heading.conjugate()

        # A ray's line crosses the segment from p to q where the two lie on opposite sides of it, at a
        # distance of cross(p, q) / (side(q) - side(p)). The inverse of that is negative behind the car, so
        # its maximum is the first hit.
        sides = posts.view(np.float64).reshape(-1, 2).dot(_RAY_NORMALS)
        on_right = sides > 0.0
        nearness = sides[2:] - sides[:-2]
        nearness /= (posts[:-2].conj() * posts[2:]).imag[:, None]
        nearest = np.maximum.reduce(nearness, initial=1 / RAY_RANGE, where=on_right[:-2] != on_right[2:])

        observation = np.empty(OBSERVATION_SIZE, np.float32)
        observation[RAYS] = (1 / RAY_RANGE) / nearest
        observation[SPEED] = car.velocity.real / TOP_SPEED
        observation[SLIP] = car.velocity.imag / SLIP_SCALE
        observation[YAW_RATE] = car.yaw_rate / YAW_RATE_SCALE
        observation[WHEEL] = car.wheel
        return observation
