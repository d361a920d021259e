"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rondel_core.errors import InputError
from rondel_core.tasks import TASKS

Task = Annotated[str | None, Argument(metavar="TASK | FILE.toml", help=f"The tasks are {', '.join(TASKS)}.")]
Folder = Annotated[Path, Argument(metavar="DIR", help="A run's folder.")]
Env = Annotated[str | None, Option(help="A Gymnasium id, module:Id-v0, file.py:factory or remote.")]
Expert = Annotated[
    str | None,
    Option(help="file.py:name, module:name, an SB3 .zip or hf://OWNER/NAME, an .onnx file, remote or human."),
]
Rounds = Annotated[int | None, Option(help="Counts round 0. Default: until a score of 0.99, at most 60.")]
Target = Annotated[float | None, Option(help="Stop once a full evaluation reaches this score.")]
Workers = Annotated[int | None, Option(help="Rollout workers. 0 runs without Ray. Default: 2, more for large rounds.")]
Db = Annotated[str | None, Option(metavar="URL", help="A PostgreSQL or SQLite URL, instead of the folder's database.")]
Pairs = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting, as in train.steps=1000.")]
Episodes = Annotated[int | None, Option(help="How many to play. Default: 40.")]
Seed = Annotated[int | None, Option(help="The same seed and settings give the same result.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Where = Annotated[str, Argument(metavar="DIR|URL", help="A run's folder, or the link that a service printed.")]
Which = Annotated[str | None, Option(help="Which of a service's runs, by id or name. Default: the link's.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="A Ray cluster to run on: auto, or its head's HOST:PORT.")]
Service = Annotated[str, Argument(metavar="URL", help="The link that a run or a service printed.")]
Alias = Annotated[str | None, Option(help="To show and to store with its labels. Default: this machine's name.")]
Patience = Annotated[float, Option(min=0, metavar="SECONDS", help="How long to wait for a service that is away.")]
Acting = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="As in policy.execute=1.")]
Round = Annotated[int | None, Option(help="Whose policy. Default: the best round's.")]


def options_of(pairs: list[str] | None, flags: dict[str, Any]) -> dict[str, Any]:
    from rondel_core.settings import read_pairs

    options = read_pairs(pairs or [])
    for name in ("task", "folder", "name", "path"):
        if name in options:
            raise InputError(f"The {name} is not given with --set. See --help for the command's arguments.")
    return options | {key: value for key, value in flags.items() if value is not None}
