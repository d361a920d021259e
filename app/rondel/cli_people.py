"""The commands for labelers and for retracting labels. They work on a run's database, whether or not it is running."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from rondel.cli_options import Db, Folder
from rondel_core.errors import InputError

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from rondel_core.people import Retraction
    from rondel_db.database import Database

labelers = typer.Typer(help="Give people tokens of their own, and take them back.", no_args_is_help=True)
retracting = typer.Typer()

Place = Annotated[str, Argument(metavar="DIR|DB", help="A run's folder, or a database's URL.")]
Name = Annotated[str, Argument(metavar="NAME")]


@labelers.command()
def add(
    folder: Place,
    name: Name,
    role: Annotated[str, Option(help="viewer, labeler or admin.")] = "labeler",
    db: Db = None,
) -> None:
    """Make a token for someone. It is shown only once."""
    from rondel.folder import RunFolder
    from rondel_core.people import Role
    from rondel_db.labelers import invite

    if role.lower() not in list(Role):
        raise InputError(f"There is no role '{role}'. The roles are {', '.join(Role)}.")
    with _database(folder, db) as database:
        token = invite(database, name, Role(role.lower())).token
    print(token if "://" in folder else RunFolder(folder).link(token) or token)


@labelers.command("list")
def list_labelers(folder: Folder, db: Db = None) -> None:
    """Show who has a token, and what each labeler has given to the run."""
    from rich.console import Console
    from rich.table import Table

    from rondel_db import activity
    from rondel_db.labelers import listed

    with _opened(folder, db) as (database, run_id):
        roles = {one.name: "revoked" if one.revoked else one.role for one in listed(database)}
        work = {one.name: one for one in activity.of_run(database, run_id).labelers}
    table = Table("name", "role", "labels", "unused", "per minute", "agreement", box=None)
    for name in sorted({*roles, *work}):
        done = work.get(name)
        speed = f"{done.labels_per_minute:.0f}" if done and done.labels_per_minute else "-"
        agreement = f"{done.agreement:.0%} of {done.compared}" if done and done.compared else "-"
        counts = (f"{done.labels:,}", f"{done.unused:,}") if done else ("0", "0")
        table.add_row(name, roles.get(name, "-"), *counts, speed, agreement)
    Console(markup=False, emoji=False).print(table)


@labelers.command()
def revoke(folder: Place, name: Name, db: Db = None) -> None:
    """End someone's token. Their labels stay until you retract them."""
    from rondel_db.labelers import revoke as revoke_token

    with _database(folder, db) as database:
        print(f"Revoked the token of {revoke_token(database, name).name}.")


@retracting.command()
def retract(
    folder: Folder,
    labeler: Annotated[str | None, Option(help="Only this labeler's labels.")] = None,
    episode: Annotated[int | None, Option(min=0, max=2**63 - 1, help="Only this episode's.")] = None,
    step: Annotated[int | None, Option(min=0, max=2**63 - 1, help="Only this step of the episode.")] = None,
    note: Annotated[str, Option(help="Why.")] = "",
    db: Db = None,
) -> None:
    """Take labels out of training. The next policy will hold nothing of them."""
    from rondel_core.people import MAX_NOTE, OWNER, Scope
    from rondel_db import retractions

    if len(note) > MAX_NOTE:
        raise InputError(f"A note may have up to {MAX_NOTE:,} characters.")
    scope = Scope.model_construct(labeler=labeler, episode=episode, step=step, note=note)
    with _opened(folder, db) as (database, run_id):
        _tell(retractions.retract(database, run_id, scope, OWNER), folder)


@retracting.command()
def restore(folder: Folder, retraction: Annotated[int, Argument(metavar="ID")], db: Db = None) -> None:
    """Undo a retraction."""
    from rondel_db import retractions

    with _opened(folder, db) as (database, run_id):
        _tell(retractions.restore(database, run_id, retraction), folder)


@contextmanager
def _database(place: str, db: str | None) -> "Iterator[Database]":
    from rondel.storage import existing

    if "://" in place:
        with closing(existing(place)) as database:
            yield database
    else:
        with _opened(Path(place), db) as (database, _):
            yield database


def _opened(folder: Path, db: str | None) -> "AbstractContextManager[tuple[Database, str]]":
    from rondel.folder import RunFolder
    from rondel.storage import opened

    return opened(RunFolder(folder), db)


def _tell(done: "Retraction", path: Path) -> None:
    from rondel.folder import RunFolder

    folder = RunFolder(path)
    undo = "" if done.restored else f" To undo that: rondel restore {folder} {done.id}"
    print(f"{'Restored' if done.restored else 'Retracted'} {done.labels:,} labels.{undo}")
    if folder.is_abandoned():
        print(f"To train the policy accordingly: rondel resume {folder}")
