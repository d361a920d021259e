"""A run's learning curve as a picture."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rondel_core.files import replacing
from rondel_core.status import RunStatus

_LEARNER = "#2563eb"
_EXPERT = "#15803d"
_RANDOM = "#6b7280"
_BEST = "#d97706"


def save_curve(status: RunStatus, path: Path) -> None:
    """Return against labels, between the expert's line and that of random actions."""
    points = {
        done.index: (done.total_labels, done.return_mean) for done in status.rounds if done.return_mean is not None
    }
    bands = [
        (done.total_labels, done.return_low, done.return_high) for done in status.rounds if done.return_low is not None
    ]
    figure = Figure(figsize=(8, 4.5))
    figure.subplots_adjust(left=0.11, right=0.91, bottom=0.19, top=0.91)
    axes = figure.subplots()
    axes.plot(*zip(*points.values(), strict=True), "o-", color=_LEARNER, markersize=4, label="learner")
    if status.best_round is not None:
        label = f"best: round {status.best_round}"
        axes.plot(*points[status.best_round], "*", color=_BEST, markersize=14, label=label)
    expert, random = status.expert_return, status.random_return
    if expert is not None and random is not None:
        axes.axhline(expert, color=_EXPERT, linestyle="--", linewidth=1.2, label="expert")
        axes.axhline(random, color=_RANDOM, linestyle=":", linewidth=1.2, label="random")
        if (span := expert - random) > 0:
            to_and_from = (lambda r: (np.asarray(r) - random) / span, lambda s: random + np.asarray(s) * span)
            axes.secondary_yaxis("right", functions=to_and_from).set_ylabel("score")
    # The limits are fixed first, so that the wide interval of a short evaluation cannot squash the curve.
    axes.margins(y=0.1)
    axes.set(xlabel="labels", ylabel="return", xlim=(0, None), ylim=axes.get_ylim())
    if bands:
        labels, low, high = zip(*bands, strict=True)
        axes.fill_between(labels, low, high, color=_LEARNER, alpha=0.15, linewidth=0, label="95% interval")
    axes.set_title(status.name, loc="left", fontweight="bold", parse_math=False)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.25)
    axes.spines["top"].set_visible(False)
    figure.legend(loc="lower center", ncols=5, frameon=False)
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=120)
