"""From what the user names to an `Expert`."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rondel_core import references
from rondel_core.errors import InputError, require_extra
from rondel_core.experts import hub
from rondel_core.experts.base import Expert
from rondel_core.experts.functions import from_callable
from rondel_core.spaces import Spaces


def load_expert(
    source: str | Callable[..., Any], spaces: Spaces, max_episode_steps: int | None, gpu: bool = False
) -> Expert:
    """The expert that `source` is or names, for an environment with these spaces and this time limit.

    With `gpu`, a model is put on one. A function chooses its own device.
    """
    if not isinstance(source, str):
        return from_callable(_name_of(source), source, spaces)
    from_hub = source.startswith(hub.PREFIX)
    path = hub.download(source) if from_hub else Path(references.absolute(source))
    suffix = path.suffix.lower() if path.is_absolute() and ".py:" not in path.name.lower() else None
    if suffix == ".zip":
        path = references.existing_file(str(path), "expert")
        require_extra("sb3", f"The expert {path.name}", "stable_baselines3", "yaml")
        from rondel_core.experts.sb3 import from_checkpoint

        return from_checkpoint(path, spaces, max_episode_steps, gpu, trusted=not from_hub)
    if suffix == ".onnx":
        from rondel_core.experts.onnx import from_model

        return Expert(path.name, spaces, from_model(references.existing_file(source, "expert"), spaces, gpu))
    if ":" in path.name:
        return from_callable(path.name, references.resolve(source, "expert"), spaces)
    hint = f" Add the function's name, as in {source}:expert." if source.lower().endswith(".py") else ""
    raise InputError(
        f"The expert '{source}' has none of the known forms: file.py:name, module:name, "
        f"a Stable-Baselines3 .zip or an .onnx file.{hint}"
    )


def files_of(path: Path) -> list[Path]:
    """A model's file, and those beside it that loading it reads."""
    if path.suffix.lower() == ".zip":
        from rondel_core.experts.zoo import companions

        return [path, *companions(path)]
    # ONNX keeps large weights in files named after the model.
    return [other for other in path.parent.iterdir() if other.name.startswith(path.name)]


def _name_of(function: Any) -> str:
    if isinstance(function, functools.partial):
        return _name_of(function.func)
    if hasattr(function, "__wrapped__"):
        return _name_of(function.__wrapped__)
    return str(getattr(function, "__qualname__", type(function).__name__)).rpartition("<locals>.")[2]
