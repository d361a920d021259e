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
from rondel_core.config import KINDS
from rondel_core.policies.base import Policy, tensors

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
    steps: tuple[int, int] = (200, 60)


_CASES = (
    *map(_Case, KINDS),
    _Case("mlp", "Dict", "InParts"),
    _Case("mlp", "64×64×3 image", "Camera", (64, 640), (100, 15)),
)


def measure(stage: Stage) -> Iterator[Row]:
    for case in _CASES:
        folder = stage.new_folder()
        sizes = zip(case.batches, case.steps, strict=True)
        training = [apart(_training, case, *size, folder / str(index)) for index, size in enumerate(sizes)]
        acting = [apart(_acting, folder / "0", count) for count in _OBSERVATIONS]
        for verb, interface, found in (("Training", "`rondel.run`", training), ("Acting", "`predict`", acting)):
            timings = [Timing(*seconds, peak) for seconds, peak in found]
            yield Row(f"{verb}: {case.kind}, {case.observations}", interface, _LIMIT, timings)


def _training(case: _Case, batch: int, steps: int, out: Path) -> tuple[float, float]:
    """The whole of a round's training, over its steps. The first round warms up."""
    result = rondel.run(
        env=getattr(stand_ins, case.env),
        expert=stand_ins.random_expert,
        policy=case.kind,
        train={"steps": steps, "batch_size": batch},
        evaluation={"episodes": 1},
        rounds=2,
        workers=0,
        out=out,
        quiet=True,
    )
    policy = rondel.load_policy(out).policy.train().requires_grad_()
    seen, actions = _seen(policy, batch), torch.rand(batch, 1, *policy.spaces.action.shape)
    bare = bare_products_seconds(lambda: policy.loss(seen, actions, torch.ones(batch, 1, dtype=torch.bool)).backward())
    return result.rounds[1].seconds.train / steps, bare


def _acting(folder: Path, count: int) -> tuple[float, float]:
    player = rondel.load_policy(folder)
    given = (batch_space(player.observation_space, count) if count > 1 else player.observation_space).sample()
    seconds = median_seconds(lambda: player.predict(given), _CALLS)
    with torch.no_grad():
        return seconds, bare_products_seconds(lambda: player.policy.forward(_seen(player.policy, count)))


def _seen(policy: Policy, count: int) -> dict[str, torch.Tensor]:
    leaves = policy.spaces.leaves.items()
    return tensors({name: np.asarray(batch_space(leaf, count).sample())[:, None] for name, leaf in leaves})
