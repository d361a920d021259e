"""One round of gradient steps."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.optim.adamw import adamw

from rondel_core.columns import Columns
from rondel_core.config import TrainConfig
from rondel_core.errors import InputError
from rondel_core.policies.base import Policy, Recipe, tensor, tensors
from rondel_core.policies.encoders import Tensors
from rondel_core.policies.kinds import seeded
from rondel_core.samples import Layout
from rondel_core.training.aggregate import Aggregate

_USUAL_LABELS = 6400
_WITH_IMAGES = Recipe(steps=600, batch_size=64, learning_rate=3e-3)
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


def recipe_for(policy: Policy, config: TrainConfig, new_labels: int) -> Recipe:
    usual = policy.recipe
    if policy.encoder.sees_images:
        usual = replace(_WITH_IMAGES, steps=max(usual.steps, _WITH_IMAGES.steps), max_gradient=usual.max_gradient)
    return replace(
        usual,
        steps=config.steps or max(usual.steps, usual.steps * new_labels // _USUAL_LABELS),
        batch_size=config.batch_size or usual.batch_size,
        learning_rate=config.learning_rate or usual.learning_rate,
    )


def fit(
    policy: Policy,
    aggregate: Aggregate,
    total: int,
    recipe: Recipe,
    rng: np.random.Generator,
    report: Callable[[float], None],
) -> float:
    """Train `policy` in place on batches drawn evenly from the first `total` samples. Returns the loss at the end."""
    policy.train()
    # Anew in every round, since the learner reaches states whose scale round 0 never showed.
    sample = min(total, Layout.of(policy.spaces, policy.config).rows_within(_CALIBRATION_BYTES, _CALIBRATION_ROWS))
    policy.calibrate(*batch(policy, aggregate.take(rng.choice(total, sample, replace=False))))
    weights: list[torch.Tensor] = [weight for weight in policy.parameters() if weight.requires_grad]
    means, squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    counts = [torch.zeros(()) for _ in weights]
    losses = []
    with seeded(int(rng.spawn(1)[0].integers(2**63))):
        for step in range(recipe.steps):
            loss = policy.loss(*batch(policy, aggregate.take(rng.integers(total, size=recipe.batch_size))))
            # The fused update goes by memory order, and a convolution's gradient has another than its weight.
            gradients = [part.contiguous() for part in torch.autograd.grad(loss, weights, materialize_grads=True)]
            rate = recipe.learning_rate * min((step + 1) / _WARM_UP_STEPS, 1) * (1 - step / recipe.steps)
            with torch.no_grad():
                excess = None
                if recipe.max_gradient:
                    excess = (torch.nn.utils.get_total_norm(gradients, foreach=True) / recipe.max_gradient).clamp(min=1)
                # The function, because the optimiser class takes over a second to import what it needs.
                adamw(weights, gradients, means, squares, [], counts, lr=rate, grad_scale=excess, **_ADAMW)
            losses.append(loss.item())
            report(step / recipe.steps)
    result = float(np.mean(losses[-math.ceil(recipe.steps / 10) :]))
    if not math.isfinite(result):
        raise InputError(f"Training diverged: the loss is {result}. Lower train.learning_rate.")
    return result


def batch(policy: Policy, samples: Columns) -> tuple[Tensors, torch.Tensor, torch.Tensor]:
    """The arguments of `Policy.loss`, from columns as `Span.samples` gives them."""
    return tensors(policy.spaces.observations_in(samples)), tensor(samples["actions"]), tensor(samples["valid"])
