"""200 seeded faults on a cluster of test hosts, with a ledger of acknowledged labels. It needs root."""

import statistics
from collections import Counter
from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.tables import Trial, grouped, table
from tests.cluster import faults

TASKS = ()
RUNS, FAULTS_IN_A_RUN = 8, 25


def measure(bench: Bench) -> Iterator[Trial]:
    for seed in bench.seeds:
        for index, planned in enumerate(faults.plan(seed, RUNS, FAULTS_IN_A_RUN)):
            with faults.cluster(1000 * seed + index) as cluster:
                # Every other run is overlapped.
                yield {"seed": seed, "run": index} | cluster.carry_out("run", planned, staleness=index % 2)


def report(trials: list[Trial]) -> str:
    struck, audit = [fault for trial in trials for fault in trial["faults"]], Counter[str]()
    for trial in trials:
        audit.update(trial["audit"])
    rows = [
        [
            kind.replace("_", " "),
            len(its),
            len({fault["phase"] for fault in its}),
            sum(fault["resumed"] for fault in its),
            f"{statistics.median(seconds := [fault['seconds'] for fault in its]):.0f} s, {max(seconds):.0f} s",
        ]
        for kind, its in sorted(grouped(struck, "kind").items())
    ]
    header = ["Fault", "Struck", "In phases, of 5", "Took a resume", "Until going on again: median, worst"]
    counts = [[name, f"{count:,}"] for name, count in audit.items()]
    return table("Faults", header, rows) + table(f"Audit of {len(trials)} finished runs", ["What", "Count"], counts)
