"""The commands that look at a run or steer it."""

from collections.abc import Iterator

from benchmarks.breadth.libraries import DATABASE, LINK, PARSER, described
from benchmarks.breadth.rows import Row, Timing
from benchmarks.breadth.stage import Stage
from benchmarks.breadth.timing import time_command, time_imports
from benchmarks.runs import RONDEL

TITLE = "Commands on a run of 100 rounds, and of 1,000"

_SHOWN = f"{DATABASE}, rich.console"
_MOST_SECONDS = {"--help": 0.3, "status DIR": 1}
# In an order in which each can follow the one before.
_COMMANDS = {
    "--help": PARSER,
    "status DIR": _SHOWN,
    "status DIR --json": DATABASE,
    "status URL": f"{LINK}, rich.console",
    "labelers add DIR ada": DATABASE,
    "labelers list DIR": _SHOWN,
    "labelers revoke DIR ada": DATABASE,
    "retract DIR --episode 1": f"{DATABASE}, numpy",
    "restore DIR 1": f"{DATABASE}, numpy",
    "pause URL": LINK,
    "resume URL": LINK,
    "close-round URL": LINK,
    "stop URL": LINK,
}


def measure(stage: Stage) -> Iterator[Row]:
    timings: dict[str, list[Timing]] = {command: [] for command in _COMMANDS}
    for folder in stage.finished:
        with stage.live(folder) as live:
            places = {"DIR": live.folder.path, "URL": live.link}
            for command, libraries in _COMMANDS.items():
                words = [*RONDEL, *(places.get(word, word) for word in command.split())]
                seconds, peak = min(time_command(words) for _ in range(3 if command in _MOST_SECONDS else 1))
                timings[command].append(Timing(seconds, time_imports(libraries), peak))
    for command, libraries in _COMMANDS.items():
        yield Row(f"`{command}`", "CLI", described(libraries), timings[command], _MOST_SECONDS.get(command))
