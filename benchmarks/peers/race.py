"""Times a peer's rounds and judges its policy between them."""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from benchmarks.judge import PASS_MARK, SLOTS, Yardstick, judge
from benchmarks.peers.job import Job, Start
from benchmarks.peers.tuning import tune
from benchmarks.simulators import Act, Simulators

CHARGED_GROWTH = 1.25
"""Frequent judging finds the first pass precisely, but a user would not pay for all of it. The whole command
is charged for a failed judgement only when the clock has grown by this factor since the last one charged."""


def main(start: Start) -> None:
    """Does the job given on the command line and leaves `result.json` in its folder."""
    job = Job(**json.loads(sys.argv[1]))
    expert = load_onnx(job.expert)
    if job.held_out is None:
        result = tune(job, start, expert)
    else:
        with Simulators(job.make_env, SLOTS) as simulators:
            result = _race(job, simulators, *start(job, expert))
    Path(job.folder, "result.json").write_text(json.dumps(result))


def load_onnx(path: str) -> Act:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    name = session.get_inputs()[0].name
    return lambda observations: session.run(None, {name: observations.astype(np.float32, copy=False)})[0]


def _race(job: Job, simulators: Simulators, policy: Act, rounds: Iterator[int]) -> dict[str, Any]:
    result: dict[str, Any] = {"reached": False, "confirmed": False, "curve": []}
    clock = charged_at = 0.0
    overhead = time.time() - job.launched_at
    while True:
        started = time.perf_counter()
        labels = next(rounds)
        clock += time.perf_counter() - started
        if not result["reached"]:
            result |= {"seconds": min(clock, job.cap_seconds), "labels": labels}
        if clock > job.cap_seconds:
            break

        started = time.perf_counter()
        score = judge(simulators, policy, Yardstick(**job.held_out))
        result["curve"].append({"seconds": clock, "labels": labels, "score": score})
        if score >= PASS_MARK:
            result["reached"] = True
            if job.fresh is None:
                break
            result["confirmed"] = judge(simulators, policy, Yardstick(**job.fresh)) >= PASS_MARK
        if score >= PASS_MARK or clock >= max(1.0, CHARGED_GROWTH * charged_at):
            overhead += time.perf_counter() - started
            charged_at = clock
        if result["confirmed"]:
            break
    return result | {"whole_seconds": overhead + min(clock, job.cap_seconds) if job.fresh else None}
