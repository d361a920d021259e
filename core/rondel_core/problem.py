"""An environment and an expert that are known to fit each other."""

import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Self

import gymnasium
import numpy as np

from rondel_core.config import NONE, REMOTE, RunConfig
from rondel_core.environments import Env, EnvSource, time_limit
from rondel_core.errors import InputError, RondelError, blaming
from rondel_core.experts.base import Expert
from rondel_core.experts.loading import load_expert
from rondel_core.fleet import Fleet, random_actor
from rondel_core.foresight import prove_memory, prove_restoring
from rondel_core.frames import jpeg
from rondel_core.outline import DEFAULT_FPS, TIME_LIMIT, Outline
from rondel_core.restoring import has_hook
from rondel_core.spaces import Spaces, picture_axes
from rondel_core.vector_fleet import VectorFleet
from rondel_core.watchdog import watched

_ARGUMENT = "the argument "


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
    vector: int | None = None
    """How many environments it has, if it is a VectorEnv."""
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
    loaded: Expert | None = None
    """The expert, if it is portable and has been tried out."""

    @classmethod
    def inspect(
        cls,
        config: RunConfig,
        env: str | Callable[..., Env] | None = None,
        expert: str | Callable[..., Any] | None = None,
    ) -> Self:
        """Make one environment and read its spaces. What is given stands in for the config's references."""
        if config.env in (REMOTE, NONE) and env is None:
            raise InputError(f"This run's environment is '{config.env}', so none can be made here.")
        source = EnvSource.of(env or config.env, config.env_kwargs, config.max_episode_steps)
        source = replace(source, wrappers=config.wrappers)
        with closing(source.make_either()) as sample, blaming(f"Reading the spaces of {source.name}"):
            fps = float(sample.metadata.get("render_fps") or DEFAULT_FPS)
            if not isinstance(sample, gymnasium.Env):
                spaces = Spaces(sample.single_observation_space, sample.single_action_space)  # type: ignore[arg-type]
                if config.max_episode_steps:
                    raise InputError("A VectorEnv ends its own episodes, so max_episode_steps cannot be set here.")
                limit = sample.spec.max_episode_steps if sample.spec else None
                return cls(source, expert or config.scripted_expert, spaces, limit, {}, fps, vector=sample.num_envs)
            spaces = Spaces(sample.observation_space, sample.action_space)  # type: ignore[arg-type]
            made_with = sample.unwrapped.spec.kwargs if sample.unwrapped.spec else {}
            arguments = {k: v for k, v in made_with.items() if isinstance(v, bool | int | float | str)}
            return cls(source, expert or config.scripted_expert, spaces, time_limit(sample), arguments, fps)

    @classmethod
    def elsewhere(cls, config: RunConfig, outline: Outline, expert: Callable[..., Any] | None = None) -> Self:
        """For an environment that only outside workers have, or that is known only from recordings."""
        known = outline.fingerprint.items()
        arguments = {key.removeprefix(_ARGUMENT): value for key, value in known if key.startswith(_ARGUMENT)}
        source, spaces = EnvSource(config.env, config.env), Spaces.from_json(outline.spaces)
        problem = cls(source, expert or config.scripted_expert, spaces, outline.time_limit, arguments, outline.fps)
        if not problem.has_expert:
            return problem
        if not (loaded := problem.load_expert()).live:
            loaded.act(spaces.plain_observations(1), np.zeros(1, np.int64))
        return replace(problem, labels_live=loaded.live, loaded=loaded if loaded.portable else None)

    @property
    def has_expert(self) -> bool:
        """Whether there is one that can be loaded."""
        return self.expert not in (None, REMOTE)

    @property
    def steps_are_cheap(self) -> bool:
        """Whether a step with no label costs little: it has no picture to draw and store, and needs no expert."""
        return not self.labels_live and not any(map(picture_axes, self.spaces.leaves.values()))

    def with_camera(self) -> Self:
        """Find out whether the environment can give pictures here, by asking for one."""
        if self.vector:
            return replace(self, no_camera="A vector environment does not draw one environment at a time.")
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
        if self.vector:
            return VectorFleet(self.env, self.spaces, self.vector)
        return Fleet(self.camera if filmed and self.camera else self.env, self.spaces, size)

    def load_expert(self, gpu: bool = False) -> Expert:
        if self.expert == REMOTE:
            raise InputError("A remote expert answers only in a run. Name a file or a function here.")
        if self.expert is None:
            raise InputError("People teach this environment, so there is no expert to load. Name a scripted one.")
        if self.loaded and not gpu:
            return self.loaded
        with watched:
            return load_expert(self.expert, self.spaces, self.time_limit, gpu)

    def tried_out(self, config: RunConfig) -> Self:
        """Let the expert drive one step, so that a misfit shows before anything is stored, and note what it needs."""
        expert, slots = self.load_expert() if self.has_expert else None, np.arange(1)
        if self.vector and config.mode != "scripted":
            raise InputError("People drive and see one environment at a time, so they cannot teach in a VectorEnv.")
        with closing(self.fleet(1)) as fleet:
            fleet.reset(0, seed=0)
            act = expert.driver(fleet) if expert else random_actor(self.spaces, 1, seed=0)
            fleet.step(slots, act(*fleet.observe(slots), slots))
            hooked = not self.vector and has_hook(fleet.seats[0].env)
        tried = replace(self, loaded=expert if expert and expert.portable else None)
        if expert is None or config.mode != "scripted":
            return tried
        tried = replace(tried, labels_live=expert.live)
        if config.policy.horizon == 1 or expert.plans:
            return tried
        if self.vector:
            return replace(tried, no_foresight="A vector environment cannot be restored.")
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
        queued = config.mode == "scripted" and self.has_expert and not self.labels_live
        return config.labeling.workers if queued else 0

    def outline(self) -> Outline:
        described = {_ARGUMENT + name: value for name, value in self.arguments.items()}
        described |= {f"the {name} space": space for name, space in self.spaces.to_json().items()}
        fingerprint = {name: str(value) for name, value in (described | {TIME_LIMIT: self.time_limit}).items()}
        return Outline(self.spaces.to_json(), fingerprint, self.fps)
