"""Pictures for the console's episode player, rendered only when someone looks."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache

from rondel_core.columns import Columns, take
from rondel_core.errors import RondelError
from rondel_core.problem import Problem
from rondel_core.replay import Replay
from rondel_core.seeds import seed_of_episode
from rondel_services.service import Pictures


@contextmanager
def pictures_of(run_id: str, seed: int, problem: Callable[[], Problem]) -> Iterator[Pictures]:
    """Only of the run that the user named. Another run in the same database could name any code as its environment."""

    @cache
    def replay() -> Replay | None:
        with suppress(RondelError):
            return Replay(problem().with_camera())
        return None

    def render(steps: Columns) -> bytes:
        player, episode = replay(), int(steps["episode"][0])
        if player is None:
            return b""
        return player.picture(seed_of_episode(seed, episode), steps["executed"][:-1], take(steps, slice(-1, None)))

    async def picture(wanted: str, steps: Columns) -> bytes:
        return await asyncio.wrap_future(thread.submit(render, steps)) if wanted == run_id else b""

    # One thread, because a simulator's graphics context belongs to the thread that made it.
    with ThreadPoolExecutor(1, "rondel-replay") as thread:
        yield picture
