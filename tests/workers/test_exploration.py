"""What a run that is left to find its own way does to make each label teach more."""

import numpy as np
import pytest

import rondel
from rondel_core import settings
from rondel_core.sections import ExplorationConfig
from tests import toys
from tests.app.harness import TINY, rows_of, tiny_run

UNSCHEDULED = {key: value for key, value in TINY.items() if key != "labels_per_round"} | {"target_score": 5}


def test_the_labels_stay_clean_while_the_executed_actions_stray_and_only_some_steps_are_asked_about():
    result = rondel.run(quiet=True, **UNSCHEDULED | {"beta": "first", "rounds": 2})
    rows = rows_of()
    first, later = rows["round"] == 0, rows["round"] == 1
    assert [one.labels for one in result.rounds] == [1000, 1000]
    np.testing.assert_array_equal(rows["actions"][:, 0], rows["step"])
    # The expert's actions, 0 to 6, have a deviation of 2. Those of 0 are clipped.
    strayed = (rows["executed"] - rows["actions"])[first & (rows["step"] > 2)]
    assert strayed.std() == pytest.approx(1, abs=0.15)
    assert set(np.diff(rows["step"][later & (rows["episode"] == rows["episode"][later][500])])) == {3}
    assert set(rows["step"][later]) == set(range(7))


def test_a_round_that_mixes_in_the_expert_neither_strays_nor_skips():
    tiny_run(beta=0.5, labels_per_round=140, exploration={"steps_per_label": 3, "noise": 1})
    rows = rows_of()
    by_expert = rows["driver"] == "expert"
    np.testing.assert_array_equal(rows["executed"][by_expert], rows["actions"][by_expert])
    assert np.bincount(rows["step"]).tolist() == [60] * 7


@pytest.mark.parametrize(
    "given",
    [
        {"rounds": 5},
        {"labels_per_round": 1000},
        {"beta": 1},
        {"noise": 0.1},
        {"policy.horizon": 4},
        {"selection.rule": "novelty"},
        {"expert": "human"},
    ],
)
def test_a_schedule_that_is_given_is_kept_to(given):
    assert settings.build({"task": "racetrack"} | given).exploring().exploration == ExplorationConfig()


def test_what_the_user_sets_wins_and_a_resume_changes_nothing():
    config = settings.build({"task": "racetrack", "exploration.noise": 0}).exploring()
    assert config.exploration == ExplorationConfig(steps_per_label=3, noise=0, demonstration_noise=0.5)
    plain = settings.build({"task": "racetrack"})
    assert [settings.revise(one, {}).exploring() for one in (config, plain)] == [config, plain]


def test_exploring_with_chunks_is_refused():
    with pytest.raises(rondel.RondelError, match=r"exploration cannot go with.*chunks"):
        tiny_run(env=toys.Echo, policy={"horizon": 2}, exploration={"noise": 0.1})


def test_a_round_that_labels_every_step_uses_fewer_environments_so_that_each_gets_as_far():
    options = {key: value for key, value in UNSCHEDULED.items() if key != "rollout.envs"}
    rondel.run(quiet=True, **options | {"beta": "first", "rounds": 2})
    rows = rows_of()
    # The six environments number their episodes in turn.
    slots = (rows["episode"] - rows["episode"].min()) % 6
    assert np.bincount(slots[rows["round"] == 0]).tolist() == [500, 500]
    assert len(set(slots[rows["round"] == 1])) == 6
