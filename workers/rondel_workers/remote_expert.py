"""The expert of a worker that has none: whichever labeler claims its live queries."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rondel_core.columns import Array, Columns
from rondel_core.config import REMOTE
from rondel_core.errors import RondelError
from rondel_core.experts.base import Expert
from rondel_core.fleet import Seat
from rondel_core.samples import as_labels, enter_labels, no_chunks
from rondel_core.spaces import Spaces, empty
from rondel_proto.client import Client

# Long enough for a labeler to have moved to another replica.
_LAST_CALL_SECONDS = 30


@dataclass(frozen=True, kw_only=True)
class RemoteExpert(Expert):
    client: Client
    run_id: str
    on_waiting: Callable[[bool], None]

    @classmethod
    def at(cls, client: Client, run_id: str, spaces: Spaces, on_waiting: Callable[[bool], None]) -> "RemoteExpert":
        return cls(REMOTE, spaces, lambda *_: None, True, client=client, run_id=run_id, on_waiting=on_waiting)

    def answer(self, observations: Columns, step: Array, seats: Sequence[Seat] = (), horizon: int = 1) -> Columns:
        """It waits for as long as there is no labeler. The column `labeler` has the name of the one that answered."""
        queries = self.spaces.observations_in(observations) | {"step": step}
        began = time.monotonic()
        while (found := self.client.consult(self.run_id, queries)) is None:
            self.on_waiting(True)
            if time.monotonic() - began > _LAST_CALL_SECONDS and self.client.get_run(self.run_id).stopping:
                raise RondelError("The run was stopped with no remote expert there, and it needs one to finish.")
            self.client.find_replicas(self.run_id)
            self.client.move()
        self.on_waiting(False)
        # Labelers' plans can differ in length, and a block takes one.
        chunks = no_chunks(empty(self.spaces.action, len(step)), horizon)
        enter_labels(chunks, np.arange(len(step)), found[1])
        return as_labels(chunks) | {"labeler": np.full(len(step), found[0], object)}
