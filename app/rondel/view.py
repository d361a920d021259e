"""A run in the terminal. Finished rounds are printed once, and only the progress line below them is redrawn."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    SpinnerColumn,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)
from rich.segment import Segment, Segments
from rich.style import Style
from rich.table import Table

from rondel.folder import RunFolder
from rondel_core.config import NONE
from rondel_core.errors import UnavailableError
from rondel_core.status import Evaluation, Phase, RoundStatus, RunStatus, State

_REFRESH_SECONDS = 0.25
_GOOD_SCORE = 0.95
_FAIR_SCORE = 0.5
_WIDTHS = {
    "round": 5,
    "β": 4,
    "labels": 9,
    "loss": 6,
    "return": 8,
    "±95%": 6,
    "score": 6,
    "novel": 5,
    "collect": 7,
    "train": 6,
    "eval": 6,
}
_ENDS = [Segment(" ")] * (len(_WIDTHS) - 1) + [Segment.line()]
_PHASES = {
    Phase.START: "starting workers",
    Phase.BASELINE: "measuring the expert",
    Phase.COLLECT: "collecting",
    Phase.TRAIN: "training",
    Phase.EVALUATE: "evaluating",
    Phase.FINAL: "evaluating the best round on fresh seeds",
}


def number(value: float | None, like: float | None = None) -> str:
    """About four digits, or as many decimals as `like` would get."""
    if value is None:
        return "-"
    size = abs(value if like is None else like)
    return f"{value:.2g}" if size >= 1e7 else f"{value:.{0 if size >= 1000 else 1 if size >= 10 else 3}f}"


def with_interval(mean: float | None, high: float | None) -> str:
    return number(mean) if mean is None or high is None else f"{number(mean)} ± {number(high - mean, mean)}"


def describe(result: Evaluation) -> str:
    score = "" if result.score is None else f"score {with_interval(result.score, result.score_high)}, "
    return f"{score}return {with_interval(result.return_mean, result.return_high)} over {result.episodes} episodes"


def printable(text: str) -> str:
    """Names and errors are the user's text, and must not be able to steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)


def short(reference: str) -> str:
    """A reference without its folders."""
    return Path(reference).name if Path(reference).is_absolute() else reference


class View:
    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(
            quiet=quiet, force_jupyter=False, highlight=False, markup=False, emoji=False, soft_wrap=True
        )
        self._rows_shown: int | None = None
        self._faults_shown: int | None = None
        self._awaited: str | None = None

    @property
    def is_terminal(self) -> bool:
        return self._console.is_terminal

    def note(self, text: str, style: str = "") -> None:
        self._console.print(printable(text), style=style)

    def tables(self, tables: Iterable[Table]) -> None:
        for table in tables:
            self._console.print(table, soft_wrap=False)

    def show(self, status: RunStatus) -> None:
        self._title(status)
        self._catch_up(status)
        self.summary(status)

    @contextmanager
    def following(self, read: Callable[[], RunStatus], *notes: str) -> Iterator[None]:
        """Show the run from a thread of its own, for as long as the block lasts."""
        done = threading.Event()
        self._title(read(), *notes)

        def follow() -> None:
            while True:
                # If the database fails, the run itself reports that.
                with suppress(UnavailableError):
                    self._follow(read, done)
                    return
                if done.wait(_REFRESH_SECONDS):
                    return

        thread = threading.Thread(target=follow, name="rondel-view", daemon=True)
        if not self._console.quiet:
            thread.start()
        try:
            yield
        finally:
            done.set()
            if thread.is_alive():
                thread.join()

    def watch(self, read: Callable[[], RunStatus]) -> None:
        """Show the run until it stops."""
        self._title(read())
        self.summary(self._follow(read))

    def summary(self, status: RunStatus) -> None:
        state = f"{status.state.capitalize()}{f' while {_activity(status)}' if status.phase else ''}"
        if status.state.live:
            state = f"{status.state.capitalize()}: {_activity(status)}, {status.progress:.0%} done"
        waiting = f", {status.waiting:,} states waiting" if status.waiting else ""
        self.note(f"\n{state}. {status.labels:,} labels{waiting}.", "bold")
        if status.human_seconds:
            self.note(f"People have spent {status.human_seconds / 60:.1f} minutes.")
        for amount, unit in ((status.budget_labels, "labels"), (status.budget_minutes, "minutes")):
            if amount:
                self.note(f"The budget is {amount:,g} {unit}.")
        # Those that came while it was followed have been shown.
        for incident in status.incidents if self._faults_shown is None else status.incidents[status.faults :]:
            self.note(incident, "yellow")
        if status.error:
            self.note(status.error, "red")
        if status.state == State.FINISHED and status.target_score is not None:
            outcome = "reached" if status.target_reached else "did not reach"
            self.note(f"It {outcome} the target score of {status.target_score:g}.")
        if status.env == NONE and status.best_round is not None:
            done = status.rounds[status.best_round]
            self.note(
                f"The loss is {_loss(done.loss)}, and {_loss(done.held_out_loss)} on the tenth that was held out."
            )
        elif status.best_round is not None:
            fresh = f" On fresh seeds: {describe(status.final)}." if status.final else ""
            self.note(f"The best round is {status.best_round}.{fresh}")

    def farewell(self, status: RunStatus, folder: RunFolder, remembers: bool) -> None:
        self.summary(status)
        if folder.curve.exists():
            self.note(f"Learning curve: {folder.given / folder.curve.name}")
        self.note("\nUse the policy:")
        use = "action, _ = policy.predict(observation)"
        if remembers:
            use = "state = None  # at the start of each episode\n  action, state = policy.predict(observation, state)"
        self.note(f"  import rondel\n  policy = rondel.load_policy({str(folder.given)!r})\n  {use}", "cyan")

    def _title(self, status: RunStatus, *notes: str) -> None:
        taught = "from demonstrations" if status.expert == NONE else f"with the expert {short(status.expert)}"
        self.note(f"Run {status.name}: {'a policy' if status.env == NONE else short(status.env)} {taught}", "bold")
        for text in notes:
            self.note(text)

    def _follow(self, read: Callable[[], RunStatus], done: threading.Event | None = None) -> RunStatus:
        """Until `done` is set, or else until the run stops. Its owner must outlast a missed heartbeat."""
        columns = (
            SpinnerColumn(),
            TextColumn("{task.description}"),
            BarColumn(20),
            TaskProgressColumn(),
            TimeElapsedColumn(),
        )
        plain = not self._console.is_terminal
        with Progress(*columns, console=self._console, auto_refresh=False, transient=True, disable=plain) as bar:
            task = bar.add_task("", total=1.001)
            while True:
                last = done is not None and done.is_set()
                status = read()
                self._catch_up(status)
                self._tell_news(status)
                if last or (done is None and not status.state.live):
                    return status
                bar.update(task, description=_activity(status), completed=status.progress, refresh=True)
                (done or threading.Event()).wait(_REFRESH_SECONDS)

    def _tell_news(self, status: RunStatus) -> None:
        if self._faults_shown is not None and (new := status.faults - self._faults_shown) > 0:
            for incident in status.incidents[-new:]:
                self.note(incident, "yellow")
        if status.awaiting and status.awaiting != self._awaited and not self.is_terminal:
            self.note(f"Waiting for {status.awaiting}.", "cyan")
        self._faults_shown, self._awaited = status.faults, status.awaiting or self._awaited

    def _catch_up(self, status: RunStatus) -> None:
        if status.random_return is None:
            return
        if self._rows_shown is None:
            expert = "" if status.expert_return is None else f"The expert's return is {number(status.expert_return)}. "
            self.note(f"{expert}Random actions get {number(status.random_return)}.")
            if status.expert_return is not None and status.expert_return <= status.random_return:
                self.note("The expert is no better than random actions, so there is no score.", "yellow")
            if status.state.live and status.mode != "scripted":
                self.note("Open the link in a browser to teach.", "cyan")
            self.note("\n" + " ".join(name.rjust(width) for name, width in _WIDTHS.items()), "bold")
            self._rows_shown = 0
        if new := _settled(status)[self._rows_shown :]:
            self._console.print(Segments(cell for done in new for cell in _row(done)), end="")
            self._rows_shown += len(new)


