"""From a run's folder to its database, and its checkpoints back to the folder."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from sqlalchemy import URL

from rondel.folder import RunFolder
from rondel_core.errors import NotFoundError
from rondel_core.files import replacing
from rondel_db import reports, rounds
from rondel_db.database import Database


def own_database(folder: RunFolder) -> URL:
    return URL.create("sqlite", database=str(folder.database.absolute()))


@contextmanager
def opened(folder: RunFolder, db: str | None = None) -> Iterator[tuple[Database, str]]:
    """The run's database and its id. `db` replaces the recorded URL, which has no password."""
    manifest = folder.manifest()
    url = db or manifest.database
    if url is None and not folder.database.exists():
        raise NotFoundError(f"The run's database {folder.database} is missing.")
    with closing(Database(url or own_database(folder))) as database:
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
