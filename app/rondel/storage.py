"""From a run's folder to its database, and its checkpoints back to the folder.

Opening a database loads neither NumPy nor Gymnasium, so that a short command starts quickly.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import URL

from rondel.folder import Manifest, RunFolder
from rondel_core.errors import InputError, NotFoundError, UnavailableError
from rondel_core.files import replacing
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


def adopt(folder: RunFolder, db: str | None, run: str) -> None:
    """Give a run in a shared database a folder here, as when the machine that had its folder is gone."""
    from rondel_db import reports

    if db is None:
        raise InputError("--run needs --db, the database that has the run.")
    with closing(existing(db)) as database:
        found = [one.id for one in reports.all_statuses(database) if run in (one.id, one.name)]
        if len(found) != 1:
            cause = f"Several runs are named '{run}'. Give one of their ids: {', '.join(found)}."
            raise InputError(cause if found else f"The database has no run '{run}'.")
        if folder.has_run and folder.manifest().run_id == found[0]:
            return
        folder.require_unused()
        folder.write_manifest(Manifest(run_id=found[0], database=recorded(database.url)))


def copy_policies(database: Database, run_id: str, folder: RunFolder) -> None:
    """Bring the folder's policy files up to date, so that loading one needs no database."""
    from rondel_db import reports, rounds

    status = reports.status(database, run_id)
    lacking = folder.lacking_checkpoints(done.index for done in status.rounds if done.loss is not None)
    wanted = {folder.checkpoint(index): index for index in lacking}
    if status.best_round is not None:
        wanted[folder.best_policy] = status.best_round
    for path, index in wanted.items():
        with replacing(path) as file:
            file.write(rounds.get_checkpoint(database, run_id, index))
