"""The Python API's arguments, which may be live objects, as settings that can be stored."""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

from rondel_core import settings
from rondel_core.config import RunConfig
from rondel_core.errors import InputError

Source: TypeAlias = str | os.PathLike[str] | Callable[..., Any]


@dataclass(frozen=True)
class Arguments:
    values: settings.Settings
    callables: Mapping[str, Callable[..., Any]]
    """The `env` and the `expert`, if they were given as objects."""
    recordings: Mapping[str, Any] = field(default_factory=dict)
    """The `demos` that were given as arrays, by the name that they have in `values`."""

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """None stands for an argument that was not given."""
        given = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in given.items() if v is not None}
        if hasattr(given.get("env"), "observation_space") and not isinstance(given["env"], type):
            raise InputError("env is one environment, but Rondel makes many. Pass a function that returns a new one.")
        if not (isinstance(expert := given.get("expert", ""), str) or callable(expert)):
            raise InputError(
                f"expert is a {type(expert).__name__}, which cannot be called. Pass the method that acts or, "
                "if it remembers the episode, its class."
            )
        callables = {key: given[key] for key in ("env", "expert") if callable(given.get(key))}
        recordings = {}
        if "demos" in given:
            demos = given["demos"] if isinstance(given["demos"], list | tuple) else [given["demos"]]
            given["demos"] = [os.fspath(one) for one in demos if isinstance(one, str | os.PathLike)]
            episodes = [one for one in demos if not isinstance(one, str | os.PathLike)]
            if not all(isinstance(one, Mapping) for one in episodes):
                raise InputError(
                    "demos takes paths, and dicts of arrays such as {'observations': ..., 'actions': ...}."
                )
            if episodes:
                recordings = {f"{settings.IN_MEMORY}arrays": episodes[0] if len(episodes) == 1 else episodes}
                given["demos"] += recordings
        values = settings.flatten(given)
        for key in (key for key in settings.REFERENCES if callable(values.get(key))):
            values[key] = _reference(values[key])
            if key not in callables and values[key].startswith(settings.IN_MEMORY):
                raise InputError(f"{key} must be in a file that can be imported, or the policy could never be loaded.")
        return cls(values, callables, recordings)

    def lacks(self, config: RunConfig, key: str) -> bool:
        """Whether the run's `env` or `expert` existed only in the process that started it."""
        return key not in self.callables and str(getattr(config, key)).startswith(settings.IN_MEMORY)

    def require(self, config: RunConfig, *keys: str) -> None:
        if lacking := [key for key in keys if self.lacks(config, key)]:
            raise InputError(
                f"This run's {' and '.join(lacking)} existed only in the Python process that started it. "
                f"Call Rondel from Python, and pass {', '.join(f'{key}=...' for key in lacking)} again."
            )


def _reference(value: Callable[..., Any]) -> str:
    """A reference that another process can import, if there is one."""
    name = getattr(value, "__qualname__", type(value).__name__)
    module = sys.modules.get(getattr(value, "__module__", None) or "")
    # Importing the main script would run it again.
    if module is None or module.__name__ == "__main__" or getattr(module, name, None) is not value:
        return settings.IN_MEMORY + name.rpartition(".")[2]
    return f"{module.__name__ if module.__package__ or not module.__file__ else module.__file__}:{name}"
