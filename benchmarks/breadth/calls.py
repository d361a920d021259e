"""What the areas of HTTP and gRPC share: a script of calls, played over and over at each size of run."""

import secrets
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.breadth.bare_server import bare_server
from benchmarks.breadth.rows import Row, Timing
from benchmarks.breadth.stage import LABELS, Live, Stage
from benchmarks.breadth.timing import peak_resident
from benchmarks.stand_ins import Free
from rondel_core.records import StepBlock, empty_steps
from rondel_core.spaces import Spaces

TURNS = 15
READ, WRITE = "the same bytes, ready made", "the same bytes, after one fsync"

Call = tuple[str, str, str, float, float]
"""A feature, its interface, what the limit is, its seconds and the limit's."""


def rows_of(stage: Stage, script: Callable[[Live, tuple[str, str]], Iterator[Call]]) -> Iterator[Row]:
    """`script` gets the bare server's addresses. The calls of one name count by their median."""
    timings = defaultdict(list)
    with bare_server(stage.new_folder()) as bare:
        for folder in stage.finished:
            with stage.live(folder) as live:
                found = defaultdict(list)
                for feature, interface, limit, *seconds in script(live, bare):
                    found[feature, interface, limit].append(seconds)
                for key, pairs in found.items():
                    ours, bare_seconds = map(statistics.median, zip(*pairs, strict=True))
                    timings[key].append(Timing(ours, bare_seconds, peak_resident(live.process.pid)))
    return (Row(*key, found) for key, found in timings.items())


def new_block(live: Live, turn: int) -> StepBlock:
    """Queued steps of an episode of their own."""
    steps = empty_steps(Spaces(Free.observation_space, Free.action_space), LABELS)
    steps["episode"][:], steps["step"][:] = 10**9 + turn, range(LABELS)
    return StepBlock(live.rounds - 1, 0, 1, turn, 1, steps, (), np.arange(LABELS))


def new_lease() -> str:
    return secrets.token_hex(16)
