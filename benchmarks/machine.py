"""The hardware and software that figures were measured on."""

import platform
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.simulators import CORES

PACKAGES = ("rondel", "torch", "ray", "gymnasium", "mujoco")


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    memory = psutil.virtual_memory().total / 2**30
    hardware = f"{CORES} cores of {next(models, platform.machine())}, {memory:.0f} GiB"
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return f"{hardware}; Python {platform.python_version()}, {packages}"
