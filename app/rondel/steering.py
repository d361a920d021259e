"""Commands for a run that is under way."""

import os

from rondel.folder import RunFolder
from rondel.remote import remote_run
from rondel.watching import is_link, status
from rondel_core.errors import ConflictError, InputError
from rondel_core.people import Command
from rondel_core.status import RunStatus


def control(
    target: str | os.PathLike[str], command: str, *, run: str | None = None, db: str | None = None
) -> RunStatus:
    """Give `pause`, `resume`, `close_round` or `stop` to the run in a folder, or at a service's link."""
    if command not in list(Command):
        raise InputError(f"There is no command '{command}'. The commands are {', '.join(Command)}.")
    link = os.fspath(target)
    # By its link if it has one, which needs no password for the database.
    if not is_link(target) and not (link := RunFolder(target).link() or ""):
        found = status(target, db=db)
        advice = "Use the link of one of its services." if found.state.live else "`rondel resume` starts it again."
        raise ConflictError(f"The run is {found.state}, and serves no commands here. {advice}")
    with remote_run(link, run) as remote:
        return remote.control(Command(command))
