"""Fixtures that give a test an empty database of each kind."""

import os
import secrets
from contextlib import contextmanager

import pytest
from sqlalchemy import create_engine, make_url, text

from tests.needs import require


@contextmanager
def new_postgres_database():
    """On the server that RONDEL_TEST_POSTGRES names. .ci/run starts one."""
    server = os.environ["RONDEL_TEST_POSTGRES"]
    name = f"rondel_{secrets.token_hex(6)}"
    engine = create_engine(server, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.execute(text(f"CREATE DATABASE {name}"))
        yield make_url(server).set(database=name).render_as_string(hide_password=False)
        connection.execute(text(f"DROP DATABASE {name} WITH (FORCE)"))
    engine.dispose()


@pytest.fixture
def postgres_url():
    require(os.environ.get("RONDEL_TEST_POSTGRES"), "RONDEL_TEST_POSTGRES names no PostgreSQL server")
    with new_postgres_database() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path}/test.db"
