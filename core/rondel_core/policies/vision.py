"""Images in any order of axes, and the convolutional network that reads them."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from rondel_core.policies.scale import Scale
from rondel_core.spaces import Leaf, picture_axes, shape_of

_THUMBNAIL = 8
_CALIBRATION_STRIDE = 4
_MIN_DEVIATION = 8.0
_CHANNELS = 32
_SMALLEST_MAP = 6
_SHIFTS = 16


class Pixels(nn.Module):
    """An image space. Every axis besides rows and columns counts as channels, such as that of a frame stack."""

    def __init__(self, space: Leaf) -> None:
        super().__init__()
        axes, shape = picture_axes(space), shape_of(space)
        assert axes
        self._axes, self.sides = axes, (shape[axes[0]], shape[axes[1]])
        self.channels = math.prod(shape) // math.prod(self.sides)
        self.size = self.channels * _THUMBNAIL**2
        self.scale = Scale(self.channels)

    def calibrate(self, values: Tensor) -> None:
        some = self.arranged(values[:, -1:])[:, ::_CALIBRATION_STRIDE, ::_CALIBRATION_STRIDE]
        self.scale.calibrate(some)
        # A channel that has hardly been used must not be blown up when it is.
        self.scale.deviation.clamp_(min=_MIN_DEVIATION)

    def arranged(self, values: Tensor) -> Tensor:
        """`[batch, history, ...]` as `[batch, rows, columns, history × channels]`."""
        return values.movedim(self._axes, (1, 2)).reshape(len(values), *self.sides, -1)

    def standardised(self, arranged: Tensor) -> Tensor:
        """As `[batch, history × channels, rows, columns]`."""
        # By whole rows of pixels, which is several times quicker than by channel.
        repeats = arranged.shape[2] * arranged.shape[3] // self.channels
        values = arranged.flatten(2).float().sub_(self.scale.mean.repeat(repeats))
        return values.div_(self.scale.deviation.repeat(repeats)).reshape(arranged.shape).permute(0, 3, 1, 2)

    def forward(self, values: Tensor) -> Tensor:
        """Thumbnails."""
        return functional.adaptive_avg_pool2d(self.standardised(self.arranged(values)), _THUMBNAIL)


class Vision(nn.Module):
    """Reads a whole history at once, as channels, so that it can see motion."""

    size = 96

    def __init__(self, pixels: Pixels, history: int, shift: int) -> None:
        super().__init__()
        # Bound methods, because the encoder owns the module.
        self._arranged, self._standardised, self._shift = pixels.arranged, pixels.standardised, shift
        patch = max(min(pixels.sides) // 16, 2)
        sides = [math.ceil(side / patch) for side in pixels.sides]
        self._margins = [side * patch - had for side, had in zip(sides, pixels.sides, strict=True)]
        layers = [nn.Conv2d(history * pixels.channels, _CHANNELS, patch, patch), nn.SiLU()]
        while max(sides) > _SMALLEST_MAP:
            layers += [nn.Conv2d(_CHANNELS, _CHANNELS, 3, 2, 1), nn.SiLU()]
            sides = [math.ceil(side / 2) for side in sides]
        last = nn.Linear(_CHANNELS * math.prod(sides), self.size)
        self.layers = nn.Sequential(*layers, nn.Flatten(), last, nn.LayerNorm(self.size))

    def forward(self, values: Tensor) -> Tensor:
        images = self._arranged(values)
        if self.training and self._shift:
            images = _shifted(images, self._shift)
        images = self._standardised(images)
        if any(self._margins):
            images = functional.pad(images, (0, self._margins[1], 0, self._margins[0]))
        features: Tensor = self.layers(images)
        return features


def _shifted(images: Tensor, most: int) -> Tensor:
    """Each part of the batch moved by an offset of its own, with the edges repeated."""
    rows, columns = images.shape[1:3]
    padded = functional.pad(images.permute(0, 3, 1, 2), (most,) * 4, "replicate").permute(0, 2, 3, 1)
    offsets = torch.randint(2 * most + 1, (_SHIFTS, 2)).tolist()
    parts = zip(padded.tensor_split(_SHIFTS), offsets, strict=True)
    return torch.cat([part[:, top : top + rows, left : left + columns] for part, (top, left) in parts])
