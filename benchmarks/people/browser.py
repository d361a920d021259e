"""The console in headless Chromium, worked by real key events and timed from inside the page."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.commands import BenchmarkError
from benchmarks.people.served import PATIENCE_SECONDS, Served
from benchmarks.tables import Trial

Entry: TypeAlias = dict[str, Any]
"""One line of the log that stopwatch.js keeps."""

SPEED = 2.0
"""Racetrack then asks for 40 frames a second."""
SECONDS_BETWEEN_KEYS = (0.15, 0.3)
_STEERING = {"ArrowLeft": -1, "ArrowRight": 1}
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


def time_queries(run: Served, presses: int, rng: np.random.Generator) -> Trial:
    """From each press of Enter to the next query on screen."""
    with _console(run, "label") as page:
        for shown in range(1, presses + 2):
            _wait_for(page, "query", shown)
            time.sleep(rng.uniform(*SECONDS_BETWEEN_KEYS))
            if shown <= presses:
                page.keyboard.press("Enter")
        log = page.evaluate("stopwatch")
    return {"query_ms": [_first("query", after)["at"] - key["at"] for key, after in _keys(log)]}


def time_driving(run: Served, presses: int, rng: np.random.Generator) -> Trial:
    """Holds the throttle and steers each way in turn. A press counts once a frame that follows from it is on screen."""
    keys = [list(_STEERING)[press % 2] for press in range(presses)]
    with _console(run, "drive") as page:
        _wait_for(page, "frame", 1)
        page.keyboard.down("ArrowUp")
        _wait_for(page, "frame", 10)
        page.evaluate("stopwatch.length = 0")
        for key in keys:
            page.keyboard.press(key, delay=1000 * rng.uniform(*SECONDS_BETWEEN_KEYS))
        time.sleep(1)
        log = [entry for entry in page.evaluate("stopwatch") if entry["at"] is not None]
    delays = [
        _first("frame", _from_answer(after, _STEERING[name]))["at"] - key["at"]
        for name, (key, after) in zip(keys, _keys(log), strict=True)
    ]
    # Two frames drawn before one paint are only one frame on screen.
    paints = sorted({entry["paint"] for entry in log if entry["type"] == "frame"})
    return {"input_ms": delays, "fps": 1000 * (len(paints) - 1) / (paints[-1] - paints[0])}


@contextmanager
def chromium() -> Iterator[Browser]:
    program = shutil.which("chromium")
    if program is None:
        raise BenchmarkError("Timing the console needs chromium on the PATH.")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=_OFFLINE) as browser:
        yield browser


@contextmanager
def _console(run: Served, tab: str) -> Iterator[Page]:
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(1000 * PATIENCE_SECONDS)
        page.add_init_script(path=Path(__file__).with_name("stopwatch.js"))
        page.add_init_script(f"localStorage.setItem('rondel.speed', '{SPEED:.1f}')")
        page.goto(f"{run.url}/?token={run.token}#/runs/{run.run_id}/{tab}")
        yield page


def _wait_for(page: Page, kind: str, count: int) -> None:
    enough = "([kind, count]) => stopwatch.filter((entry) => entry.type === kind && entry.at).length >= count"
    page.wait_for_function(enough, arg=[kind, count], polling=50)


def _keys(log: list[Entry]) -> list[tuple[Entry, list[Entry]]]:
    """Each key event, and all that came after it."""
    return [(entry, log[index + 1 :]) for index, entry in enumerate(log) if entry["type"] == "key"]


def _from_answer(log: list[Entry], direction: int) -> list[Entry]:
    """The log from the first answer that steers that way."""
    steers = [entry["type"] == "answer" and entry["action"][0] * direction > 0 for entry in log]
    return log[steers.index(True) :]


def _first(kind: str, log: list[Entry]) -> Entry:
    return next(entry for entry in log if entry["type"] == kind)
