"""Exporting data and policies."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.breadth.libraries import DATA, POLICY
from benchmarks.breadth.rows import Row, Timing
from benchmarks.breadth.stage import Stage
from benchmarks.breadth.timing import time_command, time_python
from benchmarks.runs import RONDEL
from rondel.folder import RunFolder

TITLE = "Exporting from a run of 100,000 steps, and of a million"

FORMATS = {"npz": "NumPy", "parquet": "PyArrow", "minari": "Minari", "lerobot": "PyArrow"}
TARGETS = {"most_seconds": 10, "most_growth": 1.5}

_NETWORK = "torch.nn.Sequential(*(torch.nn.Linear(96, 96) for _ in range(5)))"
_POLICIES = {
    "onnx": ("`torch.onnx.export`", f"torch.onnx.export({_NETWORK}, torch.zeros(1, 96), dynamo=True).save({{!r}})"),
    "zip": ("`PPO.save`", "import stable_baselines3; stable_baselines3.PPO('MlpPolicy', 'Pendulum-v1').save({!r})"),
}


def exported(folder: RunFolder, kind: str) -> Path:
    return folder.path.with_name(f"steps.{kind}")


def time_bare(function: str, kind: str, source: Path, target: Path) -> float:
    """By the file's path, since importing it from its package would load all the other areas."""
    module = f"runpy.run_path({str(Path(__file__).with_name('bare_formats.py'))!r})"
    return time_python(f"{DATA}, runpy", f"{module}[{function!r}]({kind!r}, {str(source)!r}, {str(target)!r})")


def measure(stage: Stage) -> Iterator[Row]:
    for kind, library in FORMATS.items():
        timings = []
        for folder in stage.finished:
            command = [*RONDEL, "export", "data", folder.path, exported(folder, kind), "--format", kind]
            seconds, peak = time_command(command)
            with stage.passing_folder() as bare:
                timings.append(
                    Timing(seconds, time_bare("export", kind, exported(folder, "npz"), bare / "x.npz"), peak)
                )
        yield Row(f"`export data`, {kind}", "CLI", f"imports, {library}'s write and fsync", timings, **TARGETS)
    for suffix, (name, code) in _POLICIES.items():
        bare_seconds = time_python(POLICY, code.format(str(stage.new_folder() / f"x.{suffix}")))
        folder = stage.finished[-1]
        seconds, peak = time_command([*RONDEL, "export", "policy", folder.path, exported(folder, suffix)])
        yield Row(f"`export policy`, .{suffix}", "CLI", f"imports and {name}", [Timing(seconds, bare_seconds, peak)])
