"""Keeping a database's schema at the version that this code uses."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Column, Connection, MetaData, String, Table, func, insert, inspect, select

from rondel_core.errors import InputError
from rondel_db.tables import metadata

if TYPE_CHECKING:
    from alembic.config import Config

HEAD = "0003"
"""The newest migration. Knowing it here spares every command the import of Alembic."""

VERSION_TABLE = "rondel_version"

_VERSION = Table(VERSION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))
_MIGRATION_LOCK = int.from_bytes(b"rondel")
# Alembic keeps the connection in module globals, so two threads would migrate each other's databases.
_ALEMBIC_TURN = threading.Lock()


def is_current(connection: Connection) -> bool:
    if not inspect(connection).has_table(VERSION_TABLE):
        return False
    version: str = connection.scalar(select(_VERSION)) or ""
    if version > HEAD:
        raise InputError(
            f"The database has schema {version}, and this Rondel knows up to {HEAD}. Upgrade Rondel to open it."
        )
    return version == HEAD


def make_current(connection: Connection) -> None:
    """An empty SQLite file gets the declared tables directly, so that a new run does not wait for Alembic."""
    if connection.dialect.name != "sqlite" or inspect(connection).get_table_names():
        upgrade(connection)
        return
    for tables in (metadata, _VERSION.metadata):
        tables.create_all(connection, checkfirst=False)
    connection.execute(insert(_VERSION), {"version_num": HEAD})


def upgrade(connection: Connection, revision: str = HEAD) -> None:
    """Migrate inside the caller's write transaction, so that it happens wholly or not at all."""
    from alembic import command

    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    with _ALEMBIC_TURN:
        command.upgrade(alembic_config(connection), revision)


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return config
