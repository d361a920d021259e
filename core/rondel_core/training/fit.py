"""One round of gradient steps."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.optim.adamw import adamw

from rondel_core.columns import Columns
from rondel_core.errors import InputError, blaming
from rondel_core.fleet import random_actor
from rondel_core.policies.base import Policy, Recipe, tensors
from rondel_core.policies.encoders import Tensors
from rondel_core.policies.kinds import create, seeded
from rondel_core.policies.pilot import Pilot
from rondel_core.samples import Layout
from rondel_core.sections import PolicyConfig, TrainConfig
from rondel_core.spaces import Spaces
from rondel_core.training.aggregate import Aggregate
from rondel_core.watchdog import watched

Batch: TypeAlias = tuple[Tensors, torch.Tensor, torch.Tensor]
"""The arguments of `Policy.loss`."""

_USUAL_LABELS = 6400
_WITH_IMAGES: dict[str, Any] = {"steps": 600, "batch_size": 64, "learning_rate": 3e-3}
_PIECE_BYTES = 8 << 20
_WARM_UP_STEPS = 20
_CALIBRATION_ROWS = 8192
_CALIBRATION_BYTES = 16 << 20
_ADAMW: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.99,
    "eps": 1e-8,
    "amsgrad": False,
    "maximize": False,
    "fused": True,
}


@dataclass(frozen=True)
class Team:
    """A trainer's place among those that share each batch. All of them hold every sample and the same weights."""

    device: str = "cpu"
    rank: int = 0
    size: int = 1
    add_up: Callable[[torch.Tensor], object] = lambda _: None
    """Replaces a tensor's values with their sums over the team."""

    def mean(self, share: float, loss: float, gradients: list[torch.Tensor]) -> tuple[float, list[torch.Tensor]]:
        if self.size == 1:
            return loss, gradients
        self.add_up(flat := share * torch.cat([gradients[0].new_tensor([loss]), *(g.flatten() for g in gradients)]))
        total, *parts = flat.split([1, *(gradient.numel() for gradient in gradients)])
        return total.item(), [part.view_as(gradient) for part, gradient in zip(parts, gradients, strict=True)]


ALONE = Team()


def recipe_for(policy: Policy, config: TrainConfig, new_labels: int) -> Recipe:
    usual = replace(policy.recipe, **_WITH_IMAGES) if policy.encoder.sees_images else policy.recipe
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
    team: Team = ALONE,
    recalibrate: bool = True,
) -> float:
    """Train `policy` in place on batches drawn evenly from the first `total` samples. Returns the loss at the end."""
    policy.train()
    layout = Layout.of(policy.spaces, policy.config)
    # Large images go through in pieces, or one batch would take many times the memory budget.
    batch_size = max(recipe.batch_size, team.size)
    own = len(range(team.rank, batch_size, team.size))
    pieces = math.ceil(own / layout.rows_within(_PIECE_BYTES, own))
    # Anew in every round, since the learner reaches states whose scale round 0 never showed.
    sample = min(total, layout.rows_within(_CALIBRATION_BYTES, _CALIBRATION_ROWS))
    if recalibrate:
        policy.calibrate(*_batch(policy, aggregate.take(rng.choice(total, sample, replace=False))))
    weights = _weights(policy.to(team.device))
    means, squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    counts = [torch.zeros((), device=team.device) for _ in weights]
    terms: dict[str, Any] = _ADAMW | {"weight_decay": recipe.weight_decay}
    losses = []
    with seeded(int(rng.spawn(1)[0].integers(2**63)) ^ team.rank):
        for step in range(recipe.steps):
            rows = np.array_split(rng.integers(total, size=batch_size)[team.rank :: team.size], pieces)
            with watched:
                batches = (_batch(policy, aggregate.take(some), team.device) for some in rows)
                loss, gradients = team.mean(own / batch_size, *_gradients(policy, weights, batches))
            rate = recipe.learning_rate * min((step + 1) / _WARM_UP_STEPS, 1) * (1 - step / recipe.steps)
            with torch.no_grad():
                excess = None
                if recipe.max_gradient:
                    excess = (torch.nn.utils.get_total_norm(gradients, foreach=True) / recipe.max_gradient).clamp(min=1)
                # The function, because the optimiser class takes over a second to import what it needs.
                adamw(weights, gradients, means, squares, [], counts, lr=rate, grad_scale=excess, **terms)
            losses.append(loss)
            report(step / recipe.steps)
    policy.cpu()
    result = float(np.mean(losses[-math.ceil(recipe.steps / 10) :]))
    if not math.isfinite(result):
        raise InputError(f"Training diverged: the loss is {result}. Lower train.learning_rate.")
    return result


def mean_loss(policy: Policy, aggregate: Aggregate, rows: range) -> float:
    size = Layout.of(policy.spaces, policy.config).rows_within(_PIECE_BYTES, _CALIBRATION_ROWS)
    pieces = [np.asarray(rows[start : start + size]) for start in range(0, len(rows), size)]
    with seeded(0), torch.no_grad():
        losses = [policy.eval().loss(*_batch(policy, aggregate.take(some))).item() for some in pieces]
    return float(np.average(losses, weights=[len(some) for some in pieces]))


def try_out(spaces: Spaces, config: PolicyConfig) -> None:
    """Make the policy, let it act and take a gradient, so that a misfit shows before anything is stored."""
    slots, seen = np.arange(2), spaces.plain_observations(2)
    with seeded(0), blaming(f"Trying out the policy {config.kind}"):
        policy = create(spaces, config)
        Pilot(policy, len(slots)).act(seen, np.zeros_like(slots), slots)
        samples = {name: rows[:, None].repeat(config.history, 1) for name, rows in seen.items()}
        actions = random_actor(spaces, len(slots), 0)({}, slots, slots)[:, None].repeat(config.horizon, 1)
        samples |= {"actions": actions, "valid": np.ones(actions.shape[:2], np.bool_)}
        _gradients(policy.train(), _weights(policy), [_batch(policy, samples)])


def _weights(policy: Policy) -> list[torch.Tensor]:
    weights: list[torch.Tensor] = [weight for weight in policy.parameters() if weight.requires_grad]
    if not weights:
        raise InputError(f"The policy {policy.config.kind} has no parameters to train.")
    return weights


def _gradients(
    policy: Policy, weights: list[torch.Tensor], pieces: Iterable[Batch]
) -> tuple[float, list[torch.Tensor]]:
    """The mean loss over the pieces, and its gradient."""
    losses: list[float] = []
    means: list[torch.Tensor] = []
    for piece in pieces:
        loss = policy.loss(*piece)
        # The fused update goes by memory order, and a convolution's gradient has another than its weight.
        found = [part.contiguous() for part in torch.autograd.grad(loss, weights, materialize_grads=True)]
        losses.append(loss.item())
        means = [mean.lerp(new, 1 / len(losses)) for mean, new in zip(means, found, strict=True)] if means else found
    return sum(losses) / len(losses), means


def _batch(policy: Policy, samples: Columns, device: str = "cpu") -> Batch:
    """From columns as `Span.samples` gives them."""
    moved = {name: values.to(device) for name, values in tensors(samples).items()}
    return {name: moved[name] for name in policy.spaces.leaves}, moved["actions"], moved["valid"]
