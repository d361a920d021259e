"""The DAgger loop. All of its state is in the database, so it can pick up wherever a run stopped."""

import itertools
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import TypeVar

from rondel_core.beta import beta_at
from rondel_core.config import NONE
from rondel_core.errors import RondelError, UnavailableError, WorkerLostError
from rondel_core.orders import CollectOrder, Contestant
from rondel_core.patience import patiently
from rondel_core.status import Evaluation, Phase
from rondel_db import control, rounds, runs
from rondel_db.database import Database
from rondel_services.changes import Changes
from rondel_services.judge import Judge
from rondel_services.pool import Pool

T = TypeVar("T")

MAX_TRIES = 3
"""How often in a row one piece of work is begun and gets nowhere before the run fails."""

_POLL_SECONDS = 0.2
_OUTAGE_SECONDS = 0.5
_SAME_OUTAGE_SECONDS = 3


class Coordinator:
    """`db` is the owner's, from `owning`. `on_verdict` is called whenever the best round may have changed."""

    def __init__(self, db: Database, run_id: str, pool: Pool, labeled: Changes, on_verdict: Callable[[], None]) -> None:
        self._db, self._run_id, self._pool = db, run_id, pool
        self._labeled, self._on_verdict = labeled, on_verdict
        self._config = runs.get(db, run_id).config
        self._order_numbers = itertools.count()
        self._trainer = ThreadPoolExecutor(1, "rondel-training")
        self._ended = threading.Event()

    def run(self, on_outage: Callable[[RondelError], None] = lambda _: None) -> None:
        """When the database has been away, the loop starts again from what it holds."""
        patience, told_at = self._config.cluster.patience_seconds, -math.inf

        def outlast(error: RondelError) -> None:
            nonlocal told_at
            if time.monotonic() > told_at + _SAME_OUTAGE_SECONDS:
                on_outage(error)
                patiently(lambda: runs.note_incidents(self._db, self._run_id, str(error)), patience)
            time.sleep(_OUTAGE_SECONDS)
            told_at = time.monotonic()

        try:
            # A full disk takes some writes and refuses others, so an answer does not show that it is over.
            tries = max(round(patience / _OUTAGE_SECONDS), 1)
            _persisting(self._run, lambda: patiently(self._progress, patience), UnavailableError, outlast, tries)
        finally:
            self._ended.set()
            self._trainer.shutdown(wait=False, cancel_futures=True)

    def _run(self) -> None:
        self._attempt = runs.begin_attempt(self._db, self._run_id)
        _persisting(self._pool.muster)
        if self._config.env == NONE:
            self._clone_unjudged()
            return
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

    def _clone_unjudged(self) -> None:
        """With no environment there is only training: on the recordings, and again after a retraction."""
        index = max(runs.get(self._db, self._run_id).open_round - 1, 0)
        if control.owes_training(self._db, self._run_id):
            self._collect(index := runs.get(self._db, self._run_id).open_round, enough=True, staleness=0)
        self._train(index)
        rounds.set_best(self._db, self._run_id, index)
        self._on_verdict()
        runs.finish(self._db, self._run_id, Evaluation(), target_reached=False)

    def _run_rounds(self, judge: Judge) -> None:
        """Collection runs up to `staleness` rounds ahead of the last policy that has been judged."""
        sealed, training = runs.get(self._db, self._run_id).open_round, deque[Future[None]]()

        def judge_oldest() -> None:
            if not training[0].done():
                runs.set_phase(self._db, self._run_id, Phase.TRAIN)
            training.popleft().result()
            judge.evaluate(judge.rounds_judged)
            self._on_verdict()

        for index in itertools.count(judge.rounds_judged):
            enough = judge.target_reached or index >= self._config.max_rounds
            if index >= sealed and not self._collect(index, enough, staleness=len(training)):
                break
            training.append(self._begin_training(index, after=list(training)))
            while training and (len(training) > self._config.staleness or training[0].done() or not index):
                judge_oldest()
        while training:
            judge_oldest()

    def _collect(self, index: int, enough: bool, staleness: int) -> bool:
        """Fill the round and seal it. False if there is nothing new to train on, which ends the run.

        Even with `enough` rounds, one more is sealed for labels that came late or have been retracted.
        """
        beta, began = beta_at(self._config.beta, index), time.perf_counter()
        rounds.begin(self._db, self._run_id, index, beta, self._config.budget.round_minutes)
        more = self._config.expert != NONE and (not enough or control.starved(self._db, self._run_id))
        while True:
            more = more and _persisting(lambda: self._fill_round(index, beta, staleness), self._progress)
            if control.owes_training(self._db, self._run_id):
                rounds.seal(self._db, self._run_id, index, time.perf_counter() - began)
                return True
            # With `more`, the round was full and has just been emptied by a retraction.
            if not more:
                rounds.abandon(self._db, self._run_id, index)
                return False

    def _fill_round(self, index: int, beta: float, staleness: int) -> bool:
        """True on the round's quota, its deadline or a click. False on a stop, or the end of a budget or of states."""
        more_to_ask = True
        while True:
            with self._labeled.listening() as labeled:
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
                    retractions = rounds.train_order(self._db, self._run_id, index - 1 - staleness).retractions
                    terms = (next(self._order_numbers), now.seconds_left, retractions, staleness)
                    more_to_ask = self._pool.collect(CollectOrder(index, self._attempt, beta, int(lacking), *terms))
                elif not labeled.wait(_POLL_SECONDS):
                    self._pool.check_labelers()

    def _begin_training(self, index: int, after: Sequence[Future[None]]) -> Future[None]:
        def train_unless_one_has_failed() -> None:
            for earlier in after:
                earlier.result()
            self._train(index)

        if self._config.staleness:
            return self._trainer.submit(train_unless_one_has_failed)
        runs.set_phase(self._db, self._run_id, Phase.TRAIN)
        self._train(index)
        done: Future[None] = Future()
        done.set_result(None)
        return done

    def _train(self, index: int) -> None:
        """Until the round has a checkpoint. It may have one already, and a retraction can void a training."""
        while _persisting(lambda: self._train_once(index)):
            pass

    def _train_once(self, index: int) -> bool:
        self._wait_out_pause()
        if order := rounds.training_due(self._db, self._run_id, index):
            began = time.perf_counter()
            self._pool.train(order)
            rounds.record_training(self._db, self._run_id, index, time.perf_counter() - began)
        return order is not None

    def _play(self, contestant: Contestant, seeds: Sequence[int]) -> list[float]:
        self._wait_out_pause()
        returns: dict[int, float] = {}
        _persisting(lambda: self._pool.play(contestant, seeds, returns), returns.__len__)
        return [returns[seed] for seed in seeds]

    def _wait_out_pause(self) -> None:
        while self._standing().paused:
            if self._ended.wait(_POLL_SECONDS):
                raise CancelledError

    def _standing(self) -> control.Standing:
        return control.standing(self._db, self._run_id, self._config.budget)

    def _progress(self) -> object:
        now = self._standing()
        return now.open_round, now.labeled, now.waiting


def _persisting(
    work: Callable[[], T],
    progress: Callable[[], object] = lambda: None,
    fault: type[RondelError] = WorkerLostError,
    recover: Callable[[RondelError], None] = lambda _: None,
    tries: int = MAX_TRIES,
) -> T:
    """Begin `work` again after each fault, unless `progress` has stayed the same through `tries` of them."""
    seen: deque[object] = deque(maxlen=tries)
    while True:
        try:
            return work()
        except fault as error:
            recover(error)
            seen.append(progress())
            if seen.count(seen[0]) == tries:
                raise
