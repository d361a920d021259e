"""What the harness hands to a peer's process, and what a peer's script provides."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import gymnasium

from benchmarks.simulators import Act


@dataclass(frozen=True)
class Job:
    """One trial. It travels as JSON."""

    env: str
    expert: str  # An ONNX file.
    folder: str
    seed: int = 0
    threads: int = 1  # For torch.
    subprocesses: bool = False  # Whether the environments are spread over processes.
    trains: bool = True  # If not, the job is to time collecting alone, which only rsl_rl can.
    cap_seconds: float = 0.0
    held_out: dict[str, Any] | None = None  # A `Yardstick`. Without one, the job is to tune and not to race.
    fresh: dict[str, Any] | None = None  # Another, when the whole command is being timed.
    launched_at: float = 0.0

    def make_env(self) -> gymnasium.Env[Any, Any]:
        return gymnasium.make(self.env, disable_env_checker=True)


Learner: TypeAlias = tuple[Act, Iterator[int]]
"""The policy in training, and its rounds: each `next` collects, trains and gives the labels used so far."""

Start: TypeAlias = Callable[[Job, Act], Learner]
"""Sets a peer up to learn from the given expert."""
