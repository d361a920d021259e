"""The token, monitoring and ports, over real gRPC and HTTP."""

import socket
from contextlib import closing

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families

from rondel_core.errors import AuthError, InputError, NotFoundError, UnavailableError
from rondel_core.sections import ServiceConfig
from rondel_core.status import Evaluation, RunStatus, State
from rondel_db import reports, rounds, runs
from rondel_proto.client import Client, Endpoint
from rondel_proto.v1 import labeling_pb2, monitoring_pb2, training_pb2, working_pb2
from rondel_services.server import require_servable, serving
from rondel_services.service import Service
from tests.builders import new_block, new_run

SERVICES = [
    service
    for file in (labeling_pb2, monitoring_pb2, training_pb2, working_pb2)
    for service in file.DESCRIPTOR.services_by_name.values()
]


def test_the_client_explains_a_wrong_token(addresses):
    with closing(Client(Endpoint(addresses.grpc.address, "wrong"))) as client, pytest.raises(AuthError, match="token"):
        client.list_runs()


def test_the_link_opens_the_console_and_the_api_describes_itself(addresses, http, owner):
    described = http.get("/openapi.json", headers=owner).json()["paths"].keys()
    assert described >= {"/healthz", "/metrics", "/api/runs", "/api/runs/{run_id}", "/api/runs/{run_id}/rounds"}
    assert http.get("/openapi.json").status_code == 401
    assert http.get(str(addresses.link)).status_code == 200


def test_health_checks_need_no_token(channel, http):
    assert http.get("/healthz").json() == {"status": "ok"}
    for name in "", *(service.full_name for service in SERVICES):
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=name), timeout=60)
        assert reply.status == health_pb2.HealthCheckResponse.SERVING


def test_reflection_lists_and_describes_the_services(channel, owner):
    ask = reflection_pb2.ServerReflectionRequest
    listed, described = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(
        iter([ask(list_services=""), ask(file_containing_symbol="rondel.v1.Labeling")]),
        metadata=tuple(owner.items()),
        timeout=60,
    )
    assert {one.name for one in listed.list_services_response.service} >= {one.full_name for one in SERVICES}
    assert labeling_pb2.DESCRIPTOR.serialized_pb in described.file_descriptor_response.file_descriptor_proto


def test_grpc_and_http_report_what_the_database_has(db, client, http, owner, run):
    rounds.begin(db, run, 0, beta=1)
    client.submit_steps(run, new_block(live=[0]))
    as_json = http.get(f"/api/runs/{run}", headers=owner).json()
    assert RunStatus.model_validate(as_json) == client.get_run(run) == client.list_runs()[0] == reports.status(db, run)
    assert http.get("/api/runs", headers=owner).json()[0] == as_json
    assert http.get(f"/api/runs/{run}/rounds", headers=owner).json() == as_json["rounds"] != []


@pytest.mark.parametrize(("run_id", "in_url"), [("nobody", "nobody"), ("a\0", "a%00")], ids=["plain", "nul"])
def test_an_unknown_run_is_not_found(client, http, owner, run_id, in_url):
    assert http.get(f"/api/runs/{in_url}", headers=owner).status_code == 404
    with pytest.raises(NotFoundError, match="no run"):
        client.get_run(run_id)


def test_a_watcher_sees_each_change_until_the_run_stops(db, client, run):
    statuses = client.watch_run(run, timeout=60)
    assert next(statuses).progress == 0
    client.report_progress(run, 0.5)
    assert next(statuses).progress == 0.5
    runs.stop(db, run, "The trainer failed.")
    assert [(status.state, status.error) for status in statuses] == [(State.FAILED, "The trainer failed.")]


def test_metrics_parse_and_a_hostile_name_stays_text(db, client, http, owner):
    name = 'x"} 1\nrondel_forged{a="\\'
    run = new_run(db, name=name)
    client.submit_steps(run, new_block(5, live=[0, 1]))
    for index, score in enumerate([0.25, 0.5]):
        rounds.begin(db, run, index, beta=0)
        rounds.record_evaluation(db, run, index, Evaluation(episodes=6, score=score), 1, best_round=index)
    rounds.begin(db, run, 2, beta=0)

    families = text_string_to_metric_families(http.get("/metrics", headers=owner).text)
    samples = [sample for family in families for sample in family.samples]
    assert "rondel_forged" not in {sample.name for sample in samples}
    own = [sample for sample in samples if sample.labels["run"] == run]
    states = [sample.labels for sample in own if sample.name == "rondel_state" and sample.value]
    assert states == [{"run": run, "name": name, "state": "running"}]
    values = {sample.name.removeprefix("rondel_"): sample.value for sample in own}
    assert values.items() >= {"labels": 2, "queries_waiting": 3, "round_index": 1, "round_score": 0.5}.items()
    assert "final_score" not in values


@pytest.mark.parametrize("setting", ["http_port", "grpc_port"])
def test_a_port_in_use_is_refused_by_name(db, addresses, setting):
    port = int((addresses.http if setting == "http_port" else addresses.grpc.address).rpartition(":")[2])
    config, message = ServiceConfig(**{setting: port}), f"port {port}.*service.{setting}"
    with pytest.raises(InputError, match=message):
        require_servable(config)
    with pytest.raises(InputError, match=message), serving(Service(db), config):
        pass


def test_a_service_that_is_down_is_named_without_its_token():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        endpoint = Endpoint(f"127.0.0.1:{deaf.getsockname()[1]}", "hunter2")
        with closing(Client(endpoint, timeout=0.2)) as client, pytest.raises(UnavailableError) as caught:
            client.list_runs()
    assert endpoint.address in str(caught.value)
    assert "hunter2" not in f"{caught.value} {endpoint}"
