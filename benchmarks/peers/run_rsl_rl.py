"""rsl_rl's `Distillation`, with the best settings known for these tasks."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from rsl_rl.env import VecEnv
from rsl_rl.runners import DistillationRunner
from tensordict import TensorDict

from benchmarks.peers.job import Job, Learner
from benchmarks.peers.race import main
from benchmarks.simulators import CORES, Act, Array, Simulators

ENVIRONMENTS = 64
STEPS_PER_ITERATION = 16
# Iterations are too short to judge each one, so a round is as many as make the clock grow by a tenth.
ROUND_GROWTH = 0.1
SHORTEST_ROUND_SECONDS = 0.2


class Environments(VecEnv):
    def __init__(self, job: Job) -> None:
        self.simulators = Simulators(job.make_env, ENVIRONMENTS, CORES if job.subprocesses else 1)
        self.num_envs, self.num_actions = ENVIRONMENTS, self.simulators.action_space.shape[0]
        self.device, self.cfg = "cpu", {}
        self.live = np.ones(ENVIRONMENTS, bool)
        first_seed = job.seed * ENVIRONMENTS
        self.observations = _grouped(self.simulators.reset(range(first_seed, first_seed + ENVIRONMENTS)))

    def get_observations(self) -> TensorDict:
        return self.observations

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, torch.Tensor, torch.Tensor, dict[str, Any]]:
        observations, rewards, ended = self.simulators.step(actions.numpy(), self.live)
        self.observations = _grouped(observations)
        return self.observations, torch.from_numpy(rewards), torch.from_numpy(ended), {}


class Teacher(torch.nn.Module):
    def __init__(self, *_: Any, act: Act) -> None:
        super().__init__()
        self.act = act

    def forward(self, observations: TensorDict) -> torch.Tensor:
        return torch.from_numpy(self.act(observations["state"].numpy()))

    def reset(self, dones: torch.Tensor) -> None:
        """The expert has no memory."""


def start(job: Job, expert: Act) -> Learner:
    torch.set_num_threads(job.threads)
    torch.manual_seed(job.seed)
    config = {
        "num_steps_per_env": STEPS_PER_ITERATION,
        "obs_groups": {"student": ["state"], "teacher": ["state"]},
        "check_for_nan": False,
        "algorithm": {
            "class_name": "Distillation",
            "num_learning_epochs": 8,
            "gradient_length": 1,
            "learning_rate": 3e-3,
        },
        "student": {
            "class_name": "MLPModel",
            "hidden_dims": [128, 128],
            "activation": "swish",
            "obs_normalization": True,
            "distribution_cfg": {"class_name": "GaussianDistribution", "init_std": 0.1},
        },
        "teacher": {"class_name": Teacher, "act": expert},
    }
    runner = DistillationRunner(Environments(job), config)
    runner.alg.teacher_loaded = True
    student = runner.alg.get_policy()
    runner.alg.optimizer = torch.optim.Adam(student.parameters(), runner.alg.learning_rate, fused=True)
    if not job.trains:
        runner.alg.update = lambda: runner.alg.storage.clear() or ({}, {})

    @torch.inference_mode()
    def policy(observations: Array) -> Array:
        return student({"state": torch.from_numpy(observations).float()}).numpy()

    def rounds() -> Iterator[int]:
        clock, labels = 0.0, 0
        while True:
            started = time.perf_counter()
            while time.perf_counter() - started < max(SHORTEST_ROUND_SECONDS, ROUND_GROWTH * clock):
                runner.learn(1)
                labels += ENVIRONMENTS * STEPS_PER_ITERATION
            clock += time.perf_counter() - started
            yield labels

    return policy, rounds()


def _grouped(observations: Array) -> TensorDict:
    return TensorDict({"state": torch.from_numpy(observations).float()}, batch_size=[len(observations)])


if __name__ == "__main__":
    main(start)
