"""Experts from sb3-contrib, and from a stand-in for the Hugging Face hub."""

import copy
import hashlib
import json
import os
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import gymnasium
import numpy as np
import pytest
import sb3_contrib
import torch
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import PPO

from rondel_core import settings
from rondel_core.problem import Problem
from tests.app.harness import in_tmp_path  # noqa: F401

SMALL = {"policy_kwargs": {"net_arch": [8]}, "device": "cpu"}
OFF_POLICY = SMALL | {"buffer_size": 1}


def masked():
    return ActionMasker(gymnasium.make("Acrobot-v1"), lambda env: np.arange(3) != (env.unwrapped.state[0] > 0))


def pendulum():
    return gymnasium.make("Pendulum-v1", max_episode_steps=8)


def acrobot():
    return gymnasium.make("Acrobot-v1")


@pytest.mark.parametrize(
    ("algorithm", "policy", "make", "options"),
    [
        ("TQC", "MlpPolicy", pendulum, OFF_POLICY),
        ("CrossQ", "MlpPolicy", pendulum, OFF_POLICY),
        ("QRDQN", "MlpPolicy", acrobot, OFF_POLICY),
        ("TRPO", "MlpPolicy", pendulum, SMALL),
        ("ARS", "MlpPolicy", pendulum, SMALL | {"zero_policy": False}),
        ("ARS", "LinearPolicy", acrobot, {"zero_policy": False}),
        ("RecurrentPPO", "MlpLstmPolicy", pendulum, {"policy_kwargs": {"lstm_hidden_size": 8, "n_lstm_layers": 2}}),
        ("MaskablePPO", "MlpPolicy", masked, SMALL),
    ],
)
def test_interleaved_episodes_get_the_actions_that_each_would_alone(algorithm, policy, make, options):
    model = getattr(sb3_contrib, algorithm)(policy, make(), seed=0, **copy.deepcopy(options))
    with torch.no_grad():
        for weight in model.policy.parameters():
            weight.normal_(0, 0.4)
    model.save("expert.zip")
    problem = Problem.inspect(settings.build({"env": "given", "expert": "expert.zip"}), make)
    with closing(problem.fleet(3)) as fleet:
        act, states = problem.load_expert().driver(fleet), [None] * 3
        for turn in range(12):
            for slot in range(3) if turn in (0, 6) else ():
                fleet.reset(slot, turn + slot)
                states[slot] = None
            slots = np.delete(np.arange(3), turn % 3)
            seen, steps = fleet.observe(slots)
            actions = act(seen, steps, slots)
            for slot, observation, action in zip(slots, seen["observations"], actions, strict=True):
                masks = (
                    {"action_masks": fleet.seats[slot].env.get_wrapper_attr("action_masks")()} if make is masked else {}
                )
                theirs, states[slot] = model.predict(observation, states[slot], deterministic=True, **masks)
                np.testing.assert_allclose(action, theirs, atol=1e-4)
            fleet.step(slots, actions)


@contextmanager
def hub(repositories):
    """What the hub's client asks for in downloading a repository, on loopback."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            parts = urlsplit(self.path).path.removeprefix("/api/models").strip("/").split("/")
            files, body = repositories.get("/".join(parts[:2])), b"{}"
            if files and parts[2:3] == ["resolve"]:
                body = files["/".join(parts[4:])]
            elif files and parts[2:3] == ["tree"]:
                listed = [
                    {"type": "file", "path": name, "size": len(data), "oid": "0" * 40} for name, data in files.items()
                ]
                body = json.dumps(listed).encode()
            elif files:
                body = json.dumps(
                    {"id": "x", "sha": "1" * 40, "siblings": [{"rfilename": name} for name in files]}
                ).encode()
            self.send_response(200 if files else 404)
            headers = {"Content-Length": len(body), "ETag": hashlib.sha1(body).hexdigest(), "X-Repo-Commit": "1" * 40}
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_an_expert_comes_from_the_hub_unless_it_would_run_a_strangers_code():
    PPO("MlpPolicy", "CartPole-v1", policy_kwargs={"activation_fn": torch.nn.ReLU}, seed=0).save("stock.zip")
    PPO("MlpPolicy", "CartPole-v1", policy_kwargs={"activation_fn": lambda: torch.nn.ReLU()}).save("coded.zip")
    files = {
        name: {"ppo.zip": Path(f"{name}.zip").read_bytes(), "train_eval_metrics.zip": b"x"}
        for name in ("stock", "coded")
    }
    program = """
import rondel
for expert in "stock.zip", "hf://lab/stock", "hf://lab/coded/ppo.zip", "hf://lab/absent":
    try:
        print(rondel.check(env="CartPole-v1", expert=expert, episodes=3).expert_return)
    except rondel.RondelError as error:
        print(error)
"""
    with hub({f"lab/{name}": its for name, its in files.items()}) as address:
        variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("HF_") and "proxy" not in name.lower()
        }
        variables |= {
            "HF_ENDPOINT": address,
            "HF_HOME": "cache",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_XET": "1",
        }
        lines = subprocess.check_output([sys.executable, "-c", program], env=variables, text=True).splitlines()
    assert float(lines[0]) == float(lines[1])
    assert "If you trust it" in lines[2]
    assert "Cannot download" in lines[3]
