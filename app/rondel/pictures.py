"""Pictures for the console's episode player, rendered only when someone looks."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache

from rondel_core.columns import Columns, take
from rondel_core.errors import RondelError
from rondel_core.problem import Problem
from rondel_core.replay import Replay
from rondel_core.seeds import seed_of_episode
from rondel_services.service import Pictures


@contextmanager
def pictures_of(problems: Mapping[str, Callable[[], Problem]]) -> Iterator[Pictures]:
    """Only of these runs, by id. Another in a shared database could name any code as its environment."""
    replays = ExitStack()

    @cache
    def replay_of(run_id: str) -> Replay | None:
        with suppress(RondelError):
            return replays.enter_context(closing(Replay(problems[run_id]().with_camera())))
        return None

    def render(run_id: str, seed: int, steps: Columns) -> bytes:
        replay, episode = replay_of(run_id), int(steps["episode"][0])
        if replay is None:
            return b""
        return replay.picture(seed_of_episode(seed, episode), steps["executed"][:-1], take(steps, slice(-1, None)))

    async def picture(run_id: str, seed: int, steps: Columns) -> bytes:
        return await asyncio.wrap_future(thread.submit(render, run_id, seed, steps)) if run_id in problems else b""

    # One thread, because a simulator's graphics context belongs to the thread that made it.
    with ThreadPoolExecutor(1, "rondel-replay") as thread:
        try:
            yield picture
        finally:
            thread.submit(replays.close)
