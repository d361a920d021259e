"""From a run's folder to its database, and its checkpoints back to the folder."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import URL

from rondel.folder import RunFolder
from rondel_core.errors import NotFoundError, UnavailableError
from rondel_core.files import replacing
from rondel_db import reports, rounds
from rondel_db.database import Database, parse_url, without_password


def own_database(folder: RunFolder) -> URL:
    return URL.create("sqlite", database=str(folder.database.absolute()))


def recorded(url: URL) -> str:
    """The URL as a folder keeps it: with no password, and valid from any working directory."""
    if url.drivername == "sqlite":
        url = url.set(database=str(Path(str(url.database)).absolute()))
    return without_password(url)


def existing(url: str | URL) -> Database:
    """Open a database that should already hold runs. SQLite would make an empty one from a wrong path."""
    url = parse_url(url)
    if url.drivername == "sqlite" and not Path(str(url.database)).exists():
        raise NotFoundError(f"The database {url.database} does not exist.")
    return Database(url)


@contextmanager
def opened(folder: RunFolder, db: str | None = None) -> Iterator[tuple[Database, str]]:
    """The run's database and its id. `db` replaces the recorded URL, which has no password."""
    manifest = folder.manifest()
    try:
        database = existing(db or manifest.database or own_database(folder))
    except UnavailableError as error:
        if db or "password" not in str(error):
            raise
        raise UnavailableError(
            f"{error}. A run's folder keeps no password: give the whole URL with --db, or set PGPASSWORD."
        ) from error
    with closing(database):
        yield database, manifest.run_id


def copy_policies(database: Database, run_id: str, folder: RunFolder) -> None:
    """Bring the folder's policy files up to date, so that loading one needs no database."""
    status = reports.status(database, run_id)
    wanted = {folder.checkpoint(done.index): done.index for done in status.rounds if done.loss is not None}
    wanted = {path: index for path, index in wanted.items() if not path.exists()}
    if status.best_round is not None:
        wanted[folder.best_policy] = status.best_round
    for path, index in wanted.items():
        with replacing(path) as file:
            file.write(rounds.get_checkpoint(database, run_id, index))
