from contextlib import closing

import pytest

from rondel_db.database import Database
from tests.builders import new_run


@pytest.fixture
def db(database_url):
    with closing(Database(database_url)) as opened:
        yield opened


@pytest.fixture
def run(db):
    return new_run(db)
