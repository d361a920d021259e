"""Alembic's entry point. `rondel_db.schema` runs it on a connection that is already in a transaction."""

from alembic import context

from rondel_db.schema import VERSION_TABLE
from rondel_db.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table=VERSION_TABLE,
    render_as_batch=True,
)
context.run_migrations()
