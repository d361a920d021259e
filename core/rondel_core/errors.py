"""Rondel's errors. Each message names the bad value and the fix, and is shown without a traceback."""

import difflib
import importlib.util
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class RondelError(Exception):
    """The root of every error that Rondel raises on purpose."""


class InputError(RondelError):
    """A setting, file or request is wrong. Sending it again cannot help."""


class NotFoundError(RondelError):
    """A run, round, lease or checkpoint does not exist."""


class ConflictError(RondelError):
    """The request is well formed, but the present state rules it out."""


class AuthError(RondelError):
    """The token is missing or wrong."""


class ForbiddenError(RondelError):
    """The caller is known, and may not do this."""


class BusyError(RondelError):
    """A queue is full. The same request can succeed later."""


class UnavailableError(RondelError):
    """The service or the database did not answer."""


class UserCodeError(RondelError):
    """The user's expert or environment raised, or returned something that does not fit."""


class WorkerLostError(RondelError):
    """A worker's process died. Its work can be planned again."""


class FinishedError(RondelError):
    """The run has finished, so a worker or a labeler has nothing more to wait for."""

    def __str__(self) -> str:
        return "The run has finished."


HTTP_STATUS: dict[type[RondelError], int] = {
    InputError: 400,
    AuthError: 401,
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    BusyError: 429,
    UnavailableError: 503,
}


def missing_extra(extra: str, purpose: str) -> InputError:
    """The error for an optional dependency that is not installed."""
    return InputError(
        f"{purpose} needs Rondel's '{extra}' extra. Install it from Rondel's source folder: pip install \".[{extra}]\""
    )


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    if not all(map(importlib.util.find_spec, modules)):
        raise missing_extra(extra, purpose)


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence to append that names the nearest of `known`, unless it is less alike than `cutoff`."""
    nearest = difflib.get_close_matches(word, list(known), n=1, cutoff=cutoff)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def describe(error: BaseException) -> str:
    """One line for an exception from foreign code: its type, its text and where it was raised."""
    frames = list(traceback.extract_tb(error.__traceback__))
    # The deepest frame outside installed libraries is the line that the user can change.
    frames = [frame for frame in frames[1:] if "site-packages" not in frame.filename] or frames
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"


def cause_of(error: BaseException) -> str:
    """One of Rondel's errors as it is worded, or any other as `describe` gives it."""
    return str(error) if isinstance(error, RondelError) else describe(error)


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """Report whatever foreign code raises inside the block as `what` having failed."""
    try:
        yield
    except RondelError:
        raise
    except (Exception, SystemExit) as error:
        raise UserCodeError(f"{what} failed with {describe(error)}") from error
