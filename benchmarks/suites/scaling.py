"""Labels per second from 1 to 32 rollout actors, with an environment and an expert that sleep."""

import json
from collections.abc import Iterator

from benchmarks import stand_ins
from benchmarks.bench import Bench
from benchmarks.commands import run
from benchmarks.runs import RONDEL
from benchmarks.tables import Trial, table, verdict

TASKS = ()
ACTORS = (1, 2, 4, 8, 16, 32)
TARGET = 0.85
STEPS_EACH = 250


def measure(bench: Bench) -> Iterator[Trial]:
    for actors in ACTORS:
        folder = bench.scratch / f"scaling-{actors}"
        settings = {
            "env": f"{stand_ins.__name__}:Sleepy",
            "expert": f"{stand_ins.__name__}:sleepy_expert",
            "max_episode_steps": 10,
            "workers": actors,
            "labeling.workers": actors,
            "labels_per_round": actors * STEPS_EACH,
            "demonstration_labels": actors,
            "rounds": 3,
            "evaluation.episodes": actors,
            "rollout.cpus": 0.01,
            "labeling.cpus": 0.01,
        }
        run([*RONDEL, "run", "--out", folder, *(f"--set={key}={value}" for key, value in settings.items())])
        rounds = json.loads(run([*RONDEL, "status", folder, "--json"]))["rounds"][1:]
        rate = sum(one["labels"] for one in rounds) / sum(one["seconds"]["collect"] for one in rounds)
        yield {"actors": actors, "rate": rate}


def report(trials: list[Trial]) -> str:
    shares = [trial["rate"] / (trial["actors"] * trials[0]["rate"]) for trial in trials]
    rows = [
        [trial["actors"], f"{trial['rate']:.1f}", f"{share:.0%}", verdict(share >= TARGET)]
        for trial, share in zip(trials, shares, strict=True)
    ]
    return table(
        "Scaling", ["Rollout actors, and as many experts", "Labels a second", "Of linear", f"{TARGET:.0%}"], rows
    )
