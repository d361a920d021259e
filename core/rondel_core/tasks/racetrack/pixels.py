"""The racetrack through a camera. The expert still gets the range sensors, so it is a privileged teacher."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from rondel_core.experts import batched
from rondel_core.tasks.racetrack import driver, sensors
from rondel_core.tasks.racetrack.car import Car
from rondel_core.tasks.racetrack.environment import Racetrack, Vector
from rondel_core.tasks.racetrack.track import HALF_WIDTH, Track

SIDE = 64

_ROAD_ROWS = 52
_MAP_PIXELS_PER_METRE = 4
_NEAR, _FAR = -3.0, 60.0  # Metres ahead of the car, at the bottom and the top of the view.
_NEAR_WIDTH, _FAR_WIDTH = 22.0, 88.0
_GRASS, _ASPHALT, _PANEL, _BAR = (92, 152, 82), (58, 62, 70), (24, 28, 36), (255, 138, 36)
_GROUND = np.linspace(_GRASS, _ASPHALT, 256).astype(np.uint8)
_GAUGE = np.linspace(_PANEL, _BAR, 256).astype(np.uint8)
_GAUGES = [sensors.SPEED, sensors.SLIP, sensors.WHEEL]
_GAUGE_ROWS = (SIDE - _ROAD_ROWS) // len(_GAUGES)
_GAUGE_REACH = 26  # Pixels from the middle, at full scale.
_COLUMNS = np.arange(SIDE) - SIDE // 2

# From a pixel (column, row, 1) to (ahead, right, 1) in metres, up to a factor.
_TILT = _FAR_WIDTH / _NEAR_WIDTH
_LENS = np.array(
    [
        [0, (_NEAR * _TILT - _FAR) / _ROAD_ROWS, _FAR],
        [_FAR_WIDTH / SIDE, 0, -_FAR_WIDTH / 2],
        [0, (_TILT - 1) / _ROAD_ROWS, 1],
    ]
)


class RacetrackPixels(Racetrack):
    """The observation is `[64, 64, 3]`: the road ahead in perspective, over bars for speed, slip and steering.

    `info["sensors"]` is what `Racetrack` would show.
    """

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        self.observation_space = Box(0, 255, (SIDE, SIDE, 3), np.uint8)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        sensed, _ = super().reset(seed=seed)
        self._camera = _Camera(self.track)
        return self._camera.see(self.car, sensed), {"sensors": sensed}

    def step(self, action: Vector) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        sensed, reward, terminated, truncated, _ = super().step(action)
        return self._camera.see(self.car, sensed), reward, terminated, truncated, {"sensors": sensed}


@batched
def expert(observations: NDArray[np.uint8], info: list[dict[str, Any]]) -> NDArray[np.float32]:
    return driver.expert(np.stack([one["sensors"] for one in info]))


class _Camera:
    """The track is drawn once, and each view is a projection of that map."""

    def __init__(self, track: Track) -> None:
        edges = np.stack([track.offset(-HALF_WIDTH), track.offset(HALF_WIDTH)])
        self._corner = complex(edges.real.min(), edges.imag.min())
        left, right = (edges - self._corner) * _MAP_PIXELS_PER_METRE
        far = np.concatenate([left, right])
        self._map = Image.new("L", (int(far.real.max()) + 1, int(far.imag.max()) + 1))
        ring = np.concatenate([left, left[:1], right[:1], right[::-1]])
        ImageDraw.Draw(self._map).polygon(ring.view(np.float64).tolist(), 255)

    def see(self, car: Car, sensed: Vector) -> NDArray[np.uint8]:
        ahead, at = car.heading * _MAP_PIXELS_PER_METRE, (car.position - self._corner) * _MAP_PIXELS_PER_METRE
        pose = np.array([[ahead.real, -ahead.imag, at.real], [ahead.imag, ahead.real, at.imag], [0, 0, 1]])
        # At twice the size, so that an edge's place shows to a fraction of a pixel.
        terms = (pose @ _LENS * [0.5, 0.5, 1]).ravel()[:8].tolist()
        road = self._map.transform((2 * SIDE, 2 * _ROAD_ROWS), Image.Transform.PERSPECTIVE, terms).reduce(2)
        ends = _GAUGE_REACH * sensed[_GAUGES, None].clip(-1, 1)
        cover = np.abs(ends.clip(_COLUMNS, _COLUMNS + 1) - np.clip(0, _COLUMNS, _COLUMNS + 1))
        bars = _GAUGE[(255 * cover).astype(np.uint8)].repeat(_GAUGE_ROWS, axis=0)
        return np.concatenate([_GROUND.take(np.asarray(road), axis=0), bars])
