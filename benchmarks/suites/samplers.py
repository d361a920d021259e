"""One action from `energy` and from `diffusion` on one core, with our sampler settings and with the papers'."""

import statistics
import time
from collections.abc import Iterator

import rondel
from benchmarks.bench import Bench
from benchmarks.judge import HELD_OUT_SEEDS
from benchmarks.runs import run_rondel
from benchmarks.tables import Trial, grouped, show_ratio, table, verdict
from benchmarks.tasks import FORK, Task
from rondel_core.policies.player import Player
from rondel_workers.local_pool import torch_threads

TASKS = (FORK,)
PAPERS = {"energy": {"samples": 16_384, "iterations": 3}, "diffusion": {"iterations": 100}}
EPISODES = 100
MILLISECONDS_TARGET = 5
RATIO_TARGET = 5
SUCCESS_TOLERANCE = 0.01


def measure(bench: Bench) -> Iterator[Trial]:
    for task, seed in bench.cases(TASKS):
        for kind, papers in PAPERS.items():
            folder = run_rondel(task, seed, bench.scratch, f"--policy {kind} --workers 0").folder
            ours, theirs = (_play(task, rondel.load_policy(folder, **acting)) for acting in ({}, papers))
            yield {"kind": kind, "seed": seed} | ours | {f"papers_{name}": value for name, value in theirs.items()}


def _play(task: Task, player: Player) -> Trial:
    """Through `predict`, one observation at a time."""
    env, seconds, successes = task.make_env(), [], 0.0
    with torch_threads(1):
        for seed in range(HELD_OUT_SEEDS.start, HELD_OUT_SEEDS.start + EPISODES):
            (observation, _), ended = env.reset(seed=seed), False
            while not ended:
                began = time.perf_counter()
                action, _ = player.predict(observation)
                seconds.append(time.perf_counter() - began)
                observation, reward, terminated, truncated, _ = env.step(action)
                successes, ended = successes + reward, terminated or truncated
    return {"milliseconds": 1000 * statistics.fmean(seconds), "success": successes / EPISODES}


def report(trials: list[Trial]) -> str:
    rows = []
    for kind, its in grouped(trials, "kind").items():
        ours, theirs = (statistics.median(one[key] for one in its) for key in ("milliseconds", "papers_milliseconds"))
        success, papers = (statistics.fmean(one[key] for one in its) for key in ("success", "papers_success"))
        met = ours < MILLISECONDS_TARGET and theirs / ours >= RATIO_TARGET and success >= papers - SUCCESS_TOLERANCE
        cells = [f"{ours:.2f} ms, {success:.1%}", f"{theirs:.2f} ms, {papers:.1%}"]
        rows.append([kind, *cells, show_ratio(theirs / ours), verdict(met)])
    target = f"Under {MILLISECONDS_TARGET} ms and {RATIO_TARGET}x, at equal success"
    return table("One action on one core, and success on fork", ["Kind", "Default", "Paper's", "Ratio", target], rows)
