"""Being a run's owner: showing that it is alive, and recording how it ended."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rondel_core.errors import ConflictError, UnavailableError, cause_of
from rondel_core.orders import Job
from rondel_core.threads import repeating
from rondel_db import ownership, runs
from rondel_db.database import Database
from rondel_services.roster import Roster

_BEATS = 5
"""In the time that an owner may be silent."""
_LONGEST_PAUSE_SECONDS = 3


@contextmanager
def owning(db: Database, place: str, roster: Roster) -> Iterator[Database]:
    """Gives the database for the owner's writes. If the block is left by an exception, the run records why."""
    run_id = roster.run_id
    owned = ownership.take(db, run_id, place)

    def beat() -> None:
        try:
            workers = len(roster.present(Job.ROLLOUT)) if roster.config.workers else 1
            runs.beat(owned, run_id, workers, roster.awaiting())
        except ConflictError as error:
            roster.fail(error)
        except UnavailableError:
            pass

    with repeating(beat, min(roster.config.cluster.silent_seconds / _BEATS, _LONGEST_PAUSE_SECONDS)):
        try:
            yield owned
        except BaseException as error:
            # If the database is what failed, or the run is another's, the error in hand says more than a second would.
            with suppress(UnavailableError, ConflictError):
                runs.stop(owned, run_id, cause_of(error) if isinstance(error, Exception) else None)
            raise
        finally:
            # Ends the wait of a thread that trains.
            roster.fail(ConflictError("The coordinator has stopped."))
