"""Connections and transactions that behave alike on SQLite and PostgreSQL."""

import copy
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Self

from sqlalchemy import URL, ColumnElement, Connection, Double, cast, create_engine, event, exc, func, make_url, select

from rondel_core.errors import InputError, UnavailableError, missing_extra
from rondel_db import schema

_BUSY_SECONDS = 30
_RETRY_SECONDS = 0.01
_JULIAN_DAY_OF_1970 = 2440587.5
_SQLITE_PRAGMAS = (
    "page_size=16384",
    "journal_mode=WAL",
    # Anything less lets a power cut undo a commit that was acknowledged.
    "synchronous=FULL",
    "fullfsync=ON",
    "foreign_keys=ON",
)
# A peer that has frozen or been cut off must neither keep its locks nor be waited for long.
_SILENCE_MS = 15_000
_POSTGRES_CONNECTION = {
    "connect_timeout": 10,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": _SILENCE_MS,
}
_POSTGRES_SETTINGS = (
    f"idle_in_transaction_session_timeout = {_SILENCE_MS}",
    f"tcp_user_timeout = {_SILENCE_MS}",
    f"lock_timeout = {1000 * _BUSY_SECONDS}",
)


def parse_url(url: str | URL) -> URL:
    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError):
        parsed = URL.create("unknown")
    if parsed.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        # The rest of such a password would be taken for the host, looked up, and shown in the error.
        if "@" in f"{parsed.host}{parsed.database}":
            raise InputError("The database URL has a stray '@'. In a password, write it as %40.")
        return parsed.set(drivername="postgresql")
    if parsed.drivername == "sqlite" and not parsed.host and parsed.database not in (None, "", ":memory:"):
        return parsed
    raise InputError("A database URL is sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE.")


def without_password(url: URL) -> str:
    query = {key: value for key, value in url.query.items() if "password" not in key.lower()}
    bare = URL.create(url.drivername, url.username, None, url.host, url.port, url.database, query)
    return bare.render_as_string()


class Database:
    """Thread-safe. Opening it creates the schema or brings it up to date."""

    def __init__(self, url: str | URL) -> None:
        self.url = parse_url(url)
        self.now: ColumnElement[float]
        """Seconds since 1970 by the database's clock, which every process shares."""
        self._turn: AbstractContextManager[Any]
        if self.url.drivername == "sqlite":
            self._engine = create_engine(self.url, connect_args={"timeout": _BUSY_SECONDS}, max_overflow=-1)
            event.listen(self._engine, "connect", _configure_sqlite)
            event.listen(self._engine, "begin", _begin_sqlite)
            self.now = (func.julianday("now", type_=Double) - _JULIAN_DAY_OF_1970) * 86_400
            self._reader = self._engine
            # SQLite makes a second writer sleep and try again. A lock wakes it at once.
            self._turn = threading.Lock()
        else:
            try:
                self._engine = create_engine(self.url, connect_args=_POSTGRES_CONNECTION, pool_pre_ping=True)
            except ImportError as error:
                raise missing_extra("postgres", "PostgreSQL") from error
            event.listen(self._engine, "connect", _configure_postgres)
            event.listen(self._engine, "before_cursor_execute", _choose_format)
            self.now = cast(func.extract("epoch", func.clock_timestamp()), Double)
            self._reader = self._engine.execution_options(isolation_level="REPEATABLE READ")
            self._turn = nullcontext()
        self._writer = self._engine.execution_options(writes=True)
        self._guard: Callable[[Connection], None] = lambda _: None
        try:
            with self.read() as connection:
                current = schema.is_current(connection)
            if not current:
                with self.write() as connection:
                    schema.make_current(connection)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._engine.dispose()

    def ping(self) -> None:
        with self.read() as connection:
            connection.scalar(select(self.now))

    def guarded(self, guard: Callable[[Connection], None]) -> Self:
        """The same database, in which `guard` opens every write and can refuse it by raising."""
        view = copy.copy(self)
        view._guard = guard
        return view

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A consistent snapshot. It blocks no writer."""
        with self._translating(), self._reader.begin() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends."""
        with self._translating(), self._turn, self._writer.begin() as connection:
            self._guard(connection)
            yield connection

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (exc.DBAPIError, exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", "no connection came free")).partition("\n")[0]
            raise UnavailableError(f"The database {without_password(self.url)} failed: {cause}") from error


def _configure_postgres(connection: Any, _: Any) -> None:
    connection.execute("; ".join(f"SET {setting}" for setting in _POSTGRES_SETTINGS))
    # A server tuned for speed would acknowledge a label that a crash can undo. Stricter settings are left alone.
    if connection.execute("SHOW synchronous_commit").fetchone()[0] == "off":
        connection.execute("SET synchronous_commit = on")
    connection.commit()


def _choose_format(_: Any, cursor: Any, statement: str, parameters: Any, context: Any, many: bool) -> None:
    """For a query with the option `binary`. As text, a block would come in hexadecimal, at twice its size."""
    if context is not None and context.execution_options.get("binary"):
        cursor.format = type(cursor.format).BINARY


def _configure_sqlite(connection: Any, _: Any) -> None:
    # The driver would leave SELECT and DDL outside the transaction, so BEGIN is sent by hand.
    connection.isolation_level = None
    for pragma in _SQLITE_PRAGMAS:
        _set_pragma(connection, pragma)


def _set_pragma(connection: sqlite3.Connection, pragma: str) -> None:
    # When two connections switch a new file to WAL, one fails at once, whatever its busy timeout.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute(f"PRAGMA {pragma}")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(_RETRY_SECONDS)


def _begin_sqlite(connection: Connection) -> None:
    # A writer that began as a reader could fail on upgrading its lock.
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")
