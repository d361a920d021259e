"""What runs inside a Ray worker process. Torch is imported only by the workers that need it."""

import gc
import math
import os
import pickle
import socket
from contextlib import closing
from typing import Any

import ray

from rondel_core.errors import RondelError, WorkerLostError, blaming
from rondel_core.orders import Job
from rondel_core.watchdog import watchdog
from rondel_workers.assignment import Assignment
from rondel_workers.attendance import Attendance
from rondel_workers.luggage import Luggage

_YOUNG_OBJECTS = 100_000
_CLAIM_WAIT_SECONDS = 10


class Host:
    """An actor that holds one worker for one life."""

    def place(self) -> str:
        """Returns its node's id once Ray has found room for it."""
        return str(ray.get_runtime_context().get_node_id())

    def serve(self, job: Job, slot: int, luggage: Luggage, sent: bytes, cpus: float, gpus: float) -> RondelError | None:
        """Until the run has finished.

        Rondel's own errors are returned. Raised, Ray would print the traceback of each that came after the first.
        """
        try:
            assignment = settle(luggage, sent, cpus)
            if job == Job.TRAINER and assignment.config.train.workers > 1:
                from rondel_workers.ray_train import lead_team

                lead_team(assignment.config.train, gpus, luggage, sent)
            else:
                with watchdog(assignment.config.cluster.hang_seconds):
                    _work(assignment, job, slot, gpus)
        except RondelError as error:
            return error
        return None


def settle(luggage: Luggage, sent: bytes, cpus: float) -> Assignment:
    try:
        luggage.unpack(ray.get_runtime_context().get_node_id())
    except OSError as error:
        raise WorkerLostError(f"The run's files could not be put on {socket.gethostname()}: {error}") from error
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(math.ceil(cpus))
    # Importing torch makes a great many objects that stay, and the collector would go over them again and again.
    gc.set_threshold(_YOUNG_OBJECTS)
    with blaming("Loading the environment and the expert in a worker"):
        assignment: Assignment = pickle.loads(sent)
    return assignment


def _work(assignment: Assignment, job: Job, slot: int, gpus: float) -> None:
    attendance = Attendance(assignment, job, job.holder(slot), slot)
    worker: Any
    if job == Job.EXPERT:
        from rondel_workers.labeler import ExpertWorker

        with closing(ExpertWorker.of(assignment, slot)) as worker, attendance.present():
            while True:
                worker.answer(_CLAIM_WAIT_SECONDS)
        return
    if job == Job.ROLLOUT:
        from rondel_workers.rollout import RolloutWorker

        worker = RolloutWorker(assignment, slot, attendance.hurried, attendance.note_waiting)
    else:
        from rondel_workers.trainer import TrainerWorker, alone

        worker = TrainerWorker(assignment, alone(gpus))
    with closing(worker):
        attendance.serve(worker.carry_out)
