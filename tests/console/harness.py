"""A real run in another process, and a real browser."""

import json
import multiprocessing
import os
import runpy
import shutil
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np

import rondel

PATIENCE = 45
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)

# Importing these takes longer than a tiny run does, so it is done once, in the process that runs are forked from.
_SLOW_IMPORTS = ["torch", "scipy.special", "matplotlib.figure", "sqlalchemy", "alembic.command", "fastapi"]

_NO_BACKGROUND_NETWORKING = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--no-first-run",
]


def eventually(condition, patience=PATIENCE):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never held."
        time.sleep(0.03)
    return value


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_NO_BACKGROUND_NETWORKING)
        yield browser
        browser.close()


class Run:
    """A run that is being served, as its admin sees it."""

    def __init__(self, folder, process):
        self.folder, self.process = folder, process
        endpoints = json.loads((folder / "endpoints.json").read_text())
        self.url, self.token = endpoints["http"].rstrip("/"), endpoints["token"]
        self.id = json.loads((folder / "run.json").read_text())["run_id"]
        self.api = f"/api/runs/{self.id}"
        self.http = httpx.Client(
            base_url=self.url, headers={"Authorization": f"Bearer {self.token}"}, timeout=PATIENCE, trust_env=False
        )

    def link(self, token=None, url=None):
        return f"{url or self.url}/?token={token or self.token}&run={self.id}"

    def get(self, path=""):
        return self.http.get(self.api + path).raise_for_status().json()

    def invite(self, name, role="labeler"):
        return self.http.post("/api/labelers", json={"name": name, "role": role}).raise_for_status().json()["token"]

    def wait_for_labels(self, count):
        eventually(lambda: self.get()["labels"] >= count)

    def exit_code(self):
        self.process.join()
        return self.process.exitcode

    def export(self):
        """The rows that `rondel.export_data` writes, by episode and step."""
        rondel.export_data(self.folder, self.folder / "data.npz")
        with np.load(self.folder / "data.npz") as rows:
            order = np.lexsort((rows["step"], rows["episode"]))
            return {name: column[order] for name, column in rows.items()}

    def stop_and_export(self):
        """Stopping stores every step that has been taken, so a stray label cannot still be on its way."""
        self.http.post(f"{self.api}/control", json={"command": "stop"}).raise_for_status()
        return self.finish_and_export()

    def finish_and_export(self):
        eventually(lambda: rondel.status(self.folder).state == "finished")
        return self.export()


def _command_line(*arguments):
    os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy")
    sys.argv = ["rondel", *arguments]
    runpy.run_module("rondel", run_name="__main__")


@contextmanager
def serving(folder: Path, *arguments: str):
    """Runs `rondel ARGUMENTS`, which must serve `folder`, until the block ends."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(_SLOW_IMPORTS)
    process = processes.Process(target=_command_line, args=arguments)
    process.start()
    try:
        eventually(lambda: (folder / "endpoints.json").exists() or not process.is_alive())
        run = Run(folder, process)
        with run.http:
            yield run
    finally:
        process.kill()
        process.join()


def running(folder: Path, settings: dict[str, object], *task: str):
    assignments = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    return serving(folder, "run", *task, "--workers", "0", "--out", str(folder), *assignments)
