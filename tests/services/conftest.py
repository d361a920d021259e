import secrets
from contextlib import closing

import grpc
import httpx
import pytest

from rondel_core.people import Role
from rondel_core.sections import ServiceConfig
from rondel_db import labelers
from rondel_db.database import Database
from rondel_proto.client import Client
from rondel_services.server import serving
from rondel_services.service import Service
from tests.builders import new_run


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    """Shared by a module's tests, each of which makes its own run. The store's own tests cover PostgreSQL."""
    with closing(Database(f"sqlite:///{tmp_path_factory.mktemp('db')}/test.db")) as opened:
        yield opened


@pytest.fixture(scope="module")
def addresses(db):
    with serving(Service(db), ServiceConfig()) as served:
        yield served


@pytest.fixture(scope="module")
def client(addresses):
    with closing(Client(addresses.grpc)) as opened:
        yield opened


@pytest.fixture(scope="module")
def http(addresses):
    """Sends no token unless a request gives one."""
    with httpx.Client(base_url=addresses.http, trust_env=False, timeout=60) as opened:
        yield opened


@pytest.fixture(scope="module")
def owner(addresses):
    """Headers with the owner's token."""
    return {"authorization": f"Bearer {addresses.grpc.token}"}


@pytest.fixture
def invite(db):
    return lambda role=Role.LABELER: labelers.invite(db, f"person {secrets.token_hex(4)}", role)


@pytest.fixture
def channel(addresses):
    with grpc.insecure_channel(addresses.grpc.address, [("grpc.enable_http_proxy", 0)]) as opened:
        yield opened


@pytest.fixture
def run(db):
    return new_run(db)
