"""Letting in workers from outside: each must have the run's version of Rondel, and the run's environment."""

import asyncio
import math
from concurrent.futures import Future
from importlib.metadata import version

from rondel_core.errors import ConflictError, InputError, RondelError
from rondel_core.outline import Outline
from rondel_core.spaces import Spaces
from rondel_services.roster import Roster


class Reception:
    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self.offered: Future[Outline] = Future()
        """The first environment that a worker has brought, for a run that has none of its own."""
        self._opened: Future[tuple[Outline, bool]] = Future()

    def open(self, outline: Outline, labels_live: bool) -> None:
        """The run is stored and has an owner."""
        self._opened.set_result((outline, labels_live))

    async def join(self, their_version: str, theirs: Outline | None) -> bool:
        """Returns whether the worker needs an expert of its own."""
        if their_version != (ours := version("rondel")):
            raise ConflictError(f"The run has Rondel {ours}, and this worker has {their_version[:40]}.")
        if theirs is None:
            return False
        _check(theirs)
        if not self.offered.done():
            self.offered.set_result(theirs)
        outline, labels_live = await asyncio.shield(asyncio.wrap_future(self._opened))
        if changed := outline.changes_in(theirs):
            raise ConflictError(f"This is not the run's environment: {changed}.")
        return labels_live


def _check(outline: Outline) -> None:
    try:
        Spaces.from_json(outline.spaces)
    except RondelError:
        raise
    except Exception as error:  # Gymnasium has a different one for each way in which a space can be wrong.
        raise InputError(f"An environment's spaces cannot be read: {error!r}.") from None
    if not 0 < outline.fps < math.inf:
        raise InputError("An environment needs a positive number of frames a second.")
