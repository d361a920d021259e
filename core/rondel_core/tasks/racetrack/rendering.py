"""A top-down view that follows the car, drawn with Pillow.

Each frame is drawn afresh from shapes. So a new track costs little to prepare, and a frame doesn't depend
on which frames were drawn before it.
"""

import cmath
import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from rondel_core.tasks.drawing import Colour, Pen
from rondel_core.tasks.racetrack.car import Car
from rondel_core.tasks.racetrack.sensors import RAY_DIRECTIONS, RAY_RANGE
from rondel_core.tasks.racetrack.track import HALF_WIDTH, Points, Track

WIDTH, HEIGHT = 640, 480
_PIXELS_PER_METRE = 7.5
_CAR_PIXEL = complex(WIDTH / 2, HEIGHT * 0.78)  # Low in the frame, to show a braking distance ahead.
_CAMERA_LAG = 0.12  # Seconds of yaw by which the view trails the car, so that the car is seen to turn.

_GRASS = (92, 152, 82)
_MOWN_GRASS = (100, 161, 88)
_VERGE = (196, 186, 142)
_ASPHALT = (58, 62, 70)
_CENTRE_LINE = (92, 97, 106)
_WHITE = (240, 242, 244)
_BLACK = (20, 22, 27)
_RED = (222, 60, 56)
_GREEN = (84, 214, 132)
_GREY = (150, 158, 172)
_TREE_SHADOW = (70, 122, 68)
_TREE_TONES = ((40, 96, 58), (52, 115, 64), (72, 137, 74))
_CAR_SHADOW = (38, 41, 47)
_PAINT = (255, 138, 36)
_DARK_PAINT = (214, 100, 18)
_GLASS = (28, 42, 60)
_RAY = (78, 150, 172)
_RAY_HIT = (130, 232, 255)
_PANEL = (24, 28, 36)
_GAUGE = (58, 65, 79)

_STRIPE_WIDTH = 9.0
_VERGE_WIDTH = 2.0
_LINE_WIDTH = 0.3
_KERB_WIDTH = 1.1
_KERB_CURVATURE = 1 / 40
_KERB_SAMPLES = 2
_DASH_SAMPLES, _DASH_PERIOD = 3, 8
_START_SQUARES = 12
_TREE_GRID = 13.0
_TREE_SHARE = 0.4
_TREE_RADII = (1.8, 3.4)
_TREE_CLEARANCE = HALF_WIDTH + 7.0
_TREE_MARGIN = 60.0
_SUN = 0.5 + 0.6j  # The way shadows fall.

_KMH_PER_METRE_A_SECOND = 3.6
_MAP_CENTRE, _MAP_SIZE = complex(WIDTH - 70, 70), 116
_DASHBOARD_CORNER, _DASHBOARD_SIZE = complex(12, HEIGHT - 104), complex(168, 92)


def _mirrored(*right_side: complex) -> Points:
    """A shape in the car's frame, from the front-to-back outline of its right half."""
    half = np.array(right_side)
    return np.concatenate([half, half[::-1].conj()])


_BODY = _mirrored(
    2.6 + 0.35j, 2.45 + 0.8j, 2.0 + 1.05j, 0.9 + 1.08j, -0.2 + 0.98j, -1.2 + 1.12j, -2.1 + 1.08j, -2.4 + 0.8j
)
_TYRE = _mirrored(0.48 + 0.24j, -0.48 + 0.24j)
_FRONT_WHEEL, _REAR_WHEEL = 1.5 + 1.08j, -1.5 + 1.12j
_WHEEL_LOCK = 0.6
_BRAKE_LIGHT = _mirrored(-2.3 + 0.95j, -2.85 + 0.85j)
_BODYWORK = (
    (_BODY, _PAINT),
    (_mirrored(2.6 + 0.2j, -2.4 + 0.2j), _WHITE),
    (_mirrored(1.2 + 0.35j, 1.0 + 0.8j, -1.2 + 0.78j, -1.55 + 0.5j), _GLASS),
    (_mirrored(0.4 + 0.3j, 0.3 + 0.62j, -0.9 + 0.6j), _PAINT),
    (_mirrored(0.4 + 0.2j, -0.9 + 0.2j), _WHITE),
    (_mirrored(-2.0 + 1.22j, -2.45 + 1.22j), _DARK_PAINT),
)


