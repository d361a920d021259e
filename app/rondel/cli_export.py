"""The commands that take a run's results away."""

import re
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import rondel
from rondel.cli_options import Acting, Db, Folder, Round, options_of
from rondel_core.errors import InputError

commands = typer.Typer(help="Take a run's results away.", no_args_is_help=True)


@commands.command()
def data(
    folder: Folder,
    destination: Annotated[Path, Argument(metavar="DEST", help="The file, or a dataset's new folder.")],
    format: Annotated[str | None, Option(help="npz, parquet, minari or lerobot. Default: by the suffix.")] = None,
    rounds: Annotated[str | None, Option(help="Only the steps of these, as in 0,3-5.")] = None,
    labeler: Annotated[str | None, Option(help="Only this labeler's labels.")] = None,
    corrections: Annotated[bool, Option("--corrections", help="Only labels that correct the learner.")] = False,
    db: Db = None,
) -> None:
    """Write the labels, with their steps."""
    wanted = None if rounds is None else _numbers(rounds)
    count = rondel.export_data(
        folder, destination, format, rounds=wanted, labeler=labeler, corrections=corrections, db=db
    )
    print(f"Wrote {count:,} labeled steps to {destination}")


@commands.command()
def policy(
    folder: Folder,
    destination: Annotated[Path, Argument(metavar="DEST", help="An .onnx file, or a .zip for Stable-Baselines3.")],
    round: Round = None,
    db: Db = None,
    pairs: Acting = None,
) -> None:
    """Write the policy for programs that have no Rondel."""
    agreement = rondel.export_policy(folder, destination, **options_of(pairs, {"round": round, "db": db}))
    print(f"Wrote {destination}. It acts as the original does in {agreement:.1%} of the states tried.")


def _numbers(text: str) -> list[int]:
    spans = [re.fullmatch(r"\s*(\d{1,6})\s*(?:-\s*(\d{1,6})\s*)?", part) for part in text.split(",")]
    if not all(spans):
        raise InputError(f"--rounds takes numbers and ranges, as in 0,3-5, but got '{text}'.")
    return [index for span in spans if span for index in range(int(span[1]), int(span[2] or span[1]) + 1)]
