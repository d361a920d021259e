"""Serving stored runs, with no training."""

import threading
from contextlib import ExitStack, closing
from pathlib import Path

from rondel.folder import RunFolder
from rondel.storage import existing, opened
from rondel.view import View
from rondel_core.config import ServiceConfig
from rondel_core.errors import InputError
from rondel_db import runs
from rondel_services.server import serving
from rondel_services.service import Service


def serve(path: Path | None, db: str | None, config: ServiceConfig) -> None:
    """Serve the database of a run's folder, or the one at `db`, until interrupted."""
    with ExitStack() as stack:
        folder = None if path is None else RunFolder(path)
        if folder:
            database, run_id = stack.enter_context(opened(folder, db))
            stack.enter_context(folder.owned())
            # Holding the lock proves that no coordinator is at work, whatever the run last recorded.
            runs.stop(database, run_id)
        elif db:
            database = stack.enter_context(closing(existing(db)))
        else:
            raise InputError("Name a run's folder, or a database with --db.")
        addresses = stack.enter_context(serving(Service(database), config))
        link = addresses.link
        if folder:
            link += f"&run={run_id}"
            stack.enter_context(folder.announcing(addresses.http, addresses.grpc.address, addresses.grpc.token))
        View().note(f"HTTP {link}\ngRPC {addresses.grpc.address}, with the same token\nCtrl-C stops.")
        threading.Event().wait()
