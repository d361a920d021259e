"""Keeping a database's schema at the version that this code uses."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, column, func, inspect, select, table

from rondel_core.errors import InputError

if TYPE_CHECKING:
    from alembic.config import Config

HEAD = "0002"
"""The newest migration. Knowing it here spares every command the import of Alembic."""

VERSION_TABLE = "rondel_version"

_MIGRATION_LOCK = int.from_bytes(b"rondel")
# Alembic keeps the connection in module globals, so two threads would migrate each other's databases.
_ALEMBIC_TURN = threading.Lock()


def is_current(connection: Connection) -> bool:
    if not inspect(connection).has_table(VERSION_TABLE):
        return False
    version: str = connection.scalar(select(column("version_num")).select_from(table(VERSION_TABLE))) or ""
    if version > HEAD:
        raise InputError(
            f"The database has schema {version}, and this Rondel knows up to {HEAD}. Upgrade Rondel to open it."
        )
    return version == HEAD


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
