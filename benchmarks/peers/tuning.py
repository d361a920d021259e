"""Finds how a peer best uses this machine's cores, which differs between machines and between tasks."""

import time
from dataclasses import replace
from typing import Any

from benchmarks.peers.job import Job, Start
from benchmarks.simulators import CORES, Act

SECONDS = 2.0


def tune(job: Job, start: Start, expert: Act) -> dict[str, Any]:
    """Tries environments in subprocesses, then a torch thread per core, and keeps each if it is quicker."""
    _labels_per_second(job, start, expert)  # The first use of everything is slower.
    one_core = best = _labels_per_second(job, start, expert)
    for change in ({"subprocesses": True}, {"threads": CORES}):
        candidate = replace(job, **change)
        if (rate := _labels_per_second(candidate, start, expert)) > best:
            job, best = candidate, rate
    return {"layout": {"threads": job.threads, "subprocesses": job.subprocesses}, "one_core": one_core, "best": best}


def _labels_per_second(job: Job, start: Start, expert: Act) -> float:
    _, rounds = start(job, expert)
    labels, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < SECONDS:
        labels = next(rounds)
    return labels / elapsed
