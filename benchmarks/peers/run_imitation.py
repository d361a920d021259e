"""imitation's `SimpleDAggerTrainer`, with the best settings known for these tasks."""

import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from imitation.algorithms.bc import BC
from imitation.algorithms.dagger import LinearBetaSchedule, SimpleDAggerTrainer
from imitation.policies.base import NormalizeFeaturesExtractor
from imitation.util import logger
from imitation.util.networks import RunningNorm
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

from benchmarks.peers.job import Job, Learner
from benchmarks.peers.race import main
from benchmarks.simulators import Act, Array

ENVIRONMENTS = 2
STEPS_PER_ROUND = 1_000
TRAINING = {"n_batches": 500, "log_rollouts_venv": None, "progress_bar": False, "log_interval": 10**9}


class Expert(BasePolicy):
    """The trainer accepts only a Stable-Baselines3 policy. This one skips the round trip through torch."""

    def __init__(self, envs: VecEnv, act: Act) -> None:
        super().__init__(envs.observation_space, envs.action_space)
        self.act = act

    def predict(self, observation: Array, *_: Any, **__: Any) -> tuple[Array, None]:
        return self.act(observation), None

    def _predict(self, observation: torch.Tensor, deterministic: bool = False) -> torch.Tensor:
        return torch.from_numpy(self.act(observation.numpy()))


def start(job: Job, expert: Act) -> Learner:
    torch.set_num_threads(job.threads)
    torch.manual_seed(job.seed)
    torch.distributions.Distribution.set_default_validate_args(False)
    rng = np.random.default_rng(job.seed)
    makers = [job.make_env] * ENVIRONMENTS
    envs = SubprocVecEnv(makers, "fork") if job.subprocesses else DummyVecEnv(makers)
    envs.seed(job.seed * ENVIRONMENTS)
    silent = logger.configure(job.folder, format_strs=[])
    policy = ActorCriticPolicy(
        envs.observation_space,
        envs.action_space,
        lr_schedule=lambda _: 0.0,  # The policy's own optimiser is unused.
        net_arch={"pi": [128, 128], "vf": []},  # Cloning has no use for the value head, but computes it.
        activation_fn=torch.nn.SiLU,
        features_extractor_class=NormalizeFeaturesExtractor,
        features_extractor_kwargs={"normalize_class": RunningNorm},
    )
    cloning = BC(
        observation_space=envs.observation_space,
        action_space=envs.action_space,
        policy=policy,
        rng=rng,
        batch_size=256,
        optimizer_kwargs={"lr": 3e-3, "fused": True},
        ent_weight=0.0,
        device="cpu",
        custom_logger=silent,
    )
    trainer = SimpleDAggerTrainer(
        venv=envs,
        scratch_dir=tempfile.mkdtemp(dir=job.folder),
        expert_policy=Expert(envs, expert),
        bc_trainer=cloning,
        beta_schedule=LinearBetaSchedule(1),
        rng=rng,
        custom_logger=silent,
    )

    def rounds() -> Iterator[int]:
        while True:
            trainer.train(
                total_timesteps=1,  # Exactly one round.
                rollout_round_min_episodes=1,
                rollout_round_min_timesteps=STEPS_PER_ROUND,
                bc_train_kwargs=TRAINING,
            )
            yield sum(len(episode) for episode in trainer._all_demos)

    return lambda observations: policy.predict(observations, deterministic=True)[0], rounds()


if __name__ == "__main__":
    main(start)
