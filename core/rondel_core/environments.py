"""Making the user's environment, in this process or any other."""

import importlib
import logging
import math
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import TimeLimit

from rondel_core import references
from rondel_core.errors import InputError, blaming, missing_extra
from rondel_core.sections import WrapperConfig

Env: TypeAlias = gymnasium.Env[Any, Any]
VectorEnv: TypeAlias = gymnasium.vector.VectorEnv[Any, Any, Any]

FALLBACK_EPISODE_STEPS = 10_000
"""The time limit of an environment that declares none. Without one, a stuck learner would never stop."""

_MUJOCO = "gymnasium.envs.mujoco"
_EXTRAS = {"gymnasium.envs.box2d": "box2d", _MUJOCO: "mujoco"}


@dataclass(frozen=True)
class EnvSource:
    """A recipe for the environment that can be sent to a worker."""

    name: str
    maker: str | EnvSpec | Callable[..., Env]
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    max_episode_steps: int | None = None
    wrappers: Sequence[WrapperConfig] = ()

    @classmethod
    def of(cls, env: str | Callable[..., Env], kwargs: Mapping[str, Any], max_episode_steps: int | None) -> Self:
        """`env` is a Gymnasium id, `module:Id-v0`, `file.py:factory`, `module:factory` or a factory."""
        if callable(env):
            return cls(getattr(env, "__name__", repr(env)), env, kwargs, max_episode_steps)
        # A worker's registry lacks what the caller registered, so a known id travels as its spec.
        return cls(env, gymnasium.registry.get(env, env), kwargs, max_episode_steps)

    def rendering(self) -> Self:
        """The same recipe, asking for pictures."""
        # Classic-control and Box2D environments would otherwise look for a screen.
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        return replace(self, kwargs={"render_mode": "rgb_array"} | dict(self.kwargs))

    def make(self) -> Env:
        env = self.make_either()
        if not isinstance(env, gymnasium.Env):
            raise InputError(
                f"The environment {self.name} gave a {type(env).__name__}, where one gymnasium.Env is needed."
            )
        return env

    def make_vector(self) -> VectorEnv:
        env = self.make_either()
        assert isinstance(env, gymnasium.vector.VectorEnv)
        return env

    def make_either(self) -> Env | VectorEnv:
        with blaming(f"Making the environment {self.name}"), warnings.catch_warnings():
            # An expert fits the version that it was trained on, so advice to upgrade would mislead.
            warnings.filterwarnings("ignore", ".*is out of date")
            env = self._construct()
        if not isinstance(env, gymnasium.Env | gymnasium.vector.VectorEnv):
            raise InputError(
                f"The environment {self.name} gave a {type(env).__name__}, where one gymnasium.Env is needed, "
                "or a gymnasium.vector.VectorEnv."
            )
        stock = "gymnasium.wrappers" + ".vector" * (many := isinstance(env, gymnasium.vector.VectorEnv))
        for wrapper in self.wrappers:
            with blaming(f"Wrapping the environment in {wrapper.name}"):
                wrap = references.resolve(wrapper.name if ":" in wrapper.name else f"{stock}:{wrapper.name}", "wrapper")
                env = wrap(env, **wrapper.kwargs)
        return env if many else self._limited(env)

    def _limited(self, env: Env) -> Env:
        if self.max_episode_steps is not None and self.max_episode_steps > (time_limit(env) or math.inf):
            raise InputError(
                f"{self.name} sets a time limit of {time_limit(env)}, which max_episode_steps cannot raise."
            )
        if self.max_episode_steps is not None and self.max_episode_steps != time_limit(env):
            return TimeLimit(env, self.max_episode_steps)
        return env if time_limit(env) else TimeLimit(env, FALLBACK_EPISODE_STEPS)

    def _construct(self) -> Any:
        maker = self.maker
        if isinstance(maker, str):
            place, colon, name = maker.rpartition(":")
            if colon and all(part.isidentifier() for part in name.split(".")):
                maker = references.resolve(maker, "environment")
            else:
                if colon:
                    references.resolve(f"{place}:__name__", "environment")
                maker = _find_spec(name)
        if not isinstance(maker, EnvSpec):
            if not callable(maker):
                raise InputError(f"{self.name} is a {type(maker).__name__}. Name a function that makes one.")
            return maker(**self.kwargs)
        try:
            if str(maker.entry_point).startswith(_MUJOCO):
                importlib.import_module("mujoco").set_mju_user_warning(_warn_for_mujoco)
            # A fleet always resets first, and the wrapper that checks it would cost a little on every step.
            maker = replace(maker, order_enforce=False)
            return gymnasium.make(maker, self.max_episode_steps, disable_env_checker=True, **self.kwargs)
        except (gymnasium.error.DependencyNotInstalled, ModuleNotFoundError) as error:
            for package, extra in _EXTRAS.items():
                if str(maker.entry_point).startswith(package):
                    raise missing_extra(extra, f"The environment {self.name}") from error
            raise


def time_limit(env: Env) -> int | None:
    """The tightest `TimeLimit` around the environment, if any."""
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min(limits, default=None)


def _warn_for_mujoco(message: str) -> None:
    """MuJoCo would print a notice about Gymnasium's own model files for every copy, and leave a log file behind."""
    if "is deprecated" not in message:
        logging.getLogger("mujoco").warning(message)


def _find_spec(env_id: str) -> EnvSpec:
    try:
        return gymnasium.spec(env_id)
    except gymnasium.error.Error as error:
        raise InputError(
            f"Unknown environment '{env_id}'. {error} Give a Gymnasium id with its version, "
            "module:Id-v0 or file.py:factory."
        ) from error
