"""The racetrack as a Gymnasium environment."""

import math
from collections import deque
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from rondel_core.tasks.base import TaskEnv
from rondel_core.tasks.racetrack.car import STEPS_PER_SECOND, Car
from rondel_core.tasks.racetrack.sensors import OBSERVATION_SIZE, RAYS, Sensors
from rondel_core.tasks.racetrack.track import HALF_WIDTH, Track, random_track

if TYPE_CHECKING:
    from rondel_core.tasks.racetrack.rendering import Renderer

Vector = NDArray[np.float32]

EPISODE_STEPS = 600
_TRAIL_STEPS = 30


class Racetrack(TaskEnv):
    """Drive as far as possible round a random circuit in 30 seconds, from a standing start.

    - Observation, `[19]`: 15 distances to the track's edge, from 90° left to 90° right, then forward
      speed, sideways speed, yaw rate and the steering wheel's position. All are scaled into [-1, 1].
    - Action, `[2]`: steering from -1 (left) to 1 (right), and pedal from -1 (brake) to 1 (throttle).
      Values beyond those are clipped.
    - Reward: metres gained along the centre line, negative when driving the wrong way.
    - The episode terminates when the middle of the car leaves the track and is truncated after 600 steps.

    Every reset draws a new track. The same seed and actions replay exactly, rendered or not.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": STEPS_PER_SECOND}  # noqa: RUF012
    changing = ("car", "_sample", "_distance", "steps", "_off_track", "_trail")

    track: Track
    car: Car

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        low = np.full(OBSERVATION_SIZE, -1.0, np.float32)
        low[RAYS] = 0.0
        self.observation_space = Box(low, 1.0)
        self.action_space = Box(-1.0, 1.0, (2,))
        self._trail: deque[complex] = deque(maxlen=_TRAIL_STEPS)
        self._renderer: Renderer | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Vector, dict[str, Any]]:
        """Put the car on the start line of a new track."""
        super().reset(seed=seed)
        self.track = random_track(self.np_random)
        self.car = Car(self.track.centre.item(0), self.track.tangent.item(0))
        self._sensors = Sensors(self.track)
        self._renderer = None
        self._sample = 0
        self._distance = 0.0
        self.steps = 0
        self._off_track = False
        self._trail.clear()
        self._trail.append(self.car.position)
        return self._observe(), {}

    def step(self, action: Vector) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        """Hold the steering and the pedal for a twentieth of a second."""
        self._require_reset()
        steering, pedal = np.asarray(action).tolist()
        if math.isnan(steering) or math.isnan(pedal):
            raise ValueError(f"steering and pedal must be numbers, not {[steering, pedal]}")
        self.car.advance(min(max(steering, -1.0), 1.0), min(max(pedal, -1.0), 1.0))
        self._trail.append(self.car.position)
        self.steps += 1

        self._sample, local = self.track.locate(self.car.position, self._sample)
        distance = self._sample * self.track.spacing + local.real
        reward, self._distance = distance - self._distance, distance
        self._off_track = abs(local.imag) > HALF_WIDTH
        return self._observe(), reward, self._off_track, self.steps >= EPISODE_STEPS, {}

    def _picture(self) -> NDArray[np.uint8]:
        """A `[480, 640, 3]` view that follows the car."""
        if self._renderer is None:
            # Most environments never render, so they are spared Pillow's import and the scenery.
            from rondel_core.tasks.racetrack.rendering import Renderer

            self._renderer = Renderer(self.track)
        rays = self._observe()[RAYS]
        return self._renderer.draw(self.car, rays, self._trail, self._distance, self.steps / EPISODE_STEPS)

    def _observe(self) -> Vector:
        observation = self._sensors.observe(self.car, self._sample)
        if self._off_track:
            # From outside, the rays would report the grass as open road.
            observation[RAYS] = 0.0
        return observation
