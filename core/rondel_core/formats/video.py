"""Writing frames as a video."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

from rondel_core.columns import Array
from rondel_core.errors import InputError, require_extra
from rondel_core.files import replacing

_CODECS = {"mp4": ("h264", "yuv420p"), "webm": ("vp9", "yuv420p"), "gif": ("gif", "rgb8")}


def require_writable(path: Path) -> None:
    if _kind(path) not in _CODECS:
        raise InputError(f"A video's name must end in {', '.join(f'.{kind}' for kind in _CODECS)}, but is {path.name}.")
    require_extra("data", "A video", "av")


def write_video(path: Path, frames: Iterable[Array], fps: float) -> None:
    import av

    with replacing(path) as file, av.open(file, "w", format=_kind(path)) as container:
        codec, pixels = _CODECS[_kind(path)]
        for index, frame in enumerate(frames):
            if not index:
                # Half of the colour is kept, which takes even sides.
                height, width = (side + side % 2 for side in frame.shape[:2])
                rate = Fraction(fps).limit_denominator(1000)
                stream: Any = container.add_stream(codec, rate, height=height, width=width, pix_fmt=pixels)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame[..., :3].copy(), format="rgb24")))
        container.mux(stream.encode())


def _kind(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")
