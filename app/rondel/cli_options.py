"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rondel_core.tasks import TASKS

Task = Annotated[str | None, Argument(metavar="TASK | FILE.toml", help=f"The tasks are {', '.join(TASKS)}.")]
Folder = Annotated[Path, Argument(metavar="DIR", help="A run's folder.")]
Env = Annotated[str | None, Option(help="A Gymnasium id, module:Id-v0 or file.py:factory.")]
Expert = Annotated[str | None, Option(help="file.py:name, module:name, an SB3 .zip, an .onnx file, or human.")]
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
