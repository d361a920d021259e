"""Trying again while a service or a database is away."""

from collections.abc import Callable
from typing import TypeVar

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_random_exponential

from rondel_core.errors import BusyError, UnavailableError

T = TypeVar("T")

_PASSING = (UnavailableError, BusyError)


def patiently(work: Callable[[], T], seconds: float) -> T:
    """`work` must be safe to repeat. The seconds count from its first failure, since it may itself be long."""
    try:
        return work()
    except _PASSING:
        if not seconds:
            raise
    pauses = wait_random_exponential(0.05, max=1)
    again = Retrying(retry=retry_if_exception_type(_PASSING), stop=stop_after_delay(seconds), wait=pauses, reraise=True)
    return again(work)