def _settled(status: RunStatus) -> tuple[RoundStatus, ...]:
    """The rounds that will get no first evaluation any more. Not every round has one."""
    known = (done for done in reversed(status.rounds) if done.episodes or not (status.state.live or done.loss is None))
    return status.rounds[: next((done.index + 1 for done in known), 0)]


def _activity(status: RunStatus) -> str:
    if status.state == State.PAUSED and status.rounds:
        return f"paused in round {status.rounds[-1].index}"
    if status.awaiting:
        return f"waiting for {status.awaiting}"
    if status.phase in (Phase.COLLECT, Phase.TRAIN, Phase.EVALUATE) and status.rounds:
        # Collection can be ahead of the other phases.
        trained = next((done.index for done in reversed(status.rounds) if done.loss is not None), -1)
        index = {Phase.TRAIN: trained + 1, Phase.EVALUATE: max(trained, 0)}.get(status.phase, status.rounds[-1].index)
        return f"{_PHASES[status.phase]} round {min(index, status.rounds[-1].index)}"
    return _PHASES[status.phase] if status.phase else ""


def _loss(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.4f}"[:6] if abs(value) < 1000 else f"{value:.0e}"


def _row(done: RoundStatus) -> Iterator[Segment]:
    """As segments, since laying out a thousand rows as text would take longer than the rest of the command."""
    half = None if done.return_high is None or done.return_mean is None else done.return_high - done.return_mean
    score = done.score or 0
    colour = "green" if score >= _GOOD_SCORE else "yellow" if score >= _FAIR_SCORE else "red"
    cells = (
        (str(done.index), ""),
        (f"{done.beta:.2f}", ""),
        (f"{done.total_labels:,}", ""),
        (_loss(done.loss), ""),
        (number(done.return_mean), ""),
        (number(half, done.return_mean), "dim"),
        (number(done.score), f"bold {colour}" if done.score is not None else ""),
        (f"{done.novel_fraction or 0:.0%}", ""),
        *((f"{seconds:.{2 if seconds < 100 else 0}f}s", "dim") for _, seconds in done.seconds),
    )
    for (text, style), width, end in zip(cells, _WIDTHS.values(), _ENDS, strict=True):
        yield Segment(text.rjust(width), Style.parse(style) if style else None)
        yield end
