"""Random closed circuits made of straights and arcs."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.complex128]

HALF_WIDTH = 6.0
MIN_RADIUS = 10.0  # Of the centre line. Above HALF_WIDTH, so the inner edge never folds over itself.
MAX_RADIUS = 45.0
MIN_SEPARATION = 2 * HALF_WIDTH + 6.0  # Between the centre lines of different stretches.

_CELL_SIZES = (40.0, 62.0)
_CELL_COUNTS = (4, 7)
_JITTER = 0.22  # Of a cell.
_CUT_CHANCE = 0.2  # For every second grid point, so that no cut takes off a whole cell.
_CHICANE_CHANCE = 0.5
_CHICANE_STRAIGHT = 95.0  # The shortest straight with room for one.
_CHICANE = np.array([-22.0, -7.0 + 7.0j, 7.0 + 7.0j, 22.0])  # Corners, from the middle of the straight.
_ARC_FRACTIONS = np.linspace(0.0, 1.0, 24)
_SEPARATION_STRIDE = 5


@dataclass(frozen=True, eq=False)
class Track:
    """A closed centre line, sampled about once a metre. Sample 0 is the start line, on a straight."""

    centre: Points  # [samples]
    tangent: Points  # [samples], unit vectors in the direction of the race.
    spacing: float

    @property
    def length(self) -> float:
        """The length of a lap."""
        return self.spacing * len(self.centre)

    def offset(self, right: float) -> Points:
        """The `[samples]` line that runs `right` metres to the right of the centre."""
        return self.centre + 1j * right * self.tangent

    def locate(self, position: complex, near: int) -> tuple[int, complex]:
        """Find the sample closest to `position` by walking from sample `near`.

        Returns:
            The sample's number, which keeps counting past the end of a lap, and the position relative to
            it: along the track as the real part, to the right as the imaginary part.
        """
        local = self._relative(position, near)
        direction = 1 if local.real > 0 else -1
        while local.real * direction > self.spacing / 2:
            near += direction
            local = self._relative(position, near)
        return near, local

    def _relative(self, position: complex, sample: int) -> complex:
        sample %= len(self.centre)
        return (position - self.centre.item(sample)) / self.tangent.item(sample)


def random_track(rng: np.random.Generator) -> Track:
    """Draw a circuit that never comes near itself, clockwise or anticlockwise with equal chance."""
    while True:
        corners = _add_chicanes(_distort(_grow_loop(rng), rng), rng)
        outline = _round_corners(corners, rng)
        if outline is None:
            continue
        track = _resample(outline.conj() if rng.random() < 0.5 else outline)
        if _keeps_apart(track):
            return track


def _grow_loop(rng: np.random.Generator) -> list[complex]:
    """Grow a self-avoiding loop on the unit grid by pushing edges of a square outwards."""
    loop = [0j, 1 + 0j, 1 + 1j, 1j]
    cells = int(rng.integers(*_CELL_COUNTS, endpoint=True))
    while len(loop) < 2 * cells + 2:
        edge = int(rng.random() * len(loop))
        start, end = loop[edge - 1], loop[edge]
        outwards = (end - start) * -1j
        if start + outwards not in loop and end + outwards not in loop:
            loop[edge:edge] = [start + outwards, end + outwards]
    return loop


def _distort(loop: list[complex], rng: np.random.Generator) -> list[complex]:
    """Turn a grid loop into an irregular polygon in metres: cut some corners off and move the rest."""
    width, height = rng.uniform(*_CELL_SIZES, size=2).tolist()
    shifts = rng.uniform(-_JITTER, _JITTER, size=(len(loop), 2)).tolist()
    corners = []
    for index, (point, (dx, dy)) in enumerate(zip(loop, shifts, strict=True)):
        turns = point - loop[index - 1] != loop[(index + 1) % len(loop)] - point
        if turns and (index % 2 == 0 or rng.random() > _CUT_CHANCE):
            corners.append(complex((point.real + dx) * width, (point.imag + dy) * height))
    return corners


def _add_chicanes(corners: list[complex], rng: np.random.Generator) -> list[complex]:
    """Put a kink, to either side, in the middle of some of the long edges."""
    result = []
    for start, end in pairwise([*corners, corners[0]]):
        result.append(start)
        length = abs(end - start)
        if length > _CHICANE_STRAIGHT and rng.random() < _CHICANE_CHANCE:
            kink = _CHICANE if rng.random() < 0.5 else _CHICANE.conj()
            result.extend(((start + end) / 2 + kink * (end - start) / length).tolist())
    return result


def _round_corners(corners: list[complex], rng: np.random.Generator) -> Points | None:
    """Replace each corner by an arc, or give None if one would have to be too tight.

    Returns:
        An unevenly spaced closed line that starts and ends in the middle of the longest straight.
    """
    points = np.array(corners)
    after, before = np.arange(1 - len(points), 1), np.arange(-1, len(points) - 1)
    leaving = points[after] - points
    lengths = np.abs(leaving)
    arriving = (leaving / lengths)[before]
    turns = np.angle(leaving / arriving)

    # An arc of radius r takes r * setback from each of its two edges.
    setbacks = np.tan(np.abs(turns) / 2)
    room = lengths / (setbacks + setbacks[after])
    largest = np.minimum(np.minimum(room, room[before]), MAX_RADIUS)
    if largest.min() < MIN_RADIUS:
        return None
    radii = rng.uniform(MIN_RADIUS, largest)

    entries = points - arriving * radii * setbacks
    inwards = 1j * arriving * np.copysign(radii, turns)
    arcs = entries[:, None] + inwards[:, None] * (1 - np.exp(1j * turns[:, None] * _ARC_FRACTIONS))
    first = np.abs(entries - arcs[before, -1]).argmax()
    start = (arcs[first - 1, -1] + entries[first]) / 2
    return np.concatenate([[start], arcs[first:].ravel(), arcs[:first].ravel(), [start]])


def _resample(outline: Points) -> Track:
    distances = np.concatenate([[0.0], np.abs(np.diff(outline)).cumsum()])
    samples = round(distances[-1])
    spacing = float(distances[-1] / samples)
    centre = np.interp(np.arange(samples) * spacing, distances, outline)
    chords = np.roll(centre, -1) - np.roll(centre, 1)
    return Track(centre, chords / np.abs(chords), spacing)


def _keeps_apart(track: Track) -> bool:
    """Whether points that are further apart than a hairpin along the track are also apart in the plane."""
    points = track.centre[::_SEPARATION_STRIDE]
    first, second = np.nonzero(np.abs(points[:, None] - points) < MIN_SEPARATION)
    along = np.abs(first - second) * _SEPARATION_STRIDE * track.spacing
    return bool(np.minimum(along, track.length - along).max() < math.pi * MIN_RADIUS)
