"""Many copies of one environment, stepped together on every core. Peers import this too."""

import multiprocessing
import os
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, Self, TypeAlias

import gymnasium
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
MakeEnv: TypeAlias = Callable[[], gymnasium.Env[Any, Any]]
Act: TypeAlias = Callable[[Array], Array]
"""A batch of observations to a batch of actions."""

CORES = len(os.sched_getaffinity(0))


class Simulators:
    """Slots dealt out in turn to this process and to one forked process for each further core.

    A slot whose episode ends starts the next one at once.
    """

    def __init__(self, make_env: MakeEnv, count: int, processes: int = CORES) -> None:
        self._stride = min(processes, count)
        self._pipes: list[Connection] = []
        self._children = []
        context = multiprocessing.get_context("fork")
        for first in range(1, self._stride):
            ours, theirs = context.Pipe()
            size = len(range(first, count, self._stride))
            child = context.Process(target=_serve, args=(theirs, ours, make_env, size), daemon=True)
            child.start()
            theirs.close()
            self._pipes.append(ours)
            self._children.append(child)
        self._local = _Shard(make_env, len(range(0, count, self._stride)))
        self.action_space = self._local.envs[0].action_space

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for child in self._children:
            child.terminate()
            child.join()

    def reset(self, seeds: Sequence[int]) -> Array:
        """Starts an episode in each of the first `len(seeds)` slots."""
        return self._call("reset", np.asarray(seeds))[0]

    def step(self, actions: Array, live: Array) -> list[Array]:
        """Observations, rewards and episode ends. Slots that are not `live` stand still and earn nothing."""
        if isinstance(self.action_space, gymnasium.spaces.Box):
            actions = actions.clip(self.action_space.low, self.action_space.high)
        return self._call("step", actions, live)

    def _call(self, method: str, *columns: Array) -> list[Array]:
        count = len(columns[0])
        busy = self._pipes[: count - 1]
        for first, pipe in enumerate(busy, 1):
            pipe.send((method, [column[first :: self._stride] for column in columns]))
        answers = [getattr(self._local, method)(*(column[:: self._stride] for column in columns))]
        answers += [pipe.recv() for pipe in busy]
        merged = [np.empty((count, *column.shape[1:]), column.dtype) for column in answers[0]]
        for first, answer in enumerate(answers):
            for whole, part in zip(merged, answer, strict=True):
                whole[first :: self._stride] = part
        return merged


class _Shard:
    def __init__(self, make_env: MakeEnv, count: int) -> None:
        self.envs = [make_env() for _ in range(count)]

    def reset(self, seeds: Array) -> list[Array]:
        self.observations = np.stack([self.envs[i].reset(seed=int(seed))[0] for i, seed in enumerate(seeds)])
        return [self.observations]

    def step(self, actions: Array, live: Array) -> list[Array]:
        rewards, ended = np.zeros(len(live)), np.zeros(len(live), bool)
        for i in np.flatnonzero(live).tolist():
            observation, rewards[i], terminated, truncated, _ = self.envs[i].step(actions[i])
            ended[i] = done = terminated or truncated
            self.observations[i] = self.envs[i].reset()[0] if done else observation
        return [self.observations, rewards, ended]


def _serve(pipe: Connection, parent_end: Connection, make_env: MakeEnv, count: int) -> None:
    parent_end.close()  # Or the parent's death would never show as the end of the pipe.
    shard = _Shard(make_env, count)
    while True:
        try:
            method, columns = pipe.recv()
        except EOFError:
            return
        pipe.send(getattr(shard, method)(*columns))
