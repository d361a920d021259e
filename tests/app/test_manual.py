"""The examples, and the manual's snippets. Runs are made small, and are otherwise as written."""

import json
import re
import runpy
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from websockets.sync.client import connect

import rondel
from rondel.folder import RunFolder
from rondel_core import settings
from rondel_core.links import Link
from tests.app.harness import HANG_SECONDS, require_known_options, wait_for

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SMALL = {"workers": 0, "train.steps": 3, "evaluation.episodes": 1, "max_episode_steps": 30}


@pytest.fixture(autouse=True)
def small(monkeypatch):
    build = settings.build

    def build_small(values):
        taught = values.get("expert") or values.get("task")
        return build(SMALL | ({"rounds": 2, "labels_per_round": 10} if taught else {}) | values)

    monkeypatch.setattr(settings, "build", build_small)


def snippets(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", Path(ROOT, page).read_text(), re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def commands(code):
    lines = code.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("rondel ")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_command_and_snippet_is_well_formed(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        assert (target := page.parent / file if file else page).exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
    for language, code in snippets(page):
        if language == "python":
            compile(code, page.name, "exec")
        for words in commands(code):
            require_known_options(" ".join(words))


@pytest.mark.parametrize("page", ["README.md", "docs/data.md", "docs/environments-and-experts.md"])
def test_the_snippets_run(page, cli):
    np.savez("swings.npz", obs=(seen := np.random.default_rng(0).uniform(-1, 1, (20, 3))), actions=seen[:, :1])
    Path("swing.py").write_text("def expert(observation):\n    return -2 * observation[2:]\n")
    names = {"__name__": "snippet"}
    for language, code in snippets(page):
        if language == "python":
            exec(code, names)
        for words in commands(code) if page == "docs/data.md" else ():
            assert (done := cli(*words)).code == 0, done.err


def test_the_custom_task_example_runs(capsys):
    runpy.run_path(str(ROOT / "examples/custom_task.py"), run_name="__main__")
    assert "the learner pushes with" in capsys.readouterr().out


def test_a_simulated_person_corrects_the_examples_clone():
    with ThreadPoolExecutor() as threads:
        example = threads.submit(runpy.run_path, str(ROOT / "examples/demos_then_corrections.py"), run_name="__main__")
        folder = RunFolder("runs/corrected")
        wait_for(lambda: example.done() or (folder.has_run and folder.endpoints.exists()))
        link = Link.parse(folder.link())
        with connect(f"{link.http.replace('http', 'ws')}/api/runs/{link.run}/live", proxy=None) as socket:
            socket.send(json.dumps({"token": link.token}))
            for _ in range(10):
                while (frame := json.loads(socket.recv(HANG_SECONDS)))["type"] != "frame":
                    pass
                socket.send(json.dumps({"frame": frame["id"], "action": [0.5, 1]}))
            example.result(HANG_SECONDS)
    assert [done.labels for done in rondel.status(folder.path).rounds] == [300, 10]
    assert np.load("corrections.npz")["driver"].tolist() == ["person"] * 10


def test_the_shell_completes_commands(cli, monkeypatch):
    for name, value in {
        "_RONDEL_COMPLETE": "complete_bash",
        "COMP_WORDS": "rondel export p",
        "COMP_CWORD": "2",
    }.items():
        monkeypatch.setenv(name, value)
    assert cli().out.split() == ["policy"]
