"""Starting a run from an earlier run's policy."""

from dataclasses import dataclass
from typing import Self

from rondel.loading import load_policy
from rondel_core import settings
from rondel_core.config import RunConfig
from rondel_core.errors import InputError
from rondel_core.policies import checkpoint
from rondel_core.policies.base import Policy
from rondel_core.policies.kinds import create
from rondel_core.problem import Problem


@dataclass(frozen=True)
class Inheritance:
    policy: Policy

    @classmethod
    def of(cls, path: str) -> Self:
        return cls(load_policy(path).policy)

    def under(self, values: settings.Settings) -> settings.Settings:
        """The new run's settings, with the earlier policy's where they say nothing."""
        return settings.flatten({"policy": self.policy.config.model_dump()}) | values

    def fitted_to(self, config: RunConfig, problem: Problem | None) -> bytes:
        """Its weights in a policy for this run, whose spaces may have other bounds."""
        if problem is None:
            raise InputError("start_from needs the environment's spaces, which a remote one has not yet given.")
        policy = create(problem.spaces, config.policy)
        try:
            policy.load_state_dict(self.policy.state_dict())
        except RuntimeError as error:
            raise InputError(
                f"The policy in {config.start_from} does not fit this run. It is for {self.policy.spaces}, "
                f"with the settings {self.policy.config.model_dump(exclude_defaults=True)}."
            ) from error
        policy.reach = self.policy.reach
        return checkpoint.dumps(policy)