class Renderer:
    """Draws frames of one track."""

    def __init__(self, track: Track) -> None:
        self._track = track
        curvature = np.angle(np.roll(track.tangent, -1) / track.tangent) / track.spacing
        self._in_bend = np.abs(curvature) > _KERB_CURVATURE
        self._trees, self._tree_radii = _plant_trees(track)

    def draw(
        self, car: Car, rays: NDArray[np.float32], trail: Sequence[complex], distance: float, elapsed: float
    ) -> NDArray[np.uint8]:
        """Draw a `[HEIGHT, WIDTH, 3]` frame.

        Args:
            car: The car to follow.
            rays: Its range readings, as in an observation.
            trail: Its recent positions, oldest first.
            distance: Metres gained along the track.
            elapsed: The share of the episode's time that has gone.
        """
        screen = Pen.blank(WIDTH, HEIGHT, _GRASS)
        view = car.heading * cmath.rect(1.0, -_CAMERA_LAG * car.yaw_rate)
        world = screen.moved(_CAR_PIXEL, -1j * _PIXELS_PER_METRE / view).moved(-car.position)

        _draw_lawn(world, car.position)
        self._draw_road(world)
        self._draw_start_line(world)
        self._draw_trees(world)
        _draw_trail(world, trail)
        _draw_rays(world.moved(car.position, car.heading), rays)
        _draw_car(world.moved(car.position, car.heading), car)
        self._draw_map(screen.moved(_MAP_CENTRE), car)
        _draw_dashboard(screen.moved(_DASHBOARD_CORNER), car, distance, elapsed)
        return screen.picture()

    def _draw_road(self, world: Pen) -> None:
        track = self._track

        def band(samples: NDArray[np.intp], left: float, right: float, colour: Colour) -> None:
            centre = track.centre.take(samples, mode="wrap")
            across = 1j * track.tangent.take(samples, mode="wrap")
            world.polygon(np.concatenate([centre + left * across, (centre + right * across)[::-1]]), colour)

        visible = np.flatnonzero(world.sees(track.centre, HALF_WIDTH + _VERGE_WIDTH + track.spacing))
        stretches = [run for run in np.split(visible, np.flatnonzero(np.diff(visible) > 1) + 1) if len(run)]
        for stretch in stretches:
            samples = np.arange(stretch[0], stretch[-1] + 2)
            band(samples, -HALF_WIDTH - _VERGE_WIDTH, HALF_WIDTH + _VERGE_WIDTH, _VERGE)
        for sample in visible[(visible % _KERB_SAMPLES == 0) & self._in_bend[visible]]:
            colour = _RED if sample // _KERB_SAMPLES % 2 else _WHITE
            samples = np.arange(sample, sample + _KERB_SAMPLES + 1)
            band(samples, -HALF_WIDTH - _KERB_WIDTH, HALF_WIDTH + _KERB_WIDTH, colour)
        for stretch in stretches:
            samples = np.arange(stretch[0], stretch[-1] + 2)
            band(samples, -HALF_WIDTH, HALF_WIDTH, _WHITE)
            band(samples, -HALF_WIDTH + _LINE_WIDTH, HALF_WIDTH - _LINE_WIDTH, _ASPHALT)
        for sample in visible[visible % _DASH_PERIOD == _DASH_PERIOD - _DASH_SAMPLES]:
            band(np.arange(sample, sample + _DASH_SAMPLES + 1), -_LINE_WIDTH / 2, _LINE_WIDTH / 2, _CENTRE_LINE)

    def _draw_start_line(self, world: Pen) -> None:
        side = 2 * (HALF_WIDTH - _LINE_WIDTH) / _START_SQUARES
        squares = world.moved(self._track.centre.item(0), self._track.tangent.item(0) * side)
        for column in range(-_START_SQUARES // 2, _START_SQUARES // 2):
            for row in (-1, 0):
                square = squares.moved(complex(row, column))
                square.polygon([0, 1, 1 + 1j, 1j], _WHITE if (row + column) % 2 else _BLACK)

    def _draw_trees(self, world: Pen) -> None:
        visible = world.sees(self._trees, 2 * _TREE_RADII[1])
        for centre, radius in zip(self._trees[visible].tolist(), self._tree_radii[visible].tolist(), strict=True):
            tree = world.moved(centre, radius)
            tree.disc(0.5 * _SUN, 1.0, _TREE_SHADOW)
            for layer, tone in enumerate(_TREE_TONES):
                tree.disc(-0.22 * layer * _SUN, 1.0 - 0.28 * layer, tone)

    def _draw_map(self, pen: Pen, car: Car) -> None:
        size = complex(_MAP_SIZE, _MAP_SIZE)
        pen.panel(-size / 2, size, 10, _PANEL)
        low, high = _bounds(self._track.centre)
        scale = 0.8 * _MAP_SIZE / max((high - low).real, (high - low).imag)
        plan = pen.moved(0, scale).moved(-(low + high) / 2)
        loop = self._track.centre[::3]
        plan.line(np.append(loop, loop[0]), 2.5 / scale, _GREY)
        plan.line(loop[0] + self._track.tangent[0] * np.array([-4j, 4j]) / scale, 2 / scale, _WHITE)
        plan.disc(car.position, 5.5 / scale, _PANEL)
        plan.disc(car.position, 4 / scale, _PAINT)


def _bounds(points: Points) -> tuple[complex, complex]:
    return complex(points.real.min(), points.imag.min()), complex(points.real.max(), points.imag.max())


def _plant_trees(track: Track) -> tuple[Points, NDArray[np.float64]]:
    """Positions and radii of trees clear of the track."""
    # Not the environment's generator: rendering must not change which track comes next.
    rng = np.random.default_rng(len(track.centre))
    low, high = _bounds(track.centre)
    xs = np.arange(low.real - _TREE_MARGIN, high.real + _TREE_MARGIN, _TREE_GRID)
    ys = np.arange(low.imag - _TREE_MARGIN, high.imag + _TREE_MARGIN, _TREE_GRID)
    spots = (xs[:, None] + 1j * ys).ravel()
    spots = spots[rng.random(len(spots)) < _TREE_SHARE]
    spots += _TREE_GRID * 0.7 * (rng.random(len(spots)) + 1j * rng.random(len(spots)))
    spots = spots[np.abs(spots[:, None] - track.centre[::4]).min(axis=1) > _TREE_CLEARANCE]
    return spots, rng.uniform(*_TREE_RADII, size=len(spots))


def _draw_lawn(world: Pen, around: complex) -> None:
    reach = math.hypot(WIDTH / 2, HEIGHT) / _PIXELS_PER_METRE
    period = 2 * _STRIPE_WIDTH
    stripe = np.array([-1j * reach, 1j * reach, _STRIPE_WIDTH + 1j * reach, _STRIPE_WIDTH - 1j * reach])
    for x in np.arange((around.real - reach) // period * period, around.real + reach, period):
        world.polygon(stripe + complex(x, around.imag), _MOWN_GRASS)


def _draw_trail(world: Pen, trail: Sequence[complex]) -> None:
    for age, (later, earlier) in enumerate(pairwise(reversed(trail))):
        strength = 0.8 * (1 - age / len(trail))
        red, green, blue = (round(a + strength * (b - a)) for a, b in zip(_ASPHALT, _PAINT, strict=True))
        world.line([later, earlier], 0.6 * strength + 0.1, (red, green, blue))


def _draw_rays(pen: Pen, rays: NDArray[np.float32]) -> None:
    for reading, direction in zip(rays.tolist(), RAY_DIRECTIONS.tolist(), strict=True):
        end = reading * RAY_RANGE * direction
        pen.line([0, end], 0.1, _RAY)
        if reading < 1:
            pen.disc(end, 0.34, _RAY_HIT)


def _draw_car(pen: Pen, car: Car) -> None:
    pen.polygon(_BODY * 1.08 + 0.5 * _SUN / car.heading, _CAR_SHADOW)
    steered = _TYRE * cmath.rect(1.0, _WHEEL_LOCK * car.wheel)
    for tyre, hub in ((steered, _FRONT_WHEEL), (_TYRE, _REAR_WHEEL)):
        pen.polygon(tyre + hub, _BLACK)
        pen.polygon(tyre + hub.conjugate(), _BLACK)
    if car.pedal < 0:
        pen.polygon(_BRAKE_LIGHT, _RED)
    for shape, colour in _BODYWORK:
        pen.polygon(shape, colour)


def _draw_dashboard(pen: Pen, car: Car, distance: float, elapsed: float) -> None:
    pen.panel(0, _DASHBOARD_SIZE, 10, _PANEL)
    pen.text(58 + 34j, f"{abs(car.velocity) * _KMH_PER_METRE_A_SECOND:.0f}", 26, _WHITE, "rs")
    pen.text(62 + 34j, "km/h", 11, _GREY)
    pen.text(156 + 34j, f"{round(distance)} m", 15, _WHITE, "rs")
    gauges = (
        ("steer", 0.5, (1 + car.wheel) / 2, _RAY_HIT),
        ("pedal", 0.5, (1 + car.pedal) / 2, _GREEN if car.pedal >= 0 else _RED),
        ("time", 0.0, min(elapsed, 1.0), _GREY),
    )
    for row, (name, zero, value, colour) in enumerate(gauges):
        baseline = (52 + 14 * row) * 1j
        pen.text(12 + baseline, name, 11, _GREY)
        bar = pen.moved(48 - 3.5j + baseline, 108)
        bar.line([0, 1], 0.05, _GAUGE)
        bar.line([zero, value], 0.05, colour)
        bar.line([zero - 0.04j, zero + 0.04j], 0.01, _WHITE)
