"""Which of the user's files go to the other nodes, and what ends a worker that hangs."""

import subprocess
import sys
from pathlib import Path

import pytest

from rondel_core import settings
from rondel_core.errors import InputError
from rondel_workers import luggage


def sent(*names, **values):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("12345")
    config = settings.build({"env": "lab/arm.py:make", "expert": "remote"} | values)
    return {str(file.relative_to(Path.cwd())) for file in luggage.files_for(config) if file.is_relative_to(Path.cwd())}


def test_the_codes_folder_goes_without_secrets_runs_and_environments():
    kept = {"lab/arm.py", "lab/meshes/arm.stl", "extra/table.csv", "scene.xml"}
    left = ["lab/.env", "lab/.git/HEAD", "lab/venv/pyvenv.cfg", "lab/runs/a/run.json", "lab/keys/key.pem"]
    left += ["lab/keys/token", "lab/token", "lab/film.mp4", "other.py"]
    Path("lab").mkdir()
    Path("lab/run.toml").write_text('db = "postgresql://ada:hunter2@db/runs"')
    Path("lab/loop").symlink_to(Path.cwd())
    assert (
        sent(*kept, *left, **{"cluster.exclude": "*.mp4", "cluster.files": "extra", "env_kwargs.xml": "scene.xml"})
        == kept
    )


def test_a_model_goes_with_its_own_files_and_not_with_its_neighbours():
    own = {"zoo/Ant.zip", "zoo/Ant/config.yml", "zoo/Ant/vecnormalize.pkl"}
    assert sent(*own, "zoo/Hopper.zip", "zoo/Hopper/config.yml", env="Ant-v4", expert="zoo/Ant.zip") == own


def test_too_many_files_are_refused_with_the_way_out(monkeypatch):
    monkeypatch.setattr(luggage, "MAX_BYTES", 9)
    with pytest.raises(InputError, match=r"cluster\.exclude"):
        sent("lab/arm.py", "lab/data.bin")


def test_code_that_hangs_ends_the_process_and_is_shown_but_waiting_does_not():
    program = """
import re, time
from rondel_core.watchdog import watchdog, watched

def stuck():
    re.fullmatch("(a+)+b", "a" * 100)

with watchdog(1):
    time.sleep(1.2)
    print("waited", flush=True)
    with watched:
        stuck()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stdout, "in stuck" in done.stderr) == (1, "waited\n", True)
