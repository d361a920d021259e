"""Telling others of each round once it has been evaluated: the user's callback, and TensorBoard."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from rondel_core.errors import blaming
from rondel_core.status import RoundStatus, RunStatus

OnRound: TypeAlias = Callable[[RoundStatus], object]


@contextmanager
def reporting(
    status: Callable[[], RunStatus], on_round: OnRound | None, logs: Path | None
) -> Iterator[Callable[[], None]]:
    """Gives a function that reports the rounds that are new since the block began."""
    with ExitStack() as stack:
        listeners = [on_round] if on_round else []
        if logs:
            from tensorboardX import SummaryWriter

            listeners.append(partial(_log, stack.enter_context(closing(SummaryWriter(str(logs))))))
        told = {done.index for done in status().rounds if _is_measured(done)}

        def report() -> None:
            for done in status().rounds if listeners else ():
                if _is_measured(done) and done.index not in told:
                    told.add(done.index)
                    with blaming("on_round"):
                        for listener in listeners:
                            listener(done)

        yield report


def _is_measured(done: RoundStatus) -> bool:
    """With no environment there are no episodes, and the held-out loss stands in."""
    return bool(done.episodes) or done.held_out_loss is not None


def _log(writer: Any, done: RoundStatus) -> None:
    figures = dict(done) | {f"seconds/{phase}": seconds for phase, seconds in done.seconds}
    for name, value in figures.items():
        if isinstance(value, int | float):
            writer.add_scalar(name, value, done.total_labels)
    writer.flush()
