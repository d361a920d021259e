"""The DAgger loop. All of its state is in the database, so it can pick up wherever a run stopped."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from rondel_core.beta import beta_at
from rondel_core.errors import RondelError, UnavailableError, WorkerLostError, describe
from rondel_core.records import CollectOrder, Contestant
from rondel_core.status import Phase
from rondel_db import control, reports, rounds, runs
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
        self._db, self._service = service.db, service
        self._pool, self._run_id, self._on_verdict = pool, run_id, on_verdict
        run = runs.get(self._db, run_id)
        self._config, self._sealed_before = run.config, run.open_round
        self._attempt = runs.begin_attempt(self._db, run_id)
        self._order_numbers = itertools.count()

    def run(self) -> None:
        judge = Judge(self._db, self._run_id, self._config, self._play)
        while True:
            self._run_rounds(judge)
            if not judge.rounds_judged:
                runs.stop(self._db, self._run_id)
                return
            final = judge.conclude()
            self._on_verdict()
            # A label or a retraction that came during the final evaluation gets a round too.
            if not (judge.overturns(final) or control.owes_training(self._db, self._run_id)):
                runs.finish(self._db, self._run_id, final, judge.target_reached)
                return

    def _run_rounds(self, judge: Judge) -> None:
        for index in itertools.count(judge.rounds_judged):
            enough = judge.target_reached or index >= self._config.max_rounds
            if index >= self._sealed_before and not self._collect(index, enough):
                return
            self._train(index)
            judge.evaluate(index)
            self._on_verdict()

    def _collect(self, index: int, enough: bool) -> bool:
        """Fill the round and seal it. False if there is nothing new to train on, which ends the run.

        Even with `enough` rounds, one more is sealed for labels that came late or have been retracted.
        """
        beta, began = beta_at(self._config.beta, index), time.perf_counter()
        rounds.begin(self._db, self._run_id, index, beta, self._config.budget.round_minutes)
        more = not enough or control.starved(self._db, self._run_id)
        while True:
            more = more and self._surviving_losses(lambda: self._fill_round(index, beta))
            if control.owes_training(self._db, self._run_id):
                rounds.seal(self._db, self._run_id, index, time.perf_counter() - began)
                return True
            # With `more`, the round was full and has just been emptied by a retraction.
            if not more:
                rounds.abandon(self._db, self._run_id, index)
                return False

    def _fill_round(self, index: int, beta: float) -> bool:
        """True on the round's quota, its deadline or a click. False on a stop, or the end of a budget or of states."""
        more_to_ask = True
        while True:
            with self._service.labeled.listening() as labeled:
                now = self._standing()
                short = self._config.quota(index) - now.labeled
                # Nobody answers queries in a live round, though a resume in another mode can leave some.
                coming = 0 if self._config.is_live(index) else now.waiting
                lacking = min(short, now.labels_left) - coming if more_to_ask else 0
                if now.ending or not (more_to_ask or coming):
                    return False
                if now.due or short <= 0:
                    return True
                if lacking > 0 and not now.paused:
                    more_to_ask = self._pool.collect(self._orders(index, beta, int(lacking), now.seconds_left))
                elif not labeled.wait(_POLL_SECONDS):
                    self._pool.check_labelers()

    def _orders(self, index: int, beta: float, labels: int, seconds: float) -> list[CollectOrder]:
        workers = self._config.rollout_workers
        shares = [len(range(worker, labels, workers)) for worker in range(workers)]
        retractions = rounds.train_order(self._db, self._run_id, index - 1).retractions
        order = CollectOrder(index, self._attempt, beta, labels, next(self._order_numbers), seconds, retractions)
        return [order if self._config.is_live(index) else replace(order, labels=share) for share in shares]

    def _train(self, index: int) -> None:
        """Until the round has a checkpoint. It may have one already, and a retraction can void a training."""
        while rounds.training_due(self._db, self._run_id, index):
            runs.set_phase(self._db, self._run_id, Phase.TRAIN)
            self._wait_out_pause()
            self._surviving_losses(lambda: self._train_once(index))

    def _train_once(self, index: int) -> None:
        if order := rounds.training_due(self._db, self._run_id, index):
            began = time.perf_counter()
            self._pool.train(order)
            rounds.record_training(self._db, self._run_id, index, time.perf_counter() - began)

    def _play(self, contestant: Contestant, seeds: Sequence[int]) -> list[float]:
        self._wait_out_pause()
        return self._surviving_losses(lambda: self._pool.play(contestant, seeds))

    def _wait_out_pause(self) -> None:
        while self._standing().paused:
            time.sleep(_POLL_SECONDS)

    def _standing(self) -> control.Standing:
        return control.standing(self._db, self._run_id, self._config.budget)

    def _surviving_losses(self, work: Callable[[], T]) -> T:
        for _ in range(MAX_TRIES - 1):
            try:
                return work()
            except WorkerLostError as error:
                self._attempt = runs.begin_attempt(self._db, self._run_id, str(error))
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
