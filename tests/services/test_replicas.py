"""Several services on one database, TLS, rates, and live queries."""

import ssl
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import httpx
import numpy as np
import pytest
from sqlalchemy import select

import rondel
from rondel_core.errors import AuthError, BusyError, ConflictError, FinishedError, InputError, UnavailableError
from rondel_core.sections import ServiceConfig
from rondel_core.status import Evaluation
from rondel_db import rounds, runs, tables
from rondel_proto.client import Client
from rondel_services import auth, consulting, server
from rondel_services.credentials import Credentials
from rondel_services.server import serving
from rondel_services.service import Service
from rondel_workers.remote_expert import RemoteExpert
from tests.builders import ECHO_SPACES, counts, echo, echoed_steps, new_block, new_config, new_run

QUERIES = {"observations": np.float32([[3], [4]]), "step": np.int64([3, 4])}


@pytest.fixture
def exposed(monkeypatch):
    """Services behave as they do off loopback."""
    monkeypatch.setattr(server, "is_exposed", lambda _: True)


def test_a_client_moves_to_another_replica_even_in_the_middle_of_a_stream(db, addresses, run, invite):
    with serving(Service(db), ServiceConfig()) as first:
        client = Client(replace(first.grpc, token=invite("admin").token), patience=30)
        assert [one.grpc for one in client.find_replicas(run)] == [first.grpc.address, addresses.grpc.address]
        for start in range(0, 400_000, 50_000):
            client.submit_steps(run, new_block(50_000, first=start, live=range(50_000)))
        rounds.begin(db, run, 0, 1)
        rounds.seal(db, run, 0, 0)
        blocks = client.read_labels(run, 0)
        read = [next(blocks)]
    with closing(client):
        assert echoed_steps([*read, *blocks]) == list(range(400_000))
        assert [one.grpc for one in client.find_replicas(run)] == [addresses.grpc.address]


def test_a_services_token_is_valid_at_the_others_until_it_stops_and_is_stored_hashed(db, http, run, monkeypatch):
    monkeypatch.setattr(auth, "_CACHE_SECONDS", 0)
    with serving(Service(db), ServiceConfig(), run) as own:
        headers = {"authorization": f"Bearer {own.grpc.token}"}
        assert [one["coordinates"] for one in http.get(f"/api/runs/{run}/replicas", headers=headers).json()] == [0, 1]
        assert len(http.get("/api/runs/another/replicas", headers=headers).json()) == 1
        with db.read() as connection:
            assert own.grpc.token not in str(connection.execute(select(tables.replicas)).all())
    assert http.get("/api/runs", headers=headers).status_code == 401


def test_a_replica_follows_the_settings_of_a_resume_and_tells_labelers_of_the_end(db, client, run, monkeypatch):
    client.submit_steps(run, new_block())
    assert client.claim(run, "ada", 1).seconds == 60
    runs.reopen(db, run, new_config(labeling={"lease_seconds": 5}))
    runs.begin_attempt(db, run)
    client.control(run, "resume")
    assert client.claim(run, "ada", 1).seconds == 5
    runs.finish(db, run, Evaluation(), False)
    monkeypatch.setattr(consulting, "_ATTENDED_SECONDS", 0)
    for call in lambda: client.claim(run, "ada", 1, 0.1), lambda: client.consult(run, QUERIES):
        with pytest.raises(FinishedError):
            list(iter(call, object()))


def test_off_loopback_there_is_tls_and_no_replica_without_it_is_named(db, addresses, run, exposed):
    with serving(Service(db), ServiceConfig()) as safe, serving(Service(db), ServiceConfig(tls=False)):
        assert rondel.status(str(replace(safe.link, run=run))).id == run
        with closing(Client(safe.grpc)) as client:
            assert len(client.find_replicas(run)) == 1
        # A service on loopback prints its token to any log.
        with pytest.raises(AuthError):
            rondel.status(str(replace(safe.link, token=addresses.grpc.token)))
        with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
            rondel.status(str(replace(safe.link, pin="")))
        with pytest.raises(AuthError, match="not sent"):
            rondel.status(str(replace(safe.link, pin="0" * 64)))
        with serving(Service(db), ServiceConfig()) as other:
            for certificate in "", other.grpc.certificate:
                wrong = Client(replace(safe.grpc, certificate=certificate), patience=0)
                with closing(wrong), pytest.raises(UnavailableError):
                    wrong.list_runs()


