"""Fixtures that give a test an empty database of each kind."""

import os
import secrets

import pytest
from sqlalchemy import create_engine, make_url, text


@pytest.fixture
def postgres_url():
    """A new database on the server that RONDEL_TEST_POSTGRES names. .ci/run starts one."""
    server = os.environ.get("RONDEL_TEST_POSTGRES")
    if not server:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("RONDEL_TEST_POSTGRES names no PostgreSQL server")
    name = f"rondel_{secrets.token_hex(6)}"
    engine = create_engine(server, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.execute(text(f"CREATE DATABASE {name}"))
        yield make_url(server).set(database=name).render_as_string(hide_password=False)
        connection.execute(text(f"DROP DATABASE {name} WITH (FORCE)"))
    engine.dispose()


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path}/test.db"
