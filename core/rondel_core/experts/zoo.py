"""The files around a Stable-Baselines3 checkpoint: RL Zoo's config.yml and VecNormalize statistics."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from rondel_core.columns import Array
from rondel_core.errors import InputError
from rondel_core.experts.pickles import read_inert

_NO = ("", "false", "no", "off", "null", "none", "~", "0", "{}")
_HARMLESS_WRAPPERS = {
    "ActionNoiseWrapper",
    "ClipAction",
    "ClipReward",
    "DoneOnSuccessWrapper",
    "Monitor",
    "NormalizeReward",
    "RecordEpisodeStatistics",
    "TimeLimit",
    "TransformReward",
    "TruncatedOnSuccessWrapper",
    "VecCheckNan",
    "VecMonitor",
}


@dataclass(frozen=True)
class TimeFeature:
    """TimeFeatureWrapper, which appends the share of the episode that is left."""

    max_steps: int
    constant: bool

    def append(self, values: Array, step: Array) -> Array:
        left = np.ones(len(step)) if self.constant else 1 - step / self.max_steps
        return np.column_stack([values, left.astype(values.dtype)])


@dataclass(frozen=True)
class Config:
    """What config.yml says of the observations in training. `normalized` is None where it does not say."""

    normalized: bool | None = None
    time_feature: TimeFeature | None = None


@dataclass(frozen=True)
class Statistics:
    """VecNormalize for one array, frozen."""

    mean: Array
    deviation: Array
    limit: float

    def normalize(self, values: Array) -> Array:
        scaled: Array = (values - self.mean) / self.deviation
        return scaled.clip(-self.limit, self.limit).astype(np.float32)


def own_folder(checkpoint: Path) -> Path:
    """Where the zoo keeps a checkpoint's other files: `Env-v1/` for `Env-v1.zip` and for its snapshots."""
    runs = list(checkpoint.parent.glob("*/config.yml"))
    if re.fullmatch(r"best_model|rl_model_\d+_steps", checkpoint.stem) and len(runs) == 1:
        return runs[0].parent
    return checkpoint.with_suffix("")


def find_config(checkpoint: Path, max_episode_steps: int | None) -> Config:
    """Hugging Face's copies of the zoo keep config.yml beside the checkpoint."""
    for folder in (own_folder(checkpoint), checkpoint.parent):
        if (folder / "config.yml").is_file():
            return read_config(folder / "config.yml", max_episode_steps)
    return Config()


def read_config(path: Path, max_episode_steps: int | None) -> Config:
    """Refuses settings that stood between the environment and the expert and that Rondel cannot redo."""
    try:
        # BaseLoader ignores the zoo's Python tags, and leaves every value as text.
        document = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
        if isinstance(document, list):
            (document,) = document  # The zoo dumps an OrderedDict, whose one argument is a list of pairs.
        if isinstance(document, str):
            raise ValueError("it has no lines of the form 'key: value'")
        settings = dict(document)
        wrappers = _wrappers(settings.get("env_wrapper")) | _wrappers(settings.get("vec_env_wrapper"))
        time_feature = None
        if (options := wrappers.pop("TimeFeatureWrapper", None)) is not None:
            max_steps = max_episode_steps or int(options.get("max_steps", 1000))
            time_feature = TimeFeature(max_steps, _is_set(options.get("test_mode")))
    except (OSError, yaml.YAMLError, TypeError, ValueError) as error:
        raise InputError(f"{path} cannot be read as RL Zoo's settings: {error}") from error
    unsupported = [name for name in wrappers if name not in _HARMLESS_WRAPPERS]
    if _is_set(frames := settings.get("frame_stack")) and frames != "1":
        unsupported.append(f"frame_stack: {frames}")
    if unsupported:
        raise InputError(
            f"{path} says that the expert was trained with {', '.join(unsupported)}, which Rondel does not "
            "apply. Apply the same in your own environment (file.py:factory) and remove it from that file."
        )
    if settings.get("normalize", "") == "":
        return Config(None, time_feature)
    # It is a boolean, a mapping, or Python source for a mapping.
    rewards_only = re.search(r"norm_obs\W+(false|no|0)", str(settings["normalize"]), re.IGNORECASE)
    return Config(_is_set(settings["normalize"]) and not rewards_only, time_feature)


def find_statistics(checkpoint: Path, *, by_name_only: bool) -> Path | None:
    """The VecNormalize file named after the checkpoint, or else the only one named after no other."""
    beside = _statistics_in(checkpoint.parent)
    found = [path for path in beside if _subject(path) == _subject(checkpoint)]
    found = found or _statistics_in(own_folder(checkpoint))
    if not found and not by_name_only:
        others = {_subject(path) for path in checkpoint.parent.glob("*.[zZ][iI][pP]")}
        found = [path for path in beside if _subject(path) not in others]
    if len(found) > 1:
        raise InputError(
            f"Several VecNormalize files could belong to {checkpoint}: "
            f"{', '.join(path.name for path in found)}. Keep the right one beside it, as the only one "
            f"named after it: {checkpoint.stem}_vecnormalize.pkl."
        )
    return found[0] if found else None


def companions(checkpoint: Path) -> list[Path]:
    found = [folder / "config.yml" for folder in (own_folder(checkpoint), checkpoint.parent)]
    # Files that are ambiguous have not been needed, or loading the checkpoint would have failed.
    with suppress(InputError):
        found += filter(None, [find_statistics(checkpoint, by_name_only=False)])
    return [path for path in found if path.is_file()]


def read_statistics(path: Path) -> dict[str | None, Statistics]:
    """The statistics by Dict key, or under None for a plain space. Empty if only rewards were normalised."""
    try:
        saved = read_inert(path.read_bytes())
        if not saved.norm_obs:
            return {}
        moments = saved.obs_rms if isinstance(saved.obs_rms, dict) else {None: saved.obs_rms}
        return {
            key: Statistics(np.asarray(part.mean), np.sqrt(part.var + saved.epsilon), float(saved.clip_obs))
            for key, part in moments.items()
        }
    except Exception as error:  # A damaged pickle can raise anything.
        raise InputError(f"{path} cannot be read as a file from VecNormalize.save: {error}") from error


def _is_set(value: object) -> bool:
    return str(value).lower() not in _NO


def _wrappers(entry: Any) -> dict[str, dict[str, Any]]:
    """Options by class name, from a dotted name, a mapping of names to options, or a list of those."""
    if isinstance(entry, list):
        return {name: options for part in entry for name, options in _wrappers(part).items()}
    if not _is_set(entry):
        return {}
    named = entry if isinstance(entry, dict) else {entry: {}}
    return {name.rpartition(".")[2]: dict(value) if _is_set(value) else {} for name, value in named.items()}


def _statistics_in(folder: Path) -> list[Path]:
    def holds_statistics(path: Path) -> bool:
        with path.open("rb") as file:
            # A pickle starts with its class. The name counts too, so that a damaged file is reported.
            return b"VecNormalize" in file.read(128) or bool(re.search("vec.?norm", path.name.lower()))

    files = [path for path in sorted(folder.glob("*.[pP][kK][lL]")) if not path.name.startswith(".")]
    return [path for path in files if path.is_file() and holds_statistics(path)]


def _subject(path: Path) -> str:
    """A file's name without the words for statistics, so that `a_vecnormalize_5_steps` meets `a_5_steps`."""
    return re.sub(r"vec.?norm(ali[sz]e)?|stats|[\W_]", "", path.stem.lower())
