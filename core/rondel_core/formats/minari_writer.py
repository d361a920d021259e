"""Writing a Minari dataset. Its `actions` are the executed ones, and the labels are in `infos`."""

import re
from collections.abc import Iterable
from pathlib import Path

import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from rondel_core.columns import Columns
from rondel_core.spaces import Spaces


def write_minari(folder: Path, name: str, spaces: Spaces, episodes: Iterable[Columns]) -> None:
    """An episode's last row is its last observation: the final one if it ended, and else that of its last step."""
    storage = MinariStorage.new(
        folder.absolute() / "data", spaces.observation, spaces.action, data_format="hdf5", jpeg_encoding=False
    )
    storage.update_episodes(_buffer(spaces, steps) for steps in episodes)
    name = re.sub(r"[^\w-]", "-", name)
    dataset_id = name if re.search(r".-v\d+$", name) else f"{name}-v0"
    storage.update_metadata(
        {"dataset_id": dataset_id, "minari_version": minari.__version__, "algorithm_name": "DAgger"}
    )


def _buffer(spaces: Spaces, steps: Columns) -> EpisodeBuffer:
    terminations, truncations = steps["terminated"][:-1], steps["truncated"][:-1].copy()
    truncations[-1] |= not terminations[-1]
    return EpisodeBuffer(
        observations=spaces.nest(steps),
        actions=steps["executed"][:-1],
        rewards=steps["reward"][:-1],
        terminations=terminations,
        truncations=truncations,
        infos={"label": steps["actions"], "labeled": steps["labeled"], "driver": steps["driver"].astype(np.uint8)},
    )
