"""What the coordinator needs from the workers, wherever they run."""

from collections.abc import Sequence
from typing import Protocol

from rondel_core.records import CollectOrder, Contestant, TrainOrder


class Pool(Protocol):
    """Each call returns when its work is done, or raises `WorkerLostError` and can then be made again."""

    def collect(self, orders: Sequence[CollectOrder]) -> bool:
        """Have rollout worker `i` carry out `orders[i]`. Its queries may still be waiting on return.

        False if the workers gave up because they found nothing new to ask about.
        """

    def check_labelers(self) -> None:
        """Raise whatever has stopped an expert worker."""

    def train(self, order: TrainOrder) -> None:
        """Train on the sealed rounds up to the order's, and publish its checkpoint."""

    def play(self, contestant: Contestant, seeds: Sequence[int]) -> list[float]:
        """The return of one episode per seed, in the seeds' order."""
