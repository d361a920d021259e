"""The trainer: it lives for the whole run, fetches only new labels, and starts from the last policy."""

import time
from collections.abc import Callable

from rondel_core import seeds
from rondel_core.columns import take
from rondel_core.policies import checkpoint
from rondel_core.policies.base import Policy
from rondel_core.records import Checkpoint
from rondel_core.training.aggregate import Aggregate
from rondel_core.training.fit import fit
from rondel_core.training.novelty import Novelty
from rondel_proto.client import Client
from rondel_workers.assignment import Assignment

_REPORT_SECONDS = 0.5


class TrainerWorker:
    """A round's result depends only on the labels and on the checkpoint before, so a restart loses nothing."""

    def __init__(self, assignment: Assignment) -> None:
        self._run_id, self._config = assignment.run_id, assignment.config
        self._spaces = assignment.problem.spaces
        self._client = Client(assignment.endpoint)
        self._aggregate = Aggregate(self._config.train.memory_mb << 20, assignment.scratch)
        self._round_starts = [0]
        self._novelty: Novelty | None = None

    def train(self, index: int) -> None:
        for unread in range(len(self._round_starts) - 1, index + 1):
            for block in self._client.read_labels(self._run_id, unread):
                self._aggregate.append(block)
            self._round_starts.append(len(self._aggregate))
        start, end = self._round_starts[index : index + 2]
        aggregate = take(self._aggregate.columns, slice(end))

        policy = self._previous_policy(index)
        rng = seeds.generator(self._config.seed, "train", index)
        loss = fit(policy, aggregate, end - start, self._config.train, rng, self._reporter())

        self._novelty = self._novelty or Novelty(self._spaces, take(aggregate, slice(self._round_starts[1])))
        novel = self._novelty.fraction(take(aggregate, slice(start, end))) if index else 0.0
        self._client.put_checkpoint(self._run_id, Checkpoint(index, checkpoint.dumps(policy), loss, novel))

    def close(self) -> None:
        self._client.close()

    def _previous_policy(self, index: int) -> Policy:
        if index == 0:
            return checkpoint.create(self._spaces, self._config.policy, self._config.seed)
        return checkpoint.loads(self._client.get_checkpoint(self._run_id, index - 1))

    def _reporter(self) -> Callable[[float], None]:
        last = time.monotonic()

        def report(progress: float) -> None:
            nonlocal last
            if time.monotonic() - last > _REPORT_SECONDS:
                self._client.report_progress(self._run_id, progress)
                last = time.monotonic()

        return report
