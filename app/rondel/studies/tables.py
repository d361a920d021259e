"""A study's figures: their means over seeds, as files and in the terminal."""

import csv
import io
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from pydantic import Field
from rich.table import Table

from rondel.studies.design import Point, Study
from rondel.view import printable
from rondel_core.columns import Array
from rondel_core.files import replacing
from rondel_core.scoring import interval
from rondel_core.status import Report

_MOST_LINES = 6
_MOST_COLUMNS = 3


class Row(Report):
    task: str
    measure: str
    series: str
    against: str = Field(description="What `x` is.")
    x: int | float | str
    mean: float = Field(description="Geometric, for a measure that is plotted on a logarithmic axis.")
    low: float | None = Field(description="A 95% t interval over the seeds. It needs two.")
    high: float | None
    by_seed: dict[int, float]


class Findings(Report):
    """A study's table, and where its files are."""

    study: str
    size: str
    complete: bool
    rows: list[Row]
    folder: Path = Field(exclude=True)


def rows_of(study: Study, found: Mapping[tuple[str, int], Sequence[Point]]) -> list[Row]:
    """From the points of each task and seed."""
    values: dict[tuple[str, str, str, float | str], dict[int, float]] = defaultdict(dict)
    for (task, seed), points in found.items():
        for one in (*points, *study.derive(points)):
            values[task, one.measure, one.series, one.x][seed] = float(one.value)
    rows = []
    for task in dict.fromkeys(task for task, _ in found):
        for measure in study.measures:
            for (*key, series, x), by_seed in values.items():
                if key == [task, measure.name]:
                    mean, low, high = _summary(np.array(list(by_seed.values())), bool(measure.log))
                    place = {"task": task, "measure": measure.name, "series": series, "against": measure.x, "x": x}
                    rows.append(Row(**place, mean=mean, low=low, high=high, by_seed=by_seed))
    return rows


def _summary(values: Array, geometric: bool) -> tuple[float, float | None, float | None]:
    if not (geometric and (values > 0).all()):
        return interval(values)
    mean, low, high = interval(np.log(values))
    return math.exp(mean), None if low is None else math.exp(low), None if high is None else math.exp(high)


def save_tables(findings: Findings) -> None:
    with replacing(findings.folder / "results.json") as file:
        file.write(findings.model_dump_json(indent=1).encode())
    seeds = sorted({seed for row in findings.rows for seed in row.by_seed})
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*(name for name in Row.model_fields if name != "by_seed"), *(f"seed {seed}" for seed in seeds)])
    for row in findings.rows:
        task, *cells = row.model_dump(exclude={"by_seed"}).values()
        # A task is named after the user's environment, and a spreadsheet must not take that for a formula.
        writer.writerow([task if task[:1].isalnum() else f"'{task}", *cells, *map(row.by_seed.get, seeds)])
    with replacing(findings.folder / "results.csv") as file:
        file.write(text.getvalue().encode("utf-8-sig"))


def terminal_tables(rows: Sequence[Row]) -> list[Table]:
    """One for each task and measure. Of a long curve, some evenly spaced points stand for the rest."""
    groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        groups[row.task, row.measure].append(row)
    tables = []
    for (task, measure), group in groups.items():
        cells = {(row.series, row.x if isinstance(row.x, str) else f"{row.x:g}"): _shown(row) for row in group}
        series, xs = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
        if len(series) <= _MOST_COLUMNS:
            lines = [[x, *(cells.get((one, x), "-") for one in series)] for x in _some(xs, _MOST_LINES)]
        else:
            xs = _some(xs, _MOST_COLUMNS - 1)
            lines, series = [[one, *(cells.get((one, x), "-") for x in xs)] for one in series], xs
        title = printable(f"\n{task}: {measure}")
        table = Table(group[0].against, *series, title=title, title_justify="left", title_style="bold", box=None)
        table.min_width = len(title)
        for line in lines:
            table.add_row(*line)
        tables.append(table)
    return tables


def _some(names: list[str], most: int) -> list[str]:
    return [names[index] for index in np.unique(np.linspace(0, len(names) - 1, most).round().astype(int))]


def _shown(row: Row) -> str:
    mean, *ends = (
        f"{one:,.0f}" if abs(one) >= 100 else f"{one:.3g}" for one in (row.mean, row.low, row.high) if one is not None
    )
    return f"{mean} [{', '.join(ends)}]" if ends else mean
