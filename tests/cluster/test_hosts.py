"""A run across hosts that share neither files nor loopback."""

import json
import re

import numpy as np
import psycopg
import pytest
from safetensors.numpy import load_file

from tests.cluster.hosts import network, wait_until
from tests.cluster.servers import Postgres, Ray

pytestmark = pytest.mark.timeout(600)

CAR = """
import socket
from pathlib import Path

from parts.garage import Racetrack, expert

NAME = Path("name.txt").read_text()


class Car(Racetrack):
    def reset(self, **arguments):
        Path(f"/srv/shared/{NAME} on {socket.gethostname()}").touch()
        return super().reset(**arguments)
"""
JOBS = "import ray, sys; ray.init(sys.argv[1]); print(ray._private.state.jobs())"


def test_a_run_on_three_hosts_and_a_database_reaches_the_score_of_one_machine():
    with network() as made:
        head, first, second, laptop = (made.host(name) for name in ("head", "first", "second", "laptop"))
        postgres, ray = Postgres(made.host("db")), Ray(head)
        # Room for the trainer, the expert and one of the two rollout workers.
        ray.add(first, cpus=1, wait=False)
        (head.folder / "parts").mkdir()
        (head.folder / "parts/garage.py").write_text("from rondel_core.tasks.racetrack import Racetrack, expert")
        (head.folder / "car.py").write_text(CAR)
        (head.folder / "name.txt").write_text("car")
        ours = ("--env", "car.py:Car", "--expert", "parts.garage:expert", "--out", "run")
        run = head.start("run", "rondel", "run", *ours, "--ray-address", ray.address, "--db", postgres.url)

        wait_until(lambda: run.poll() is not None or (made.shared / "car on first").exists(), "The first episode")
        head.run("rondel", "pause", "run")
        ray.add(second, cpus=1)
        wait_until(lambda: second.processes("rondel-rollout"), "Joining")
        link, endpoints = (
            re.search(r"https://\S+", made.log("run"))[0],
            json.loads((head.folder / "run/endpoints.json").read_text()),
        )
        token = endpoints["token"]
        assert link.startswith(f"https://{head.address}:")
        assert "no token" in laptop.run("rondel", "status", link, check=False).stderr
        forged = re.sub("pin=.{4}", "pin=fake", link)
        assert "token was not sent" in laptop.run("rondel", "status", forged, check=False, RONDEL_TOKEN=token).stderr
        plain = link.replace("https:", "http:")
        assert "did not answer" in laptop.run("rondel", "status", plain, check=False, RONDEL_TOKEN=token).stderr
        laptop.run("rondel", "resume", link, RONDEL_TOKEN=token)
        assert run.wait(300) == 0

        shown = head.run("rondel", "status", "run", "--json", "--db", postgres.url).stdout
        status = json.loads(shown)
        # What `rondel run racetrack` ends on: a full evaluation at 0.99, which fresh seeds confirm.
        assert status["target_reached"]
        assert status["final"]["score"] >= 0.96
        assert (made.shared / "car on second").exists()
        assert [one["labels"] for one in status["rounds"]] == [1000] * len(status["rounds"])
        with psycopg.connect(postgres.local_url) as connection:
            stored = str(connection.execute("SELECT runs::text FROM runs").fetchall())
        jobs = head.run("python", "-c", JOBS, ray.address).stdout
        assert "Entrypoint" in jobs
        for text in jobs, made.log("run"), shown, stored, (head.folder / "run/run.json").read_text():
            assert token not in text
            assert postgres.password not in text
        for node in first, second:
            assert not node.processes("rondel-")
            assert "rondel-files" not in node.run("ls", "/srv/tmp").stdout


def test_two_trainers_on_two_nodes_give_the_policy_of_one():
    with network() as made:
        head, *nodes = (made.host(name) for name in ("head", "first", "second"))
        ray = Ray(head)
        for node in nodes:
            ray.add(node, cpus=1, wait=False)
        small = ("run", "cartpole", "--rounds", 2, "--set", "evaluation.episodes=1", "--set", "train.steps=20")
        team = ("--workers", 1, "--ray-address", ray.address, "--set", "train.workers=2", "--set", "train.cpus=0.6")
        run = head.start("run", "rondel", *small, *team, "--out", "team")
        alone = head.start("alone", "rondel", *small, "--workers", 0, "--out", "alone")
        wait_until(
            lambda: run.poll() or all(node.processes("RayTrainWorker") for node in nodes), "Placing the trainers"
        )
        assert (run.wait(300), alone.wait(300)) == (0, 0)
        ours, theirs = (
            load_file(head.folder / name / "checkpoints/round-0000.safetensors") for name in ("team", "alone")
        )
        for name, weights in ours.items():
            np.testing.assert_allclose(weights, theirs[name], atol=2e-3, err_msg=name)
