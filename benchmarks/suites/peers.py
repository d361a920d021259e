"""Time and labels to a score of 0.95: Rondel beside imitation and rsl_rl."""

import statistics
from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.judge import PASS_MARK
from benchmarks.peers.launch import install, run_peer
from benchmarks.runs import run_rondel
from benchmarks.tables import Trial, advantage, grouped, median_cost, show_ratio, table, verdict
from benchmarks.tasks import Task

TASKS = ("HalfCheetah-v4", "Walker2d-v4", "Hopper-v4", "Ant-v4")
WHOLE_COMMAND_TASKS = TASKS[:2]
RONDEL = "Rondel"
SECONDS_TARGET = 5.0
LABELS_TARGET = 2.5
WHOLE_COMMAND_TARGET = 2.5


def measure(bench: Bench) -> Iterator[Trial]:
    for peer in bench.peers:
        install(peer)
    # The tools take turns, so that a machine whose speed drifts treats them alike.
    for task, seed in bench.cases(TASKS):
        case, confirm = {"task": task.name, "seed": seed}, task.name in WHOLE_COMMAND_TASKS
        yield case | {"tool": RONDEL} | _rondel(bench, task, seed, confirm)
        for peer in bench.peers:
            yield case | {"tool": peer} | run_peer(bench, peer, task, seed, confirm)


def report(trials: list[Trial]) -> str:
    whole = [trial for trial in trials if trial["task"] in WHOLE_COMMAND_TASKS]
    return (
        _mean_table("Collect + train time to a score of 0.95", trials, "seconds", "{:.2f} s", SECONDS_TARGET)
        + _mean_table("Labels to a score of 0.95", trials, "labels", "{:,.0f}", LABELS_TARGET)
        + _whole_command_table(whole)
    )


def _rondel(bench: Bench, task: Task, seed: int, confirm: bool) -> Trial:
    run = bench.default_run(task, seed)
    trial = run.first_pass | {"status": run.status}
    if confirm:
        whole = run_rondel(task, seed, bench.scratch, f"--target-score {PASS_MARK}")
        trial |= {
            "confirmed": whole.status["target_reached"],
            "whole_seconds": whole.wall_seconds,
            "whole_status": whole.status,
        }
    return trial


def _mean_table(title: str, trials: list[Trial], key: str, template: str, target: float) -> str:
    tools = list(grouped(trials, "tool"))
    compared = {task: _compare(its, key, "reached", template) for task, its in grouped(trials, "task").items()}
    rows = [[task, *cells] for task, (cells, _) in compared.items()]
    if len(tools) < 2:
        return table(title, ["Task", *tools], rows)
    ratios = [ratio for _, ratio in compared.values()]
    rows = [[*row, show_ratio(ratio), "", ""] for row, ratio in zip(rows, ratios, strict=True)]
    mean = None if None in ratios else statistics.geometric_mean(ratios)
    met = verdict(mean is not None and mean >= target)
    rows.append(["Geometric mean", *[""] * len(tools), show_ratio(mean), f"{target:g}x", met])
    return table(title, ["Task", *tools, "Best peer / Rondel", "Target", ""], rows)


def _whole_command_table(trials: list[Trial]) -> str:
    tools = list(grouped(trials, "tool"))
    rows = []
    for task, its in grouped(trials, "task").items():
        cells, ratio = _compare(its, "whole_seconds", "confirmed", "{:.1f} s")
        if len(tools) > 1:
            met = verdict(ratio is not None and ratio >= WHOLE_COMMAND_TARGET)
            cells += [show_ratio(ratio), f"{WHOLE_COMMAND_TARGET:g}x", met]
        rows.append([task, *cells])
    comparison = ["Best peer / Rondel", "Target", ""] if len(tools) > 1 else []
    return table("Whole command to a confirmed 0.95", ["Task", *tools, *comparison], rows)


def _compare(trials: list[Trial], key: str, reached: str, template: str) -> tuple[list[str], float | None]:
    """Each tool's median on one task, and Rondel's advantage over the peer that is best by this measure."""
    costs = {tool: median_cost(its, key, reached) for tool, its in grouped(trials, "tool").items()}
    cells = [cost.show(template) for cost in costs.values()]
    ours = costs.pop(RONDEL)
    return cells, advantage(ours, min(costs.values(), key=lambda cost: cost.value)) if costs else None
