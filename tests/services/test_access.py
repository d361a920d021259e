"""Who may call what."""

from contextlib import closing

import grpc
import pytest
from grpc_reflection.v1alpha import reflection_pb2

from rondel_core.people import Role
from rondel_db import activity, labelers
from rondel_proto.client import Client, Endpoint
from rondel_proto.v1 import labeling_pb2, monitoring_pb2, training_pb2, working_pb2
from rondel_services import auth
from rondel_services.http_api import MAX_BODY_BYTES
from tests.builders import echo, new_block

RPC_ROLES = dict.fromkeys(
    ["ListRuns", "GetRun", "WatchRun", "DescribeRun", "ListReplicas", "ServerReflectionInfo"], Role.VIEWER
)
RPC_ROLES |= dict.fromkeys(["Claim", "Renew", "SubmitLabels"], Role.LABELER)


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def role_for(method, path):
    if "/claim" in path or "/leases/" in path:
        return Role.LABELER
    return Role.VIEWER if method == "get" and path != "/api/labelers" else Role.ADMIN


def test_every_grpc_call_needs_a_token_with_its_role(channel, invite):
    def refusal(method, token):
        # On the wire every call is a pair of streams, and no bytes are an empty message.
        call = channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
        try:
            list(call(iter([b""]), metadata=tuple(bearer(token).items()) if token else (), timeout=60))
        except grpc.RpcError as error:
            return {grpc.StatusCode.UNAUTHENTICATED: 401, grpc.StatusCode.PERMISSION_DENIED: 403}.get(error.code())

    people = [invite(role) for role in Role]
    for file in labeling_pb2, monitoring_pb2, training_pb2, working_pb2, reflection_pb2:
        for method in (method for service in file.DESCRIPTOR.services_by_name.values() for method in service.methods):
            assert refusal(method, None) == refusal(method, "wrong") == 401, method.name
            for person in people:
                allowed = person.role.covers(RPC_ROLES.get(method.name, Role.ADMIN))
                assert refusal(method, person.token) == (None if allowed else 403), (method.name, person.role)


def test_every_http_route_needs_a_token_with_its_role(http, owner, invite, run):
    people, paths = [invite(role) for role in Role], http.get("/openapi.json", headers=owner).json()["paths"]
    del paths["/healthz"], paths["/readyz"]
    for template, method in [(one, verb) for one in paths for verb in paths[one]]:
        path = template.format(run_id=run, lease="x" * 16, episode=0, step=0, retraction_id=0)
        for wrong in {}, {"headers": bearer("wrong")}, {"params": {"token": "é"}}:
            reply = http.request(method, path, **wrong)
            assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer"), path
        for person in people:
            code = http.request(method, path, headers=bearer(person.token)).status_code
            allowed = person.role.covers(role_for(method, template))
            assert code in ((200, 400, 404, 409) if allowed else (403,)), (method, path, person.role)


def test_an_invitation_works_at_once_and_until_it_is_revoked(http, owner):
    name = "<img src=x> ../ada"
    token = http.post("/api/labelers", json={"name": name}, headers=owner).json()["token"]
    assert http.get("/api/me", headers=bearer(token)).json() == {"name": name, "role": "labeler", "revoked": False}
    assert token not in http.get("/api/labelers", headers=owner).text
    assert http.post("/api/labelers/revoke", json={"name": name}, headers=owner).json()["revoked"]
    assert http.get("/api/me", headers=bearer(token)).status_code == 401


def test_a_token_that_another_process_revokes_lasts_only_as_long_as_the_cache(db, http, invite, monkeypatch):
    ada = invite()
    assert http.get("/api/me", headers=bearer(ada.token)).status_code == 200
    labelers.revoke(db, ada.name)
    monkeypatch.setattr(auth, "_CACHE_SECONDS", 0)
    assert http.get("/api/me", headers=bearer(ada.token)).status_code == 401


def test_a_named_token_labels_only_under_its_own_name(db, addresses, client, invite, run):
    ada = invite()
    client.submit_steps(run, new_block(1))
    with closing(Client(Endpoint(addresses.grpc.address, ada.token))) as hers:
        claim = hers.claim(run, "someone else", 1)
        hers.submit_labels(run, claim.lease, echo(claim.queries))
    assert [one.name for one in activity.of_run(db, run).labelers] == [ada.name]


@pytest.mark.parametrize("origin", ["http://other.invalid", "http://127.0.0.1:1", "null"])
def test_another_origin_is_turned_away_even_with_the_token(addresses, client, http, owner, run, origin):
    def pause(page):
        return http.post(f"/api/runs/{run}/control", json={"command": "pause"}, headers=owner | {"origin": page})

    assert (pause(origin).status_code, client.get_run(run).state) == (403, "running")
    assert pause(addresses.http).json()["state"] == "paused"


@pytest.mark.parametrize("body", [b" " * (MAX_BODY_BYTES + 1), [b"{}"]], ids=["large", "unmeasured"])
def test_a_body_that_is_or_may_be_too_large_is_refused(http, owner, body):
    assert http.post("/api/labelers", content=body, headers=owner).status_code == 413
