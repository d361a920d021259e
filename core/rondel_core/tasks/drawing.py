"""Shapes for the tasks' pictures, drawn with Pillow at a multiple of their size and then reduced, for smooth edges."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]

_SUPERSAMPLING = 3


@dataclass(frozen=True)
class Pen:
    """Draws shapes given in its own coordinates: point z lands on canvas pixel `origin + scale * z`."""

    image: Image.Image
    canvas: ImageDraw.ImageDraw
    origin: complex
    scale: complex

    @classmethod
    def blank(cls, width: int, height: int, colour: Colour) -> "Pen":
        """A pen for a new picture, in whose pixels it counts from the top left."""
        image = Image.new("RGB", (width * _SUPERSAMPLING, height * _SUPERSAMPLING), colour)
        return cls(image, ImageDraw.Draw(image), 0j, _SUPERSAMPLING)

    def picture(self) -> NDArray[np.uint8]:
        return np.array(self.image.reduce(_SUPERSAMPLING))

    def moved(self, origin: complex, scale: complex = 1) -> "Pen":
        """A pen whose origin and unit are these, in this pen's coordinates."""
        return Pen(self.image, self.canvas, self.origin + self.scale * origin, self.scale * scale)

    def sees(self, points: NDArray[np.complex128], margin: float) -> NDArray[np.bool_]:
        """Which points are on the canvas or within `margin` of it."""
        half = complex(*self.image.size) / 2
        offsets, slack = self.origin + self.scale * points - half, margin * abs(self.scale)
        return (np.abs(offsets.real) < half.real + slack) & (np.abs(offsets.imag) < half.imag + slack)

    def polygon(self, points: ArrayLike, colour: Colour) -> None:
        self.canvas.polygon(self._pixels(points), colour)

    def line(self, points: ArrayLike, width: float, colour: Colour) -> None:
        self.canvas.line(self._pixels(points), colour, round(width * abs(self.scale)))

    def disc(self, centre: complex, radius: float, colour: Colour) -> None:
        pixel, reach = self.origin + self.scale * centre, radius * abs(self.scale)
        self.canvas.ellipse((pixel.real - reach, pixel.imag - reach, pixel.real + reach, pixel.imag + reach), colour)

    def panel(self, corner: complex, size: complex, radius: float, colour: Colour) -> None:
        """A rounded rectangle. Only for a pen that isn't rotated."""
        box = self._pixels([corner, corner + size])
        self.canvas.rounded_rectangle(box, round(radius * abs(self.scale)), colour)

    def text(self, point: complex, text: str, size: int, colour: Colour, anchor: str = "ls") -> None:
        font = _font(round(size * abs(self.scale)))
        x, y = self._pixels([point])
        self.canvas.text((x, y), text, colour, font, anchor)

    def _pixels(self, points: ArrayLike) -> list[float]:
        pixels = self.origin + self.scale * np.asarray(points, np.complex128)
        return list(pixels.view(np.float64).tolist())


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
