"""Every feature through each interface, at its usual size and at ten times that, beside its limit."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.breadth import collection, commands, console, exports, grpc_calls, http_calls, imports, policies, starts
from benchmarks.breadth.rows import render
from benchmarks.breadth.stage import Stage
from benchmarks.tables import Trial, grouped

TASKS = ()
AREAS = {
    "commands": commands,
    "starts": starts,
    "policies": policies,
    "collection": collection,
    "exports": exports,
    "imports": imports,
    "http": http_calls,
    "grpc": grpc_calls,
    "console": console,
}


def measure(bench: Bench, areas: Sequence[str], experts: Path | None) -> Iterator[Trial]:
    stage = Stage(bench.scratch, experts)
    if "collection" in areas:
        collection.require(stage)
    for area in areas:
        for row in AREAS[area].measure(stage):
            yield {"area": area} | asdict(row)


def report(trials: list[Trial]) -> str:
    return "".join(render(AREAS[area].TITLE, rows) for area, rows in grouped(trials, "area").items())
