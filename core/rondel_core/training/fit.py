"""One round of gradient steps."""

import math
from collections.abc import Callable

import numpy as np
import torch

from rondel_core.columns import Array, Columns, length, take
from rondel_core.config import TrainConfig
from rondel_core.errors import InputError
from rondel_core.policies.base import Policy, tensor, windows
from rondel_core.policies.encoders import Tensors

_MIN_STEPS = 600
_PASSES = 4
_WARM_UP_STEPS = 20
_CALIBRATION_ROWS = 8192


def fit(
    policy: Policy,
    aggregate: Columns,
    new: int,
    config: TrainConfig,
    rng: np.random.Generator,
    report: Callable[[float], None],
) -> float:
    """Train `policy` in place on the aggregate, whose last `new` rows are this round's. Returns the loss."""
    total = length(aggregate)
    steps = config.steps or max(_MIN_STEPS, _PASSES * new // config.batch_size)
    policy.train()
    policy.calibrate(*_batch(policy, aggregate, rng.choice(total, min(total, _CALIBRATION_ROWS), replace=False)))
    optimiser = torch.optim.Adam(policy.parameters(), fused=True)
    valid = torch.ones(config.batch_size, 1, dtype=torch.bool)
    losses = []
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = config.learning_rate * min((step + 1) / _WARM_UP_STEPS, 1 - step / steps)
        loss = policy.loss(*_batch(policy, aggregate, rng.integers(total, size=config.batch_size)), valid)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
        report(step / steps)
    result = float(np.mean(losses[-math.ceil(steps / 10) :]))
    if not math.isfinite(result):
        raise InputError(f"Training diverged: the loss is {result}. Lower train.learning_rate.")
    return result


def _batch(policy: Policy, aggregate: Columns, rows: Array) -> tuple[Tensors, torch.Tensor]:
    observations = take(policy.spaces.observations_in(aggregate), rows)
    return windows(observations), tensor(aggregate["actions"][rows][:, None])
