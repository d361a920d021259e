"""An environment and an expert that are known to fit each other."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rondel_core.config import RunConfig
from rondel_core.environments import Env, EnvSource, time_limit
from rondel_core.errors import blaming
from rondel_core.experts.base import Expert
from rondel_core.experts.loading import load_expert
from rondel_core.fleet import Fleet
from rondel_core.spaces import Spaces


@dataclass(frozen=True)
class Problem:
    """All that a worker needs to make its own environments and expert."""

    env: EnvSource
    expert: str | Callable[..., Any]
    spaces: Spaces
    time_limit: int | None
    arguments: dict[str, Any]
    """The plain values that a registered environment was made with, to notice a change on resuming."""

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
            return cls(source, expert or config.expert, spaces, time_limit(sample), arguments)

    def fleet(self, size: int) -> Fleet:
        return Fleet(self.env, self.spaces, size)

    def load_expert(self) -> Expert:
        return load_expert(self.expert, self.spaces, self.time_limit)

    def try_out(self) -> None:
        """Let the expert drive one step, so that a misfit shows before anything is stored."""
        slots = np.arange(1)
        with closing(self.fleet(1)) as fleet:
            fleet.reset(0, seed=0)
            fleet.step(slots, self.load_expert().act(*fleet.observe(slots)))

    def fingerprint(self) -> dict[str, str]:
        """What must stay the same for old labels to keep their meaning."""
        described = {f"the argument {name}": value for name, value in self.arguments.items()}
        described |= {f"the {name} space": space for name, space in self.spaces.to_json().items()}
        return {name: str(value) for name, value in (described | {"the time limit": self.time_limit}).items()}
