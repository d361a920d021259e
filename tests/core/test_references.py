import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from rondel_core.errors import InputError, UserCodeError
from rondel_core.references import absolute, resolve


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = set(sys.modules)
    yield
    for name in set(sys.modules) - before:
        if str(tmp_path) in str(getattr(sys.modules[name], "__file__", "")):
            del sys.modules[name]


def write(name: str, text: str) -> None:
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


def test_a_file_is_executed_once_however_it_is_named() -> None:
    write("once.py", "token = object()")
    write("sibling.py", "from once import token")
    names = ["once.py:token", absolute("./once.py:token"), "once:token", "sibling.py:token"]
    assert len({resolve(name, "expert") for name in names}) == 1


def test_a_file_that_a_sibling_imported_is_not_executed_again() -> None:
    write("lib/first.py", "from second import token")
    write("lib/second.py", "token = object()")
    assert resolve("lib/first.py:token", "expert") is resolve("lib/second.py:token", "environment")


def test_namesakes_in_two_folders_keep_their_own_siblings() -> None:
    for folder in "ab":
        write(f"{folder}/gains.py", f"gain = '{folder}'")
        write(f"{folder}/pilot.py", "from gains import gain")
    assert [resolve(f"{folder}/pilot.py:gain", "expert") for folder in "aba"] == list("aba")


def test_a_sibling_can_be_imported_later() -> None:
    write("lib/lazy.py", "def act():\n    import late\n    return late.value")
    write("lib/late.py", "value = 3")
    assert resolve("lib/lazy.py:act", "expert")() == 3


def test_a_file_named_like_a_library_does_not_replace_it() -> None:
    write("lib/tabnanny.py", "value = 1")
    assert resolve("lib/tabnanny.py:value", "expert") == 1
    assert hasattr(__import__("tabnanny"), "check")


@pytest.mark.parametrize("name", ["model.py", "my model-2.PY"])
def test_dataclasses_and_dotted_names(name: str) -> None:
    write(
        name,
        "from __future__ import annotations\nimport dataclasses\n"
        "@dataclasses.dataclass\nclass Pilot:\n    gain: int = 4\npilot = Pilot()",
    )
    assert resolve(f"{name}:pilot.gain", "expert") == 4


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("pilots.py:act", "does not exist. Did you mean 'pilot.py'"),
        ("pilot.py:acts", "has no 'acts'. Did you mean 'act'"),
        ("pilott:act", "neither installed nor in .* Did you mean 'pilot'"),
        ("json.decodr:act", "Did you mean 'json.decoder'"),
        ("lib/pilot:act", "neither a module's name nor a .py file"),
        ("pilot.py", "needs the form"),
        ("pilot.py:", "needs the form"),
    ],
)
def test_what_is_missing_is_named(reference: str, message: str) -> None:
    write("pilot.py", "act = 1")
    with pytest.raises(InputError, match=message):
        resolve(reference, "expert")


@pytest.mark.parametrize("reference", ["broken.py:act", "broken:act"])
@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("\nimport absent_library", "absent_library.*broken.py, line 2"),
        ("def", "SyntaxError"),
        ("exit(2)", "Exit"),
    ],
)
def test_a_failed_import_blames_the_file_and_can_be_retried(reference: str, code: str, message: str) -> None:
    write("broken.py", code.replace("exit", "raise SystemExit"))
    with pytest.raises(UserCodeError, match=message):
        resolve(reference, "environment")
    write("broken.py", "act = 1")
    assert resolve(reference, "environment") == 1


def test_absolute_changes_only_paths(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HOME", "/home/ada")
    assert absolute("~/a.py:b.c") == "/home/ada/a.py:b.c"
    for name in ("a.py:b", "a.ZIP", "runs/12:30/a.onnx"):
        assert absolute(name) == f"{tmp_path}/{name}"
    for name in ("CartPole-v1", "ALE/Pong-v5", "module:Id-v0", "package.module:policy.onnx", "human"):
        assert absolute(name) == name
