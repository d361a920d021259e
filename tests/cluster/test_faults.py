"""The short version of `python -m benchmarks faults`."""

import pytest

from tests.cluster import faults
from tests.cluster.audit import faults_in

pytestmark = pytest.mark.timeout(900)


def test_the_plan_repeats_and_has_every_kind_of_fault_in_every_phase():
    runs = list(faults.plan(seed=0, runs=8, faults=25))
    assert runs == list(faults.plan(0, 8, 25)) != list(faults.plan(1, 8, 25))
    assert {pair for run in runs for pair in run} == {(phase, kind) for phase in faults.PHASES for kind in faults.KINDS}


def test_a_run_survives_faults_in_every_phase_with_each_acknowledged_label_stored_once():
    struck = [
        ("baseline", "crash_environment"),
        ("collect", "kill_expert"),
        ("collect", "kill_replica"),
        ("train", "kill_node"),
        ("collect", "restart_postgres"),
        ("evaluate", "hang_environment"),
        ("collect", "pause_coordinator"),
        ("final", "partition"),
    ]
    with faults.cluster(seed=0) as cluster:
        found = cluster.carry_out("run", struck)
        assert not faults_in(found["audit"])
        assert found["audit"]["acknowledged"] >= 7 * faults.QUOTA
        assert found["audit"]["owners"] >= 2
        assert "has been taken over" in cluster.network.log("coordinator")
