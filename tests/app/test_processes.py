"""The command line as a process of its own, on a real embedded Ray. Each start is slow, so tests check much."""

import ipaddress
import json
import os
import re
import shutil
import signal
import stat
from contextlib import closing
from pathlib import Path

import httpx
import matplotlib
import pytest

import rondel
from rondel_proto.client import Client, Endpoint
from tests.app.harness import (
    HANG_SECONDS,
    TOYS,
    assert_complete,
    output,
    processes_here,
    resets_in,
    started,
    tiny_flags,
    wait_for,
)
from tests.needs import require

pytestmark = pytest.mark.timeout(400)

ENDPOINTS = Path("run/endpoints.json")


def printed_link():
    return re.search(r"http://\S+", output())[0]


def assert_serving(state):
    """Every way of asking gives the folder's run, in this state, and only with the token."""
    assert stat.S_IMODE(ENDPOINTS.stat().st_mode) == 0o600
    endpoints, status = json.loads(ENDPOINTS.read_text()), rondel.status("run")
    assert status.state == state
    assert rondel.status(printed_link()) == status
    with closing(Client(Endpoint(endpoints["grpc"], endpoints["token"]))) as client:
        assert client.get_run(status.id).labels == status.labels
    with httpx.Client(base_url=endpoints["http"], trust_env=False, timeout=HANG_SECONDS) as http:
        assert http.get("/healthz").status_code == 200
        assert http.get("/metrics").status_code == http.get("/api/runs").status_code == 401
        http.headers["Authorization"] = f"Bearer {endpoints['token']}"
        assert [run["id"] for run in http.get("/api/runs").json()] == [status.id]
        assert len(http.get(f"/api/runs/{status.id}/rounds").json()) == len(status.rounds)
        assert f'rondel_labels{{run="{status.id}"}} {status.labels}' in http.get("/metrics").text
    with pytest.raises(rondel.RondelError, match="refused the token"):
        rondel.status(f"{endpoints['http']}/?token=stale")


def test_a_run_from_local_files_can_be_watched_and_leaves_nothing(cli, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    shutil.copy(TOYS, "mine.py")
    Path("gate").touch()
    flags = tiny_flags(env="mine.py:Echo", expert="mine:gated_echo", workers=2, **{"env_kwargs.log": "resets"})
    # Matplotlib would otherwise search for fonts anew in the empty home.
    with started(*flags, HOME=str(home), MPLCONFIGDIR=matplotlib.get_cachedir()) as process:
        wait_for(lambda: Path("held").exists() and (now := rondel.status("run")).labels + now.waiting == 40, process)
        assert_serving("running")
        assert "Another process is running" in cli("resume", "run").err
        with (
            started("status", printed_link(), "--watch", "--json", log="by-link") as by_link,
            started("status", "run", "--watch", log="by-folder") as by_folder,
        ):
            wait_for(lambda: output("by-link") and output("by-folder"))
            Path("gate").unlink()
            assert [one.wait(HANG_SECONDS) for one in (process, by_link, by_folder)] == [0, 0, 0], output("by-link")

    assert not processes_here()
    assert not ENDPOINTS.exists()
    assert_complete()
    states = [json.loads(line)["state"] for line in output("by-link").splitlines()]
    assert (states[0], states[-1]) == ("running", "finished")
    assert "Finished. 60 labels." in output("by-folder")
    assert {reset["home"] for reset in resets_in("resets")} == {str(home)}
    assert not list(home.glob("*ray*"))


def test_ctrl_c_and_kill_9_leave_no_process_and_lose_no_label():
    Path("gate").touch()
    with started(*tiny_flags(expert=f"{TOYS}:gated_echo", workers=1)) as process:
        wait_for(Path("held").exists, process)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(HANG_SECONDS) == 130
    assert not processes_here()
    assert "Traceback" not in output()
    assert rondel.status("run").state == "interrupted"

    Path("held").unlink()
    with started("resume", "run") as process:
        wait_for(Path("held").exists, process)
        assert len(processes_here()) > 4
        process.kill()
        process.wait()
    wait_for(lambda: not processes_here())
    status = rondel.status("run")
    # The expert's first claims are small, so it may answer a few states before it meets one that holds it.
    assert (status.state, status.labels + status.waiting) == ("interrupted", 40)
    assert status.waiting > 0

    Path("gate").unlink()
    rondel.resume("run", workers=0, quiet=True)
    assert_complete()


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"expert": f"{TOYS}:raises_if_strayed"}, 1, "the expert 'toys.py:raises_if_strayed' failed with ValueError"),
        ({"expert": f"{TOYS}:nan_if_strayed", "workers": 2, "beta": 0.8, "labels_per_round": 200}, 1, "gave [nan]"),
        ({"rollout.cpus": 1000}, 2, "Too few CPUs"),
        ({"env": "CartPol-v1"}, 2, "Unknown environment"),
    ],
    ids=["in an expert actor", "in two rollout actors", "too few CPUs", "while Ray starts"],
)
def test_a_failure_gives_one_message_and_leaves_no_process(changes, code, words):
    with started(*tiny_flags(**{"workers": 1} | changes)) as process:
        assert process.wait(HANG_SECONDS) == code
    assert not processes_here()
    assert words in output().splitlines()[-1]
    assert "Traceback" not in output()
    if code == 2:
        assert not Path("run").exists()
    else:
        assert words in rondel.status("run").error


def test_serve_offers_a_stored_run_until_it_is_stopped(finished):
    shutil.copytree(finished, "run")
    with started("serve", "run") as process:
        wait_for(lambda: "Ctrl-C stops" in output(), process)
        assert_serving("finished")
        process.terminate()
        assert process.wait(HANG_SECONDS) == 130
    assert not ENDPOINTS.exists()
    with pytest.raises(rondel.RondelError, match="name its folder"):
        rondel.status(printed_link())


def test_a_default_run_stays_on_loopback():
    require(shutil.which("strace"), "strace is not installed")
    tracer = ["strace", "-f", "--seccomp-bpf", "-qq", "-s0", "-otrace", "-etrace=connect,bind,sendto,sendmsg,sendmmsg"]
    with started("run", "cartpole", under=tracer) as process:
        assert process.wait(2 * HANG_SECONDS) == 0, output()
    found = re.findall(r'(\w+)\(\d+, .*?(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', output("trace"))
    assert {"connect", "bind"} <= {call for call, _ in found}
    addresses = {(call, ipaddress.ip_address(text.removeprefix("::ffff:"))) for call, text in found}
    assert not [(call, address) for call, address in addresses if not address.is_loopback]
