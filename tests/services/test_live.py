"""A worker on gRPC and people on WebSockets."""

import json
from contextlib import ExitStack

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from rondel_core.errors import InputError
from rondel_core.people import Command, Role
from rondel_services.http_api import MAX_BODY_BYTES
from tests.builders import new_offer


@pytest.fixture
def sit(addresses, run):
    with ExitStack() as sockets:

        def opened(token=addresses.grpc.token, run_id=run, origin=addresses.http):
            url = f"{addresses.http.replace('http', 'ws')}/api/runs/{run_id}/live"
            socket = sockets.enter_context(connect(url, origin=origin, proxy=None))
            socket.send(json.dumps({"token": token}))
            return socket

        yield opened


def next_of(socket, kind):
    while (message := json.loads(socket.recv(60)))["type"] != kind:
        pass
    return message


def answer(socket, frame, action):
    """Returns once the service has dealt with it, which the refusal of a second message shows."""
    socket.send(json.dumps({"frame": frame, "action": action}))
    socket.send("not JSON")
    return next_of(socket, "error")["detail"]


def close_code(socket):
    with pytest.raises(ConnectionClosed) as caught:
        next_of(socket, "nothing")
    return caught.value.rcvd.code


def test_each_answer_reaches_the_worker_for_the_frame_that_was_on_screen(client, run, sit, invite):
    ada = invite()
    socket = sit(ada.token)
    for frame, action in (10, [10.0]), (11, None), (12, [12.0]):
        assert client.offer_frames(run, new_offer({0: frame})) == ([], True)
        shown = next_of(socket, "frame")
        assert (shown["id"], shown["values"], shown["proposal"]) == (frame, {"observations": [frame]}, [0])
        answer(socket, frame - 1, [99])
        answer(socket, frame, action)
        (given,), _ = client.offer_frames(run, new_offer(waiting=[frame]))
        assert (given.frame, given.labeler) == (frame, ada.name)
        assert given.action is None if action is None else given.action.tolist() == [action]


def test_a_bad_answer_or_a_dropped_connection_records_nothing_and_the_frame_goes_to_another(client, run, sit):
    client.offer_frames(run, offer := new_offer({0: 10}, beta=1))
    first = sit()
    assert next_of(first, "frame")["proposal"] is None
    next_of(second := sit(), "wait")
    for action, reason in ([1, 2], "has 1 numbers"), ([float("nan")], "finite"), (None, "needs an action"):
        assert reason in answer(first, 10, action)
        next_of(first, "error")
    first.close()
    assert next_of(second, "frame")["id"] == 10
    assert client.offer_frames(run, offer) == ([], True)


def test_a_pause_takes_no_more_answers_and_loses_none_given_before(client, run, sit):
    client.offer_frames(run, offer := new_offer({0: 10, 1: 20}))
    for socket in (sockets := [sit(), sit()]):
        socket.frame = next_of(socket, "frame")["id"]
    answer(sockets[0], sockets[0].frame, [1])
    client.control(run, Command.PAUSE)
    next_of(sockets[1], "wait")
    answer(sockets[1], sockets[1].frame, [1])
    answers, proceed = client.offer_frames(run, offer)
    assert ([one.frame for one in answers], proceed) == ([sockets[0].frame], False)
    client.control(run, Command.RESUME)
    assert client.offer_frames(run, new_offer({0: 11, 1: 21}, number=1)) == ([], True)
    assert next_of(sockets[1], "frame")["id"] == sockets[1].frame + 1


def test_revoking_a_token_cuts_its_open_socket(client, http, owner, run, sit, invite):
    ada = invite()
    client.offer_frames(run, offer := new_offer({0: 10}))
    next_of(socket := sit(ada.token), "frame")
    http.post("/api/labelers/revoke", json={"name": ada.name}, headers=owner)
    assert close_code(socket) == 4401
    assert next_of(sit(), "frame")["id"] == 10
    assert client.offer_frames(run, offer) == ([], True)


def test_the_socket_needs_a_labelers_token_a_run_its_own_origin_and_small_messages(sit, invite):
    assert close_code(sit("wrong")) == 4401
    assert close_code(sit(invite(Role.VIEWER).token)) == 4403
    assert close_code(sit(run_id="nobody")) == 4404
    with pytest.raises(InvalidStatus, match="403"):
        sit(origin="http://other.invalid")
    (socket := sit()).send(" " * (MAX_BODY_BYTES + 1))
    assert close_code(socket) == 1009


def test_frames_that_do_not_fit_the_run_are_refused(client, run):
    with pytest.raises(InputError, match="priority"):
        client.offer_frames(run, new_offer({0: 10}, priority=float("nan")))
