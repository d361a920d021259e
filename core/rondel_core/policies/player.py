"""A trained policy as its users call it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rondel_core.columns import Array
from rondel_core.errors import InputError
from rondel_core.policies.acting import Acting
from rondel_core.policies.pilot import Pilot
from rondel_core.spaces import shape_of

if TYPE_CHECKING:
    from rondel_core.policies.base import Policy


@dataclass(frozen=True)
class State:
    """What `predict` remembers of the episodes under way. Each call changes it in place."""

    pilot: Pilot
    steps: Array


class Player:
    def __init__(self, acting: Acting) -> None:
        self.acting = acting
        self.observation_space = acting.spaces.observation
        self.action_space = acting.spaces.action

    @property
    def policy(self) -> "Policy":
        """The torch module."""
        return self.acting.in_torch().eval()

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Array | None = None,
        deterministic: bool = True,
    ) -> tuple[Any, Any]:
        """The action for one observation, or the actions for a batch, and the state, as in Stable-Baselines3.

        With history or chunks, give back the state that the last call returned. None starts new episodes, as
        does `episode_start` for the rows where it is true.
        """
        spaces = self.acting.spaces
        try:
            values = {
                name: np.array(value, spaces.leaves[name].dtype) for name, value in spaces.split(observation).items()
            }
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"The observation does not fit {spaces.observation}: {error!r}.") from error
        name, first = next(iter(values.items()))
        batch = first.shape[:1] if first.ndim > len(shape_of(spaces.leaves[name])) else ()
        for name, value in values.items():
            shape = shape_of(spaces.leaves[name])
            if value.shape != (*batch, *shape):
                raise InputError(
                    f"The policy takes {name} of shape {shape}, or a batch of them, but got {value.shape}."
                )
        columns = values if batch else {name: value[None] for name, value in values.items()}
        if fault := spaces.first_fault(columns):
            raise InputError(f"The policy was given {fault[1]}.")
        rows = batch[0] if batch else 1
        remembers = self.acting.config.remembers
        now = state if remembers and state is not None else State(Pilot(self.acting, rows), np.zeros(rows, np.int64))
        if not (isinstance(now, State) and len(now.steps) == rows):
            raise InputError(f"The state is not one that this policy returned for a batch of {rows}.")
        if remembers and episode_start is not None:
            if np.size(episode_start) not in (1, rows):
                raise InputError(f"episode_start needs {rows} values, but has {np.size(episode_start)}.")
            now.steps[np.broadcast_to(np.ravel(episode_start), rows).astype(bool)] = 0
        actions = now.pilot.act(columns, now.steps, np.arange(rows), deterministic)
        now.steps[:] += 1
        return (actions if batch else actions[0]), (now if remembers else state)