def test_a_certificate_from_an_authority_needs_no_pin(db, run, exposed, tmp_path, monkeypatch):
    def openssl(name, *more):
        key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={name}")
        subprocess.run(["openssl", "req", "-x509", *key, *more], cwd=tmp_path, check=True, capture_output=True)

    openssl("authority", "-keyout", "ca.key", "-out", "ca.pem", "-addext", "keyUsage=keyCertSign")
    leaf = ("-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE")
    openssl("leaf", "-keyout", "key.pem", "-out", "cert.pem", "-CA", "ca.pem", "-CAkey", "ca.key", *leaf)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with (
        serving(Service(db), ServiceConfig(credentials=str(tmp_path))) as served,
        closing(Client(served.grpc)) as client,
    ):
        assert not served.link.pin
        assert rondel.status(str(served.link), run=run).id == client.get_run(run).id


def test_credentials_are_made_once_kept_private_and_checked(tmp_path):
    with ThreadPoolExecutor(4) as threads:
        (made,) = set(threads.map(Credentials.of, [tmp_path / "keys"] * 4, [["::1", "lab.example"]] * 4))
    assert {stat.S_IMODE((tmp_path / "keys" / name).stat().st_mode) for name in ("token", "key.pem")} == {0o600}
    assert made.token not in repr(made)
    ssl.create_default_context(cafile=made.certificate_file)
    (tmp_path / "keys/token").write_text("secret\n")
    with pytest.raises(InputError, match="32 or more"):
        Credentials.of(tmp_path / "keys", [])
    made.key_file.unlink()
    with pytest.raises(InputError, match=r"its key\.pem"):
        Credentials.of(tmp_path / "keys", [])


def test_a_token_over_its_rate_is_refused_and_no_other(db, invite, monkeypatch):
    monkeypatch.setattr(auth, "time", type("Clock", (), {"monotonic": lambda: 1000.0}))
    ada, bob = invite().token, invite().token
    with (
        serving(Service(db), ServiceConfig(max_rate=3)) as served,
        httpx.Client(base_url=served.http, trust_env=False) as http,
    ):

        def codes(token):
            return [http.get("/api/me", params={"token": token}).status_code for _ in range(4)]

        assert codes(ada) == codes(bob) == [200, 200, 200, 429]
        assert codes("wrong")[-2:] == [429, 429]
        assert codes(served.grpc.token) == [200] * 4
        with (
            closing(Client(replace(served.grpc, token=ada), patience=0)) as client,
            pytest.raises(BusyError, match="3 req"),
        ):
            client.list_runs()


def test_a_live_query_finds_a_labeler_at_another_replica_and_is_not_stored(db, client, run):
    waits = []
    with (
        serving(Service(db), ServiceConfig(), run) as own,
        closing(Client(own.grpc)) as workers,
        ThreadPoolExecutor() as threads,
    ):
        expert = RemoteExpert.at(workers, run, ECHO_SPACES, waits.append)
        answer = threads.submit(expert.answer, QUERIES, QUERIES["step"], horizon=3)
        claim = client.claim(run, "ada", 1, 30)
        with pytest.raises(InputError, match="holds 2 queries"):
            client.submit_labels(run, claim.lease, echo(claim.queries)[:1])
        client.renew(run, claim.lease)
        plan = {"plan": np.ones((2, 1, 1), np.float32), "planned": np.int32([1, 0])}
        assert client.submit_labels(run, claim.lease, echo(claim.queries), plan) == 0
        given = answer.result(60)
    assert (given["actions"].tolist(), given["labeler"].tolist()) == ([[3], [4]], ["ada"] * 2)
    assert (given["plan"].shape, given["planned"].tolist()) == ((2, 2, 1), [1, 0])
    assert (waits[0], waits[-1], counts(db, run)) == (True, False, (0, 0))


def test_a_live_query_whose_labeler_vanishes_is_given_up_and_people_never_get_one(db, client, http, owner):
    run = new_run(db, labeling={"lease_seconds": 1})
    client.claim(run, "ada", 1)
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(client.consult, run, QUERIES)
        assert http.post(f"/api/runs/{run}/claim", json={"lease": "x" * 16, "wait": 0.3}, headers=owner).json() is None
        claim = client.claim(run, "ada", 1, 30)
        assert answer.result(60) is None
    with pytest.raises(ConflictError):
        client.submit_labels(run, claim.lease, echo(claim.queries))
    with pytest.raises(InputError, match="exactly the columns"):
        client.consult(run, {"step": QUERIES["step"]})
