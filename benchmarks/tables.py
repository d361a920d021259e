"""Medians of trials, and Markdown to show them."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

Trial: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Cost:
    """What it took to reach a score. If it is `over`, the score was not reached and this is a lower bound."""

    value: float
    over: bool

    def show(self, template: str) -> str:
        return ("over " if self.over else "") + template.format(self.value)


def median_cost(trials: Sequence[Trial], key: str, reached: str = "reached") -> Cost:
    """The median, which is a lower bound if it would be higher had the trials that gave up gone on."""
    value = statistics.median(trial[key] for trial in trials)
    at_most = statistics.median(trial[key] if trial[reached] else float("inf") for trial in trials)
    return Cost(value, at_most > value)


def advantage(ours: Cost, theirs: Cost) -> float | None:
    """How many times lower our cost is. Giving up early must not look like a win, so that has no ratio."""
    return None if ours.over else theirs.value / ours.value


def show_ratio(ratio: float | None) -> str:
    return "not reached" if ratio is None else f"{ratio:.2f}x"


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def grouped(trials: Iterable[Trial], key: str) -> dict[str, list[Trial]]:
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(trial[key], []).append(trial)
    return groups


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """A titled table, or nothing if there are no rows."""
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join([f"### {title}", "", *lines, "", ""]) if rows else ""
