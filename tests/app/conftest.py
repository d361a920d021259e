import sys
from contextlib import chdir
from typing import NamedTuple

import pytest

from rondel.cli import main
from tests.app.harness import in_tmp_path, tiny_run  # noqa: F401


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys):
    """The command line in this process. Whatever would show as a traceback is raised."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["rondel", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return Outcome(ending.value.code, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """The folder of a finished run, which tests only read."""
    with chdir(tmp_path_factory.mktemp("finished")):
        return tiny_run().folder
