"""Serving stored runs, with no training."""

import tempfile
import threading
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from rondel.folder import RunFolder
from rondel.pictures import pictures_of
from rondel.storage import existing, opened, own_database
from rondel.view import View
from rondel_core.errors import InputError
from rondel_core.problem import Problem
from rondel_core.sections import ServiceConfig
from rondel_db import ownership, runs
from rondel_db.database import Database
from rondel_services.server import is_exposed, serving
from rondel_services.service import Service

_CREDENTIALS = "rondel-credentials"


def serve(path: Path | None, db: str | None, config: ServiceConfig) -> None:
    """Serve a run's folder, every run in the folders below `path`, or the database at `db`, until interrupted."""
    if path is None and db is None:
        raise InputError("Name a run's folder, a folder of runs such as `runs`, or a database with --db.")
    below = [] if path is None else RunFolder(path).runs_below()
    folder = None if path is None or below else RunFolder(path)
    with ExitStack() as stack:
        named = {run_id: database for database, run_id in (stack.enter_context(opened(one, db)) for one in below)}
        if folder:
            database, run_id = stack.enter_context(opened(folder, db))
            stack.enter_context(folder.owned())
            if ownership.was_last_at(database, run_id, folder.place()):
                # Holding the lock proves that no coordinator is at work there, whatever the run last recorded.
                runs.stop(database, run_id)
            named = {run_id: database}
        elif db:
            database = stack.enter_context(closing(existing(db)))
        else:
            # Named tokens get a database of their own here, or one run's would open all the others.
            scratch = RunFolder(stack.enter_context(tempfile.TemporaryDirectory()))
            database = stack.enter_context(closing(Database(own_database(scratch))))
        problems = {run_id: partial(Problem.inspect, runs.get(its, run_id).config) for run_id, its in named.items()}
        service = Service(database, stack.enter_context(pictures_of(problems)), named)
        if is_exposed(config) and not config.credentials:
            config = config.model_copy(update={"credentials": _CREDENTIALS})
        addresses = stack.enter_context(serving(service, config))
        link, view = addresses.link, View()
        if folder:
            stack.enter_context(folder.announcing(link, addresses.grpc.address, addresses.grpc.certificate))
            link = replace(link, run=run_id)
        # A token that lasts must not end up in a log.
        if config.credentials and not view.is_terminal:
            link = replace(link, token="")
        view.note(f"HTTP {link}\ngRPC {addresses.grpc.address}, with the same token")
        if config.credentials:
            view.note(f"The token and the certificate are in {config.credentials}")
        view.note("Ctrl-C stops.")
        threading.Event().wait()
