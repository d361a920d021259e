"""One round of gradient steps."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.optim.adamw import adamw

from rondel_core.columns import Array, Columns, length, take
from rondel_core.config import TrainConfig
from rondel_core.errors import InputError
from rondel_core.policies.base import Policy, tensor, windows
from rondel_core.policies.encoders import Tensors

_WARM_UP_STEPS = 20
_CALIBRATION_ROWS = 8192
_CALIBRATION_BYTES = 16 << 20
_ADAMW: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.99,
    "weight_decay": 0.03,
    "eps": 1e-8,
    "amsgrad": False,
    "maximize": False,
    "fused": True,
}


def fit(
    policy: Policy,
    aggregate: Columns,
    steps: int,
    config: TrainConfig,
    rng: np.random.Generator,
    report: Callable[[float], None],
) -> float:
    """Train `policy` in place on batches drawn evenly from the aggregate. Returns the loss at the end."""
    total = length(aggregate)
    policy.train()
    # Anew in every round, since the learner reaches states whose scale round 0 never showed.
    sample = min(total, policy.spaces.rows_within(_CALIBRATION_BYTES, _CALIBRATION_ROWS))
    policy.calibrate(*_batch(policy, aggregate, rng.choice(total, sample, replace=False)))
    weights: list[torch.Tensor] = list(policy.parameters())
    means, squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    counts = [torch.zeros(()) for _ in weights]
    valid = torch.ones(config.batch_size, 1, dtype=torch.bool)
    losses = []
    for step in range(steps):
        loss = policy.loss(*_batch(policy, aggregate, rng.integers(total, size=config.batch_size)), valid)
        gradients = list(torch.autograd.grad(loss, weights))
        rate = config.learning_rate * min((step + 1) / _WARM_UP_STEPS, 1) * (1 - step / steps)
        # The function, because the optimiser class takes over a second to import what it needs.
        with torch.no_grad():
            adamw(weights, gradients, means, squares, [], counts, lr=rate, **_ADAMW)
        losses.append(loss.item())
        report(step / steps)
    result = float(np.mean(losses[-math.ceil(steps / 10) :]))
    if not math.isfinite(result):
        raise InputError(f"Training diverged: the loss is {result}. Lower train.learning_rate.")
    return result


def _batch(policy: Policy, aggregate: Columns, rows: Array) -> tuple[Tensors, torch.Tensor]:
    observations = take(policy.spaces.observations_in(aggregate), rows)
    return windows(observations), tensor(aggregate["actions"][rows][:, None])
