"""Taking a run's policy away, for programs that have no Rondel."""

import os
from typing import Any

import numpy as np
import torch

from rondel.exporting import require_outside
from rondel.folder import RunFolder, expanded
from rondel.loading import load_policy
from rondel.storage import opened
from rondel_core.columns import Columns, take
from rondel_core.errors import InputError, RondelError, require_extra
from rondel_core.files import replacing
from rondel_core.policies.base import Policy, tensors
from rondel_core.samples import Layout
from rondel_db import dataset, runs

_CHECKED = 256
_TOLERANCE = 1e-3
# Where two answers are about equally good, rounding can pick the other.
_LEAST_AGREEMENT = 0.97


def export_policy(
    folder: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    round: int | None = None,
    *,
    db: str | None = None,
    **acting: Any,
) -> float:
    """Write the best policy, or one round's, as `.onnx` or as SB3's `.zip`. `acting` is as for `load_policy`.

    It is first checked against the original on states of the run. Returns the share of them in which the two agree.
    """
    home, path = RunFolder(folder), expanded(destination)
    if (suffix := path.suffix.lower()) not in (".onnx", ".zip"):
        raise InputError(f"A policy is exported as .onnx, or as .zip for Stable-Baselines3, but not as {path.name}.")
    require_outside(home, path)
    policy = load_policy(folder, round, **acting).policy
    states = _some_states(home, db, policy)
    with torch.no_grad():
        ours = policy.spaces.confine(policy.forward(tensors(states)).numpy()[:, : policy.reach])
    if suffix == ".onnx":
        require_extra("onnx", "Exporting to ONNX", "onnxruntime", "onnxscript")
        from rondel_core.policies.to_onnx import to_onnx

        data, run = to_onnx(policy, states)
    else:
        require_extra("sb3", "Exporting to Stable-Baselines3", "stable_baselines3")
        from rondel_core.policies.to_sb3 import to_sb3

        data, run = to_sb3(policy)
    close = np.abs(run(states) - ours.astype(np.float64)) <= _TOLERANCE * (ours.std() + np.abs(ours))
    if (agreement := float(close.reshape(len(ours), -1).all(axis=1).mean())) < _LEAST_AGREEMENT:
        raise RondelError(
            f"The export acts as the policy does in only {agreement:.0%} of states, so it was not written."
        )
    with replacing(path) as file:
        file.write(data)
    return agreement


def _some_states(home: RunFolder, db: str | None, policy: Policy) -> Columns:
    """From the latest round that has any."""
    with opened(home, db) as (database, run_id):
        layout, latest = Layout.of(policy.spaces, policy.config), reversed(range(runs.get(database, run_id).open_round))
        samples = next(some for index in latest for some in dataset.samples(database, run_id, layout, index, ()))
    return take(policy.spaces.observations_in(samples), slice(None, None, -(-len(samples["valid"]) // _CHECKED)))
