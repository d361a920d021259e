"""Runs benchmark suites: Markdown on standard output, progress on standard error, JSON and plots in results/."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import mujoco

from benchmarks import breadth
from benchmarks.bench import Bench
from benchmarks.commands import HERE, BenchmarkError
from benchmarks.machine import describe_machine
from benchmarks.peers.plot import save_plot
from benchmarks.suites import (
    ceiling,
    cloning,
    console,
    endurance,
    faults,
    peers,
    person,
    pixels,
    quality,
    samplers,
    scaling,
    selection,
    throughput,
    unseen,
)
from benchmarks.tables import Trial
from benchmarks.tasks import NAMES, Task

SUITES = {
    "peers": peers,
    "throughput": throughput,
    "quality": quality,
    "unseen": unseen,
    "cloning": cloning,
    "person": person,
    "selection": selection,
    "console": console,
    "pixels": pixels,
    "samplers": samplers,
    "scaling": scaling,
    "ceiling": ceiling,
    "endurance": endurance,
    "faults": faults,
    "breadth": breadth,
}
PEERS = ("imitation", "rsl_rl")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="suites:\n" + "\n".join(f"  {name:12}{suite.__doc__}" for name, suite in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="+", choices=SUITES, metavar="SUITE", help="see below")
    add("--experts", type=Path, metavar="DIR", help="the folder of expert files, for tasks that are not built in")
    add("--seeds", nargs="+", type=int, default=[0, 1, 2], metavar="N", help="default: 0 1 2")
    add("--tasks", nargs="+", choices=NAMES, default=NAMES, metavar="TASK", help="default: %(choices)s")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="default: both; none runs Rondel alone")
    add("--cap", type=float, default=60, metavar="SECONDS", help="of a peer's collect + train; default: 60")
    add(
        "--only",
        nargs="+",
        choices=breadth.AREAS,
        default=breadth.AREAS,
        metavar="AREA",
        help="of breadth: %(choices)s",
    )
    return parser.parse_args()


def run_suites(arguments: argparse.Namespace) -> None:
    wanted = set(arguments.tasks) & {task for name in arguments.suites for task in SUITES[name].TASKS}
    if not wanted and any(SUITES[name].TASKS for name in arguments.suites):
        raise BenchmarkError(f"None of these suites runs {', '.join(arguments.tasks)}.")
    tasks = [Task.find(name, arguments.experts) for name in NAMES if name in wanted]
    path = HERE / "results" / time.strftime("%Y%m%d-%H%M%S.json")
    path.parent.mkdir(exist_ok=True)
    trials: dict[str, list[Trial]] = {name: [] for name in arguments.suites}
    results = {"arguments": sys.argv[1:], "machine": describe_machine(), "trials": trials}
    seeds = ", ".join(map(str, arguments.seeds))
    print(f"Measured on {results['machine']}. Medians are over seeds {seeds}.\n", flush=True)

    # Not the system's temporary folder, which may be in memory, where a durable write costs nothing.
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        bench = Bench(tasks, arguments.seeds, arguments.peers, arguments.cap, Path(scratch))
        for name in trials:
            more = (arguments.only, arguments.experts) if name == "breadth" else ()
            for trial in SUITES[name].measure(bench, *more):
                trials[name].append(trial)
                path.write_text(json.dumps(results, indent=1))
                print(name, _summary(trial), file=sys.stderr)
            print(SUITES[name].report(trials[name]), end="", flush=True)
            if name == "peers":
                save_plot(trials[name], path.with_suffix(".png"))
    print(f"Raw results: {path}", file=sys.stderr)


def _summary(trial: Trial) -> str:
    plain = {key: value for key, value in trial.items() if isinstance(value, str | int | float)}
    return " ".join(f"{key}={round(x, 3) if isinstance(x, float) else x}" for key, x in plain.items())


def _show_mujoco_warning(message: str) -> None:
    # Gymnasium's HalfCheetah draws this one for every copy made, which would bury the progress lines.
    if "is deprecated" not in message:
        print(f"MuJoCo: {message}", file=sys.stderr)


if __name__ == "__main__":
    mujoco.set_mju_user_warning(_show_mujoco_warning)
    try:
        run_suites(parse_arguments())
    except BenchmarkError as error:
        sys.exit(str(error))
