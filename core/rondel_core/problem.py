"""An environment and an expert that are known to fit each other."""

import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rondel_core.config import RunConfig
from rondel_core.environments import Env, EnvSource, time_limit
from rondel_core.errors import InputError, RondelError, blaming
from rondel_core.experts.base import Expert
from rondel_core.experts.loading import load_expert
from rondel_core.fleet import Fleet, random_actor
from rondel_core.foresight import prove_memory, prove_restoring
from rondel_core.frames import jpeg
from rondel_core.restoring import has_hook
from rondel_core.spaces import Spaces

_DEFAULT_FPS = 10


@dataclass(frozen=True)
class Problem:
    """All that a worker needs to make its own environments and expert."""

    env: EnvSource
    expert: str | Callable[..., Any] | None
    """When people teach, this is the task's scripted expert, if there is one, and only the yardstick."""
    spaces: Spaces
    time_limit: int | None
    arguments: dict[str, Any]
    """The plain values that a registered environment was made with, to notice a change on resuming."""
    fps: float
    camera: EnvSource | None = None
    """The recipe for environments that render, if `with_camera` has found one."""
    no_camera: str | None = None
    """Why it has not."""
    labels_live: bool = False
    """Whether the expert answers beside the environments, so that nothing is queued."""
    foresight: bool = False
    """Whether chunks get their targets from the expert's rollouts in a restored simulator."""
    no_foresight: str | None = None
    """Why they cannot, where they would."""

    @classmethod
    def inspect(
        cls,
        config: RunConfig,
        env: Callable[..., Env] | None = None,
        expert: Callable[..., Any] | None = None,
    ) -> Self:
        """Make one environment and read its spaces. Callables stand in for the config's references."""
        source = EnvSource.of(env or config.env, config.env_kwargs, config.max_episode_steps)
        with closing(source.make()) as sample, blaming(f"Reading the spaces of {source.name}"):
            spaces = Spaces(sample.observation_space, sample.action_space)  # type: ignore[arg-type]
            made_with = sample.unwrapped.spec.kwargs if sample.unwrapped.spec else {}
            arguments = {k: v for k, v in made_with.items() if isinstance(v, bool | int | float | str)}
            fps = float(sample.metadata.get("render_fps") or _DEFAULT_FPS)
            return cls(source, expert or config.scripted_expert, spaces, time_limit(sample), arguments, fps)

    def with_camera(self) -> Self:
        """Find out whether the environment can give pictures here, by asking for one."""
        causes = []
        for source in (self.env.rendering(), self.env):
            try:
                with warnings.catch_warnings(action="ignore"), closing(Fleet(source, self.spaces, 1)) as fleet:
                    fleet.reset(0, seed=0)
                    if jpeg(fleet.render(0)):
                        return replace(self, camera=source)
                causes.append("The environment's render() gives no RGB array.")
            except RondelError as error:
                causes.append(str(error))
        return replace(self, no_camera=causes[0])

    def fleet(self, size: int, filmed: bool = False) -> Fleet:
        return Fleet(self.camera if filmed and self.camera else self.env, self.spaces, size)

    def load_expert(self) -> Expert:
        if self.expert is None:
            raise InputError("People teach this environment, so there is no expert to load. Name a scripted one.")
        return load_expert(self.expert, self.spaces, self.time_limit)

    def tried_out(self, config: RunConfig) -> Self:
        """Let the expert drive one step, so that a misfit shows before anything is stored, and note what it needs."""
        expert, slots = self.load_expert() if self.expert else None, np.arange(1)
        with closing(self.fleet(1)) as fleet:
            fleet.reset(0, seed=0)
            act = expert.driver(fleet) if expert else random_actor(self.spaces, 1, seed=0)
            fleet.step(slots, act(*fleet.observe(slots), slots))
            hooked = has_hook(fleet.seats[0].env)
        if expert is None or config.mode != "scripted":
            return self
        tried = replace(self, labels_live=expert.live)
        if config.policy.horizon == 1 or expert.plans:
            return tried
        try:
            prove_restoring(self.fleet)
        except RondelError as error:
            if hooked:
                raise InputError(f"save_state() and load_state() of {self.env.name} miss something. {error}") from error
            return replace(tried, no_foresight=str(error))
        try:
            if expert.remembers:
                prove_memory(self.fleet, expert)
        except RondelError as error:
            return replace(tried, no_foresight=str(error))
        return replace(tried, foresight=True, labels_live=True)

    def expert_workers(self, config: RunConfig) -> int:
        return config.labeling.workers if config.mode == "scripted" and not self.labels_live else 0

    def fingerprint(self) -> dict[str, str]:
        """What must stay the same for old labels to keep their meaning."""
        described = {f"the argument {name}": value for name, value in self.arguments.items()}
        described |= {f"the {name} space": space for name, space in self.spaces.to_json().items()}
        return {name: str(value) for name, value in (described | {"the time limit": self.time_limit}).items()}
