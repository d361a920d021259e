"""The fault harness's environment and expert. It is copied to a host, and named there as a user's file.

Every process that imports it also keeps the ledger: each label is noted when the service has acknowledged it.
"""

import json
import os
import re
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from rondel_proto.client import Client

SHARED = Path("/srv/shared")
LENGTH = 10
_PURPOSES = ("collect", "evaluate", "final")


class World(gymnasium.Env):
    """The right action is the step's number. Files in the shared folder hold episodes open, or break a step."""

    observation_space = Box(0, LENGTH, (2,))
    action_space = Box(0, LENGTH, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.now, self.hold = 0, SHARED / f"hold-{_PURPOSES[seed >> 29]}"
        return self.observe(), {}

    def step(self, action):
        if _take("crash"):
            os.kill(os.getpid(), signal.SIGSEGV)
        if _take("hang"):
            # This never ends, and never lets another thread of Python run.
            re.fullmatch("(a+)+b", "a" * 100)
        time.sleep(0.05 if (held := self.hold.exists()) else 0.004)
        reward = -abs(float(action[0]) - self.now % LENGTH)
        self.now += 1
        return self.observe(), reward, self.now >= LENGTH and not held, False, {}

    def observe(self):
        return np.array([self.now % LENGTH, self.np_random.random()], np.float32)


def expert(observation):
    time.sleep(0.002)
    return observation[:1]


def _take(order):
    try:
        (SHARED / order).unlink()
    except FileNotFoundError:
        return False
    return True


def _note(run_id, steps, rows, actions):
    labels = zip(steps["episode"][rows].tolist(), steps["step"][rows].tolist(), actions[:, 0].tolist(), strict=True)
    with (SHARED / f"ledger-{run_id}").open("ab", buffering=0) as ledger:
        ledger.write(json.dumps(list(labels)).encode() + b"\n")


def _keep_ledger(submit_steps=Client.submit_steps, claim=Client.claim, submit_labels=Client.submit_labels):
    claims = {}

    def noting_steps(client, run_id, block):
        proceed = submit_steps(client, run_id, block)
        for given in block.live:
            _note(run_id, block.steps, given.rows, given.actions)
        return proceed

    def noting_claim(*arguments):
        if found := claim(*arguments):
            claims[found.lease] = found.queries
        return found

    def noting_labels(client, run_id, lease, actions, details):
        queries = claims.pop(lease)
        if stored := submit_labels(client, run_id, lease, actions, details):
            _note(run_id, queries, slice(None), actions)
        return stored

    Client.submit_steps, Client.claim, Client.submit_labels = noting_steps, noting_claim, noting_labels


_keep_ledger()
