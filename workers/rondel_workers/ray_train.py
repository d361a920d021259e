"""Several trainers, as one long job of Ray Train. Each takes the round's order, and they add up their gradients."""

import ipaddress
import logging
import os
import sys
import tempfile
from contextlib import closing
from typing import Any

import ray

from rondel_core.errors import ConflictError, RondelError, UnavailableError, WorkerLostError, require_extra
from rondel_core.orders import Job
from rondel_core.sections import TrainConfig
from rondel_core.watchdog import watchdog
from rondel_workers.attendance import Attendance
from rondel_workers.cluster_ray import node_address
from rondel_workers.hosting import settle
from rondel_workers.luggage import Luggage


def require_ray_train() -> None:
    require_extra("train", "train.workers above 1", "fsspec", "pandas", "pyarrow")


def lead_team(config: TrainConfig, gpus: float, luggage: Luggage, sent: bytes) -> None:
    from ray.train.v2.api.config import RunConfig, ScalingConfig
    from ray.train.v2.api.exceptions import TrainingFailedError
    from ray.train.v2.torch.torch_trainer import TorchTrainer

    logging.getLogger("ray.train").setLevel(logging.ERROR)
    each = {"CPU": config.cpus} | ({"GPU": gpus} if gpus else {})
    # Torch would otherwise connect the members by whatever address the host's name has.
    loopback = ipaddress.ip_address(node_address()).is_loopback and sys.platform == "linux"
    variables = {"GLOO_SOCKET_IFNAME": "lo"} if loopback else {}
    # Checkpoints go to the service, so Ray Train's folder stays empty and need not be shared.
    with tempfile.TemporaryDirectory() as unused:
        trainer = TorchTrainer(
            _be_member,
            train_loop_config={"luggage": ray.put(luggage), "sent": sent, "cpus": config.cpus},
            scaling_config=ScalingConfig(num_workers=config.workers, use_gpu=gpus > 0, resources_per_worker=each),
            run_config=RunConfig(name="rondel", storage_path=unused, worker_runtime_env={"env_vars": variables}),
        )
        try:
            trainer.fit()
        except TrainingFailedError as error:
            for cause in getattr(error, "worker_failures", {}).values():
                if isinstance(cause, RondelError) and not isinstance(cause, UnavailableError | ConflictError):
                    raise cause from None
            raise WorkerLostError(f"A trainer died: {str(error).strip().splitlines()[-1]}") from None


def _be_member(given: dict[str, Any]) -> None:
    import ray.train.torch
    import torch

    from rondel_core.training.fit import Team
    from rondel_workers.trainer import TrainerWorker

    assignment = settle(ray.get(given["luggage"]), given["sent"], given["cpus"])
    torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    context = ray.train.get_context()
    rank, device = context.get_world_rank(), str(ray.train.torch.get_device())
    with (
        closing(
            TrainerWorker(assignment, Team(device, rank, context.get_world_size(), torch.distributed.all_reduce))
        ) as worker,
        watchdog(assignment.config.cluster.hang_seconds),
    ):
        # The others would wait for ever for one that had given up its order and stayed.
        Attendance(assignment, Job.TRAINER, f"trainer {rank}", rank).serve(worker.carry_out, survives=())
