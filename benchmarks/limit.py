"""The most steps per second that this machine can simulate, with nothing else to do."""

import itertools
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

from benchmarks.simulators import CORES, Array, MakeEnv
from benchmarks.tasks import Task

EPISODES = 4
SECONDS = 3.0
HEAD_START_SECONDS = 1.0


def bare_steps_per_second(task: Task) -> float:
    """Replays the expert's episodes through the unwrapped environment, on all cores at once."""
    episodes = {seed: task.expert_episode(seed)[1] for seed in range(EPISODES)}
    start_at = time.time() + HEAD_START_SECONDS
    # A copy without the loaded expert, which cannot be sent to another process.
    make_env = Task(task.name, task.expert).make_env
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("fork")) as pool:
        rates = [pool.submit(_replay, make_env, episodes, start_at) for _ in range(CORES)]
        return sum(rate.result() for rate in rates)


def _replay(make_env: MakeEnv, episodes: dict[int, Array], start_at: float) -> float:
    env = make_env().unwrapped
    time.sleep(max(0.0, start_at - time.time()))
    steps, started, queue = 0, time.perf_counter(), itertools.cycle(episodes.items())
    while (elapsed := time.perf_counter() - started) < SECONDS:
        seed, actions = next(queue)
        env.reset(seed=seed)  # From the same seed, the same actions retrace the expert's episode.
        for action in actions:
            env.step(action)
        steps += len(actions)
    return steps / elapsed
