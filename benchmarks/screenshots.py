"""Regenerates docs/images/console-*.png from real runs: `python -m benchmarks.screenshots`.

The racetrack's scripted expert stands in for the person, through the console's own socket.
"""

import io
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import Browser, Page, expect
from websockets.sync.client import connect

from rondel_core.tasks.racetrack import expert
from tests.console.harness import PATIENCE, Run, chromium, eventually, running, serving
from tests.console.person import act, on_screen, step_by_step

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"
MAX_BYTES = 250_000
SIZE = {"width": 1280, "height": 800}

SCRIPTED = {"labels_per_round": 400, "rounds": 8}
TAUGHT = {"expert": "human", "demonstration_labels": 300, "rounds": 9}


@contextmanager
def visiting(browser: Browser, link: str, theme: str) -> Iterator[Page]:
    with browser.new_context(viewport=SIZE, color_scheme=theme) as context:
        page = context.new_page()
        page.goto(link)
        yield page


def save(page: Page, name: str) -> None:
    path, picture = IMAGES / f"console-{name}.png", page.screenshot()
    path.write_bytes(picture)
    if len(picture) > MAX_BYTES:
        Image.open(io.BytesIO(picture)).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=4).save(
            path, optimize=True
        )
    assert path.stat().st_size <= MAX_BYTES
    print(f"{path.name}: {path.stat().st_size // 1000} KB")


def demonstrate(run: Run) -> None:
    """Drives round 0, and returns once round 1 wants people."""
    with connect(f"{run.url.replace('http', 'ws', 1)}{run.api}/live", proxy=None) as socket:
        socket.send(json.dumps({"token": run.token}))
        for _ in range(run.get()["labels_per_round"]):
            while (frame := json.loads(socket.recv(PATIENCE)))["type"] != "frame":
                pass
            action = expert(np.float32(list(frame["values"].values())))[0]
            socket.send(json.dumps({"frame": frame["id"], "action": action.tolist()}))
        eventually(lambda: len((status := run.get())["rounds"]) > 1 and status["state"] == "waiting")


def watch(browser: Browser, folder: Path) -> None:
    with running(folder, SCRIPTED, "racetrack") as run:
        assert run.exit_code() == 0
    with serving(folder, "serve", str(folder)) as run, visiting(browser, run.link(), "light") as page:
        expect(page.locator(".chart .cartesianlayer")).to_have_count(5)
        save(page, "watch")


def drive(browser: Browser, folder: Path) -> None:
    with running(folder, TAUGHT, "racetrack") as run:
        demonstrate(run)
        with visiting(browser, run.link(run.invite("simulated")), "dark") as page:
            step_by_step(page)
            for key in ["Enter"] * 70 + ["ArrowLeft"] * 3:
                act(page, key)
            expect(page.locator(".fact").first).to_contain_text("3 of")
            save(page, "drive")


def label(browser: Browser, folder: Path) -> None:
    with running(folder, TAUGHT | {"people.mode": "queue"}, "racetrack") as run:
        demonstrate(run)
        with visiting(browser, run.link(run.invite("simulated")), "light") as page:
            for _ in range(6):
                act(page, "Enter")
            on_screen(page)
            for key in ["ArrowRight"] * 3 + ["ArrowDown"] * 4:
                page.keyboard.press(key)
            expect(page.locator(".fact").first).to_contain_text("6 of")
            save(page, "label")


def main() -> None:
    expect.set_options(timeout=1000 * PATIENCE)
    with chromium() as browser:
        for shoot in (watch, drive, label):
            with tempfile.TemporaryDirectory() as scratch:
                shoot(browser, Path(scratch, "racetrack"))


if __name__ == "__main__":
    main()
