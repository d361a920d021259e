"""A study's figures: their means over seeds, as files and in the terminal."""

import csv
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from pydantic import Field
from rich.table import Table

from rondel.studies.design import Point, Study
from rondel.view import printable
from rondel_core.files import replacing
from rondel_core.scoring import interval
from rondel_core.status import Report

_MOST_COLUMNS = 6


class Row(Report):
    task: str
    measure: str
    series: str
    against: str = Field(description="What `x` is.")
    x: int | float | str
    mean: float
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
                    mean, low, high = interval(np.array(list(by_seed.values())))
                    place = {"task": task, "measure": measure.name, "series": series, "against": measure.x, "x": x}
                    rows.append(Row(**place, mean=mean, low=low, high=high, by_seed=by_seed))
    return rows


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
        xs = list(dict.fromkeys(row.x for row in group))
        xs = [xs[index] for index in np.unique(np.linspace(0, len(xs) - 1, _MOST_COLUMNS).round().astype(int))]
        cells = {(row.series, row.x): _shown(row) for row in group}
        series = list(dict.fromkeys(row.series for row in group))
        title = printable(f"\n{task}: {measure}")
        table = Table(group[0].against, *series, title=title, title_justify="left", title_style="bold", box=None)
        table.min_width = len(title)
        for x in xs:
            table.add_row(x if isinstance(x, str) else f"{x:g}", *(cells.get((one, x), "-") for one in series))
        tables.append(table)
    return tables


def _shown(row: Row) -> str:
    mean = f"{row.mean:,.0f}" if abs(row.mean) >= 1000 else f"{row.mean:.3g}"
    if row.high is None:
        return mean
    half = row.high - row.mean
    return f"{mean} ± {half:,.0f}" if half >= 10 else f"{mean} ± {half:.2g}"
