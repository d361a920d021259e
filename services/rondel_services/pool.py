"""What the coordinator needs from the workers, wherever they run."""

from collections.abc import Sequence
from typing import Protocol

from rondel_core.orders import CollectOrder, Contestant, TrainOrder


class Pool(Protocol):
    """Each call returns when its work is done, or raises `WorkerLostError` and can then be made again."""

    def muster(self) -> None:
        """Wait until there are workers."""

    def collect(self, order: CollectOrder) -> bool:
        """Have the rollout workers collect the order's labels, or some of them. Queries may be waiting on return.

        False if the workers gave up because they found nothing new to ask about.
        """

    def check_labelers(self) -> None:
        """Raise whatever has stopped an expert worker."""

    def train(self, order: TrainOrder) -> None:
        """Train on the sealed rounds up to the order's, and publish its checkpoint."""

    def play(self, contestant: Contestant, seeds: Sequence[int], returns: dict[int, float]) -> None:
        """Add the return of one episode for each seed that `returns` lacks. A loss leaves those that were played."""
