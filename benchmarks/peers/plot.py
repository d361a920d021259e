"""Score against seconds: a panel for each task, and a line for each tool and seed."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from benchmarks.judge import PASS_MARK
from benchmarks.tables import Trial, grouped

COLOURS = ("#2563eb", "#d97706", "#15803d")
COLUMNS = 2


def save_plot(trials: list[Trial], path: Path) -> None:
    """Each line ends at its first pass, which has a dot, or where the tool was stopped."""
    tasks, colours = grouped(trials, "task"), dict(zip(grouped(trials, "tool"), COLOURS, strict=False))
    rows = -(-len(tasks) // COLUMNS)
    figure = Figure(figsize=(10, 3.1 * rows + 0.7), layout="constrained")
    for place, (task, its) in enumerate(tasks.items(), 1):
        axes = figure.add_subplot(rows, COLUMNS, place, xscale="log", ylim=(-0.05, 1.1))
        for trial in its:
            shown = [point for point in trial["curve"] if point["seconds"] <= trial["seconds"]]
            line = [[point[key] for point in shown] for key in ("seconds", "score")]
            dots = [-1] if trial["reached"] else []
            axes.plot(*line, "o-", color=colours[trial["tool"]], markevery=dots, markersize=5, linewidth=1, alpha=0.7)
        axes.axhline(PASS_MARK, color="#6b7280", linestyle="--", linewidth=1)
        axes.set(xlabel="seconds of collecting and training", ylabel="score")
        axes.set_title(task, loc="left", fontweight="bold")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set(major_formatter=FormatStrFormatter("%g"), minor_formatter=NullFormatter())
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    keys = [Line2D([], [], color=colour, marker="o", label=tool) for tool, colour in colours.items()]
    keys.append(Line2D([], [], color="#6b7280", linestyle="--", label=f"{PASS_MARK}"))
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    figure.savefig(path, dpi=110)
