"""What every area measures, and the table that shows it."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.tables import Trial, table, verdict

MOST_RATIO = 2
_HEADER = ("Feature", "Interface", "Usual", "10×", "Limit", "The limit is", "Ratio", "Peak MB", "Target")


@dataclass(frozen=True)
class Timing:
    seconds: float
    limit_seconds: float
    peak_bytes: int


@dataclass(frozen=True)
class Row:
    feature: str
    interface: str
    limit: str
    timings: Sequence[Timing]
    """At the usual size and, if the feature has a size, at ten times that."""
    most_seconds: float | None = None
    most_growth: float | None = None
    """Of the peak memory, from one size to the other."""


def render(title: str, rows: Sequence[Trial]) -> str:
    return table(title, _HEADER, [_cells(row, [Timing(**one) for one in row["timings"]]) for row in rows])


def _cells(row: Trial, timings: list[Timing]) -> list[str]:
    usual, tenfold, *_ = (*(_duration(one.seconds) for one in timings), "")
    targets = []
    if most := row["most_seconds"]:
        targets.append(f"{most:g} s: {verdict(all(one.seconds < most for one in timings))}")
    if most := row["most_growth"]:
        targets.append(f"{most:g}× the memory: {verdict(timings[1].peak_bytes <= most * timings[0].peak_bytes)}")
    return [
        row["feature"],
        row["interface"],
        usual,
        tenfold,
        ", ".join(_duration(one.limit_seconds) for one in timings),
        row["limit"],
        ", ".join(_ratio(one.seconds / one.limit_seconds) for one in timings),
        ", ".join(f"{one.peak_bytes / 1e6:.0f}" for one in timings),
        "; ".join(targets),
    ]


def _ratio(ratio: float) -> str:
    return f"**{ratio:.1f}**" if round(ratio, 1) > MOST_RATIO else f"{ratio:.1f}"


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-4 else (1e6, "µs")
    return f"{seconds * scale:.{2 if seconds * scale < 10 else 0}f} {unit}"
