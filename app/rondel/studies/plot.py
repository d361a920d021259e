"""A study's figures as one picture: a row of panels for each task, with means and their intervals."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter, ScalarFormatter

from rondel.studies.design import Measure, Study
from rondel.studies.tables import Findings, Row
from rondel_core.files import replacing

_COLOURS = {"cloning": "#d97706", "DAgger": "#2563eb", "expert": "#15803d", "zero action": "#6b7280"}
_SPARE = ("#15803d", "#9333ea", "#db2777")
_PANEL_INCHES = (4.2, 3.1)


def save_plot(study: Study, findings: Findings) -> None:
    measures = [measure for measure in study.measures if measure.plotted]
    tasks = list(dict.fromkeys(row.task for row in findings.rows))
    names = list(dict.fromkeys(row.series for row in findings.rows))
    colours = dict(zip([name for name in names if name not in _COLOURS], _SPARE, strict=False)) | _COLOURS
    panels = [(task, measure) for task in tasks for measure in measures]
    columns = len(measures) if len(measures) > 1 else len(tasks)
    size = (_PANEL_INCHES[0] * max(columns, 1.5), _PANEL_INCHES[1] * len(panels) / columns + 0.9)
    figure = Figure(figsize=size, layout="constrained")
    legend: dict[str, Artist] = {}
    for axes, (task, measure) in zip(
        figure.subplots(len(panels) // columns, columns, squeeze=False).flat, panels, strict=True
    ):
        _panel(
            axes, measure, [row for row in findings.rows if (row.task, row.measure) == (task, measure.name)], colours
        )
        axes.set_title(task, loc="left", fontweight="bold", fontsize=10, parse_math=False)
        handles, labels = axes.get_legend_handles_labels()
        legend |= dict(zip(labels, handles, strict=True))
    seeds = max(len(row.by_seed) for row in findings.rows)
    figure.suptitle(
        f"{findings.study}: " + (f"means of {seeds} seeds, with 95% intervals" if seeds > 1 else "one seed")
    )
    if len(legend) > 1:
        figure.legend(legend.values(), list(legend), loc="outside lower center", ncols=len(legend), frameon=False)
    with replacing(findings.folder / "plot.png") as file:
        figure.savefig(file, format="png", dpi=100)


def _panel(axes: Axes, measure: Measure, rows: Sequence[Row], colours: dict[str, str]) -> None:
    series = list(dict.fromkeys(row.series for row in rows))
    kinds = list(dict.fromkeys(row.x for row in rows if isinstance(row.x, str)))
    for index, name in enumerate(series):
        own = [row for row in rows if row.series == name]
        if kinds:
            places = np.array([kinds.index(str(row.x)) for row in own]) + 0.8 * ((index + 0.5) / len(series) - 0.5)
            axes.bar(places, [row.mean for row in own], 0.75 / len(series), color=colours[name], label=name)
            axes.vlines(places, *_ends(own), color="#111827", linewidth=1)
        else:
            own.sort(key=lambda row: float(row.x))
            xs = [float(row.x) for row in own]
            axes.plot(xs, [row.mean for row in own], "o-", color=colours[name], markersize=3, label=name)
            # Side by side, so that one interval hides no other.
            nudge = 0 if measure.log == "xy" else 0.006 * np.ptp(xs) * (index - (len(series) - 1) / 2)
            axes.vlines(np.add(xs, nudge), *_ends(own), color=colours[name], alpha=0.4, linewidth=1.2)
    axes.set(xlabel=measure.x, ylabel=measure.name)
    _scale(axes, measure, rows)
    if kinds:
        axes.set_xticks(range(len(kinds)), [str(kind).replace(" ", "\n") for kind in kinds], fontsize=9)
    axes.grid(alpha=0.25, axis="y" if kinds else "both")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


def _ends(rows: Sequence[Row]) -> tuple[list[float], list[float]]:
    lows = [row.mean if row.low is None else row.low for row in rows]
    return lows, [row.mean if row.high is None else row.high for row in rows]


def _scale(axes: Axes, measure: Measure, rows: Sequence[Row]) -> None:
    """Intervals may stretch the axis only so far, or the wide ones of a few seeds would squash the curves."""
    values, ends = np.array([value for row in rows for value in row.by_seed.values()]), np.array(_ends(rows))
    if measure.log and (values > 0).any():
        axes.set(yscale="log", ylim=(values[values > 0].min() / 3, values.max() * 3))
    elif len(values):
        span = np.ptp(values) or 0.1
        low, high = np.clip([ends.min(), ends.max()], values.min() - span / 2, values.max() + span / 2)
        axes.set_ylim(min(values.min(), 0) if isinstance(rows[0].x, str) else low - span / 20, high + span / 20)
        if values.max() >= 10_000:
            axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    if measure.log == "xy":
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter(ScalarFormatter())
        axes.xaxis.set_minor_formatter(NullFormatter())
