"""The DAgger loop. All of its state is in the database, so it can pick up wherever a run stopped."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

from rondel_core.beta import beta_at
from rondel_core.errors import RondelError, UnavailableError, WorkerLostError, describe
from rondel_core.records import CollectOrder, Contestant
from rondel_core.status import Phase
from rondel_db import queue, reports, rounds, runs
from rondel_db.database import Database
from rondel_services.judge import Judge
from rondel_services.pool import Pool
from rondel_services.service import Service

T = TypeVar("T")

MAX_TRIES = 3
"""How often one piece of work is begun before lost workers fail the run."""

_POLL_SECONDS = 0.2


class Coordinator:
    """Runs inside `owning`. `on_verdict` is called whenever the best round may have changed."""

    def __init__(self, service: Service, pool: Pool, run_id: str, on_verdict: Callable[[], None]) -> None:
        self._db, self._labeled = service.db, service.labeled
        self._pool, self._run_id, self._on_verdict = pool, run_id, on_verdict
        run = runs.get(self._db, run_id)
        self._config, self._sealed_before = run.config, run.open_round
        self._trained_before = sum(one.loss is not None for one in reports.status(self._db, run_id).rounds)
        self._attempt = runs.begin_attempt(self._db, run_id)

    def run(self) -> None:
        judge = Judge(self._db, self._run_id, self._config, self._play)
        for index in range(judge.rounds_judged, self._config.max_rounds):
            if judge.target_reached:
                break
            if index >= self._sealed_before:
                self._collect(index)
            if index >= self._trained_before:
                self._train(index)
            judge.evaluate(index)
            self._on_verdict()
        final = judge.conclude()
        self._on_verdict()
        runs.finish(self._db, self._run_id, final, judge.target_reached)

    def _collect(self, index: int) -> None:
        beta = beta_at(self._config.beta, index)
        rounds.begin(self._db, self._run_id, index, beta)
        began = time.perf_counter()
        self._surviving_losses(lambda: self._fill_round(index, beta))
        rounds.seal(self._db, self._run_id, index, time.perf_counter() - began)

    def _fill_round(self, index: int, beta: float) -> None:
        """Collect what the round still lacks, and wait until every query has its label."""
        lacking = max(self._config.labels_per_round - sum(queue.counts(self._db, self._run_id, index)), 0)
        workers = self._config.rollout_workers
        shares = [len(range(worker, lacking, workers)) for worker in range(workers)]
        self._pool.collect([CollectOrder(index, self._attempt, beta, share) for share in shares])
        while True:
            with self._labeled.listening() as labeled:
                if not queue.counts(self._db, self._run_id, index)[1]:
                    return
                if not labeled.wait(_POLL_SECONDS):
                    self._pool.check_labelers()

    def _train(self, index: int) -> None:
        runs.set_phase(self._db, self._run_id, Phase.TRAIN)
        began = time.perf_counter()
        self._surviving_losses(lambda: self._pool.train(index))
        rounds.record_training(self._db, self._run_id, index, time.perf_counter() - began)

    def _play(self, contestant: Contestant, seeds: Sequence[int]) -> list[float]:
        return self._surviving_losses(lambda: self._pool.play(contestant, seeds))

    def _surviving_losses(self, work: Callable[[], T]) -> T:
        for _ in range(MAX_TRIES - 1):
            with suppress(WorkerLostError):
                return work()
            self._attempt = runs.begin_attempt(self._db, self._run_id)
        return work()


@contextmanager
def owning(db: Database, run_id: str) -> Iterator[None]:
    """Keep the run's heartbeat going, and record why if the block is left by an exception."""
    done = threading.Event()

    def keep_beating() -> None:
        while not done.wait(reports.SILENT_SECONDS / 5):
            with suppress(UnavailableError):
                runs.beat(db, run_id)

    heart = threading.Thread(target=keep_beating, name="rondel-heartbeat", daemon=True)
    heart.start()
    try:
        yield
    except BaseException as error:
        cause = str(error) if isinstance(error, RondelError) else describe(error)
        # If the database is what failed, the error in hand says more than a second one would.
        with suppress(UnavailableError):
            runs.stop(db, run_id, cause if isinstance(error, Exception) else None)
        raise
    finally:
        done.set()
        heart.join()
