import socket
import sqlite3
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import MetaData, Table, create_engine, make_url, select, text, update

from rondel_core.errors import InputError, RondelError, UnavailableError
from rondel_db import ownership, reports, runs, schema, tables
from rondel_db.database import Database


@pytest.mark.parametrize("begun_at", [None, "0001"])
def test_new_and_migrated_databases_have_the_declared_tables_and_are_at_head(database_url, begun_at):
    if begun_at:
        with (engine := create_engine(database_url)).begin() as connection:
            schema.upgrade(connection, begun_at)
        engine.dispose()
    with closing(Database(database_url)) as db, db.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, tables.metadata) == []
        scripts = ScriptDirectory.from_config(schema.alembic_config(connection))
        assert scripts.get_heads() == [schema.HEAD] == [context.get_current_revision()]


def test_a_newer_schema_is_refused(db, database_url):
    with db.write() as connection:
        connection.execute(text(f"UPDATE {schema.VERSION_TABLE} SET version_num = '9999'"))
    with pytest.raises(InputError, match=r"schema 9999.*Upgrade Rondel"):
        Database(database_url)


def test_threads_can_open_new_databases_at_once_whether_the_same_or_not(database_url, tmp_path):
    urls = [database_url] * 4 + [f"sqlite:///{tmp_path}/{number}.db" for number in range(8)]
    with ThreadPoolExecutor(len(urls)) as threads:
        for opened in list(threads.map(Database, urls)):
            with opened.read() as connection:
                assert schema.is_current(connection)
            opened.close()


def test_opening_a_new_file_waits_for_whoever_is_writing_to_it(tmp_path, monkeypatch):
    with closing(sqlite3.connect(tmp_path / "new.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        monkeypatch.setattr("time.sleep", lambda _: other.rollback())
        with closing(Database(f"sqlite:///{tmp_path}/new.db")) as db, db.read() as connection:
            assert connection.scalar(text("PRAGMA journal_mode")) == "wal"


def test_a_reader_keeps_its_snapshot_and_blocks_no_writer(db, run):
    progress = select(tables.runs.c.progress)
    with db.read() as connection:
        assert connection.scalar(progress) == 0
        runs.set_progress(db, run, 0.5)
        assert connection.scalar(progress) == 0
    with db.read() as connection:
        assert connection.scalar(progress) == 0.5


def test_a_write_that_fails_leaves_nothing(db, run):
    def write_then_fail():
        with db.write() as connection:
            connection.execute(update(tables.runs).values(open_round=7))
            connection.execute(text("SELECT * FROM missing"))

    with pytest.raises(UnavailableError, match="missing"):
        write_then_fail()
    assert runs.get(db, run).open_round == 0


@pytest.mark.parametrize("url", ["", "run.db", "sqlite://", "sqlite:///:memory:", "sqlite://folder/run.db"])
def test_an_unusable_url_is_refused_with_the_right_forms(url):
    with pytest.raises(InputError, match="sqlite:///FILE"):
        Database(url)


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("notes " * 100)
    with pytest.raises(UnavailableError, match=r"notes\.txt failed: file is not a database"):
        Database(f"sqlite:///{path}")
    assert path.read_text() == "notes " * 100


def failure_of(url):
    """All that a log would show of the failure to open `url`."""
    with pytest.raises(RondelError) as caught:
        Database(url)
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ada:hunter2@{address}/db",
        "postgresql://ada@{address}/db?password=hunter2",
        "postgresql://ada@{address}/db?Password=hunter2",
        "postgresql://ada:x@{address}/hunter2@{address}/db",
        "postgresql://ada:hunter2@{address}x/db",
        "mysql://ada:hunter2@{address}/db",
    ],
)
def test_no_error_shows_the_password(url):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "hunter2" not in failure_of(url.format(address=f"127.0.0.1:{deaf.getsockname()[1]}"))


def test_a_refusal_by_the_server_does_not_show_the_password(postgres_url):
    shown = failure_of(make_url(postgres_url).set(password="hunter2", database="absent"))
    assert "/absent failed" in shown
    assert "hunter2" not in shown


def test_a_run_stored_under_the_first_schema_opens_whole(database_url):
    engine = create_engine(database_url)
    with engine.begin() as connection:
        schema.upgrade(connection, "0001")
        old = Table("runs", MetaData(), autoload_with=connection)
        plain = {c.name: {} if "JSON" in str(c.type) else c.type.python_type() for c in old.c if not c.nullable}
        config = {"env": "Echo-v0", "expert": "echo.py:expert", "workers": 1}
        connection.execute(old.insert(), plain | {"id": "old", "state": "interrupted", "attempt": 3, "config": config})
    engine.dispose()
    with closing(Database(database_url)) as db:
        assert reports.status(db, "old").state == "interrupted"
        assert runs.begin_attempt(ownership.take(db, "old", "here"), "old") == 4


def test_a_commit_is_durable_even_on_a_server_tuned_for_speed(postgres_url):
    with closing(Database(postgres_url)) as db, db.write() as connection:
        connection.execute(text(f"ALTER DATABASE {db.url.database} SET synchronous_commit = off"))
    with closing(Database(postgres_url)) as db, db.write() as connection:
        assert connection.scalar(text("SHOW synchronous_commit")) == "on"
