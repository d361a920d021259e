"""Steps as people see them: pictures in columns, and those columns as the console's moments."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from rondel_core.columns import Array, Columns
from rondel_core.people import Moment
from rondel_core.spaces import Leaf, Spaces, picture_axes

MAX_SIDE = 960
MAX_VALUES = 256

_QUALITY = 80


def jpeg(pixels: Any) -> bytes:
    """A uint8 `[height, width, 1, 3 or 4]` array as a JPEG. Anything else gives no bytes."""
    if not (isinstance(pixels, np.ndarray) and pixels.dtype == np.uint8 and pixels.shape[2:] in ((1,), (3,), (4,))):
        return b""
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :3])
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    file = io.BytesIO()
    image.save(file, "JPEG", quality=_QUALITY)
    return file.getvalue()


def moments(observations: Columns, steps: Array, images: Sequence[bytes]) -> Columns:
    """The observations with `step` and `image`. A row of `image` is a JPEG padded with zeros, or only zeros."""
    padded = np.zeros((len(images), max(map(len, images))), np.uint8)
    for row, image in zip(padded, images, strict=True):
        row[: len(image)] = np.frombuffer(image, np.uint8)
    return observations | {"step": steps, "image": padded}


def moment(spaces: Spaces, columns: Columns, row: int) -> Moment:
    """One row of `moments`. With no picture from the environment, an observation that is one stands in."""
    values = {name: column[row] for name, column in spaces.observations_in(columns).items()}
    pictures = (_picture(spaces.leaves[name], value) for name, value in values.items())
    image = columns["image"][row].tobytes().rstrip(b"\0") or next(filter(None, pictures), b"")
    return Moment(
        step=columns["step"][row].item(),
        image=f"data:image/jpeg;base64,{base64.b64encode(image).decode()}" if image else None,
        values={name: flat(np.ravel(value)[:MAX_VALUES]) for name, value in values.items()},
    )


def _picture(leaf: Leaf, value: Array) -> bytes:
    """An image in either channel order. Of a stack of frames, the last."""
    if not (axes := picture_axes(leaf)):
        return b""
    pixels = np.moveaxis(value, axes, (0, 1))
    channels = 3 if pixels.ndim > 2 and pixels.shape[-1] % 3 == 0 else 1
    return jpeg(pixels.reshape(*pixels.shape[:2], -1)[..., -channels:])


def flat(values: Array) -> list[float]:
    numbers: list[float] = np.ravel(values).astype(np.float64).tolist()
    return numbers
