"""Training and inference, for each kind of policy and of observation."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from gymnasium.vector.utils import batch_space

import rondel
from benchmarks import stand_ins
from benchmarks.breadth.products import bare_products_seconds
from benchmarks.breadth.rows import Row, Timing
from benchmarks.breadth.stage import Stage
from benchmarks.breadth.timing import apart, median_seconds
from rondel_core.policies.base import Policy, tensors
from rondel_core.sections import KINDS

TITLE = "Policies: a gradient step on 256 samples and on 2,560 (images: 64 and 640); acting on 1 observation and on 10"

_LIMIT = "its matrix products in bare torch"
_OBSERVATIONS = (1, 10)
_CALLS = 200


@dataclass(frozen=True)
class _Case:
    kind: str
    observations: str = "vector"
    env: str = "Free"
    batches: tuple[int, int] = (256, 2560)
    steps: tuple[int, int] = (200, 40)


_CASES = (
    *map(_Case, KINDS),
    _Case("mlp", "Dict", "InParts"),
    _Case("mlp", "64×64×3 image", "Camera", (64, 640), (60, 10)),
)


def measure(stage: Stage) -> Iterator[Row]:
    for case in _CASES:
        name, training, acting = f"{case.kind}, {case.observations}", [], []
        for batch, steps, count in zip(case.batches, case.steps, _OBSERVATIONS, strict=True):
            seconds, peak = apart(_training, case, batch, steps, folder := stage.new_folder())
            training.append(Timing(seconds, _bare_training(rondel.load_policy(folder).policy, batch), peak))
            seconds, peak = apart(_acting, folder, count)
            acting.append(Timing(seconds, _bare_acting(rondel.load_policy(folder).policy, count), peak))
        yield Row(f"Training: {name}", "`rondel.run`", _LIMIT, training)
        yield Row(f"Acting: {name}", "`predict`", _LIMIT, acting)


def _training(case: _Case, batch: int, steps: int, out: Path) -> float:
    """The whole of a round's training, over its steps. The first round warms up."""
    result = rondel.run(
        env=getattr(stand_ins, case.env),
        expert=stand_ins.random_expert,
        policy=case.kind,
        train={"steps": steps, "batch_size": batch},
        evaluation={"episodes": 1},
        max_episode_steps=50,
        rounds=2,
        workers=0,
        out=out,
        quiet=True,
    )
    return result.rounds[1].seconds.train / steps


def _acting(folder: Path, count: int) -> float:
    player = rondel.load_policy(folder)
    given = (batch_space(player.observation_space, count) if count > 1 else player.observation_space).sample()
    return median_seconds(lambda: player.predict(given), _CALLS)


def _bare_training(policy: Policy, batch: int) -> float:
    seen, actions = _seen(policy.train(), batch), torch.rand(batch, 1, *policy.spaces.action.shape)
    return bare_products_seconds(lambda: policy.loss(seen, actions, torch.ones(batch, 1, dtype=torch.bool)).backward())


def _bare_acting(policy: Policy, count: int) -> float:
    with torch.no_grad():
        return bare_products_seconds(lambda: policy.forward(_seen(policy, count)))


def _seen(policy: Policy, count: int) -> dict[str, torch.Tensor]:
    leaves = policy.spaces.leaves.items()
    return tensors({name: np.asarray(batch_space(leaf, count).sample())[:, None] for name, leaf in leaves})
