"""A simulated person at the wheel: the scripted expert, late and unsteady. It sees only the frames sent to it."""

import json
import math
import time
from collections import deque
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from benchmarks.people.served import PATIENCE_SECONDS, POLL_SECONDS, Served
from benchmarks.simulators import Array
from rondel_core.tasks.racetrack import expert

Frame: TypeAlias = dict[str, Any]

SPEED = 0.75
"""The console's default, as a multiple of real time."""
REACTION_SECONDS = 0.25
NOISE = 0.1
"""The deviation of each number of each action, whose range is -1 to 1."""
HOLD_SECONDS = 1.5
"""How long it drives before it hands back, unless it still dislikes what the learner would do."""
TOLERANCE = (0.4, 1.2)
"""How far the learner's steering and pedal may be from its own before it takes over.

Stepping in at every small difference teaches worse: the learner never gets to where it needs correcting.
"""


@dataclass(frozen=True)
class _Sight:
    at: float
    wish: Array
    disliked: bool


class SimulatedDriver:
    """Whether to drive, and how, both follow from the latest frame that has been up for a reaction time."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._sights: deque[_Sight] = deque()
        self._drives_until = -math.inf

    def see(self, frame: Frame, now: float) -> None:
        wish, proposal = experts_action(frame), frame["proposal"]
        disliked = proposal is None or bool((np.abs(wish - proposal) > TOLERANCE).any())
        self._sights.append(_Sight(now, wish, disliked))

    def look_away(self) -> None:
        self._sights.clear()
        self._drives_until = -math.inf

    @property
    def ready_at(self) -> float:
        """When it has first taken in a frame since it last looked away."""
        return self._sights[0].at + REACTION_SECONDS

    def answer(self, now: float) -> list[float] | None:
        """An action, or None to leave the step to the learner. `now` must be `ready_at` or later."""
        while len(self._sights) > 1 and self._sights[1].at <= now - REACTION_SECONDS:
            self._sights.popleft()
        sight = self._sights[0]
        if sight.disliked and now > self._drives_until:
            self._drives_until = now + HOLD_SECONDS
        if now > self._drives_until:
            return None
        return self._rng.normal(sight.wish, NOISE).clip(-1, 1).tolist()


def experts_action(moment: Frame) -> Array:
    return expert(np.float32([moment["values"]["observations"]]))[0]


def teach(run: Served, driver: SimulatedDriver, limit_seconds: float) -> float:
    """Answers frames at the console's pace until the run has its target, or ends, or the time is up.

    Returns the wall-clock seconds since the first frame.
    """
    fps = run.get("/controls")["fps"]
    began, answered = math.inf, -math.inf
    with run.live() as socket:
        while time.monotonic() - began < limit_seconds:
            try:
                message = json.loads(socket.recv(2 * POLL_SECONDS))
            except TimeoutError:
                status = run.get()
                if status["phase"] == "final" or status["state"] in ("finished", "failed"):
                    break
                continue
            if message["type"] != "frame":
                driver.look_away()
                continue
            shown = time.monotonic()
            began = min(began, shown)
            driver.see(message, shown)
            due = max(answered + 1 / (fps * SPEED), driver.ready_at)
            time.sleep(max(due - time.monotonic(), 0))
            answered = time.monotonic()
            socket.send(json.dumps({"frame": message["id"], "action": driver.answer(answered)}))
    return time.monotonic() - began


def demonstrate(run: Served) -> None:
    """Gets round 0 over with: the scripted expert answers each frame at once."""
    with run.live() as socket:
        for _ in range(run.get()["labels_per_round"]):
            while (frame := json.loads(socket.recv(PATIENCE_SECONDS)))["type"] != "frame":
                pass
            socket.send(json.dumps({"frame": frame["id"], "action": experts_action(frame).tolist()}))
