import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rondel_core import settings
from rondel_core.beta import beta_at
from rondel_core.errors import InputError

CLEAN = 'task = "cartpole"\nrounds = 3\n\n[train]\nsteps = 7\n'


def build(*pairs):
    return settings.build({"task": "cartpole"} | settings.read_pairs(pairs))


def from_file(tmp_path, data, name="run.toml"):
    (tmp_path / name).write_bytes(data)
    return settings.build(settings.read_source(tmp_path / name))


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (CLEAN.encode(), "run.toml"),
        (CLEAN.encode("utf-8-sig"), "run.toml"),
        (CLEAN.replace("\n", "\r\n").encode(), "RUN.TOML"),
        (b'task = "CartPole"\nrounds = "3"\ntrain.steps = 7', "run.toml"),
        (b'Task = "cartpole"\nROUNDS = 3\n[Train]\nSteps = 7', "run.toml"),
    ],
)
def test_a_file_as_people_save_it_equals_the_flags(tmp_path, data, name):
    assert from_file(tmp_path, data, name) == build("rounds=3", "train.steps=7")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"rounds: 3", "not valid TOML.*line 1"),
        (b"#" * (settings.MAX_FILE_BYTES + 1), "the limit"),
        (b"a" + b".a" * 40 + b" = 1", "nested more than"),
        (b'task = "cartpole"\nrounds = 3\nRounds = 4', "rounds is given twice"),
        (b"", "give both --env and --expert"),
    ],
    ids=["utf-16", "yaml", "huge", "deep", "twice", "empty"],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        from_file(tmp_path, data)


def test_files_named_in_a_config_are_found_beside_it(tmp_path):
    config = from_file(tmp_path, b'env = "world.py:make"\nexpert = "models/teacher.onnx"')
    assert (config.env, config.expert) == (f"{tmp_path}/world.py:make", f"{tmp_path}/models/teacher.onnx")


def test_an_environments_arguments_keep_their_case_and_tables():
    config = build("env_kwargs.Gravity=-9.5", "env_kwargs.wind={Power=2}", "env_kwargs.on=True", "env_kwargs.map=4x4")
    assert config.env_kwargs == {"Gravity": -9.5, "wind": {"Power": 2}, "on": True, "map": "4x4"}


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("round=3", "no setting 'round'. Did you mean 'rounds'"),
        ("train.stepz=3", "Did you mean 'train.steps'"),
        ("trian.steps=3", "Did you mean 'train.steps'"),
        ("learning_rate=1", "Did you mean 'train.learning_rate'"),
        ("rounds=0", "rounds must be greater than or equal to 1, but is 0"),
        ("rounds=true", "rounds must be a number"),
        ("noise=nan", "noise must be"),
        ("beta=1.5", "beta must be a number from 0 to 1"),
        ("beta=linear:0", "beta must be"),
        ("beta=linear:-4", "beta must be"),
        ("beta=exponential:2", "beta must be"),
        ("beta=cosine", "beta must be"),
        ("policy=lstm", "policy.kind must be mlp, mixture, energy, diffusion"),
        ("train=3", "train is a section"),
        ("task=racetrak", "Did you mean 'racetrack'"),
        ("people.controls=[{keys=['KeyA']}]", "people.controls.0.name"),
        ("rounds", "takes key=value"),
    ],
)
def test_a_bad_setting_is_named_with_its_fix(pair, message):
    with pytest.raises(InputError, match=re.escape(message)):
        build(pair)


@given(st.lists(st.tuples(st.sampled_from([*settings.known_keys(), "train", "a.b.c"]), st.text(max_size=12))))
def test_any_pairs_give_a_config_or_an_input_error(pairs):
    try:
        config = build(*(f"{key}={value}" for key, value in pairs))
    except InputError:
        return
    assert settings.revise(config, {}).model_dump() == config.model_dump()


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("first", [1, 0, 0, 0]),
        ("0.3", [1, 0.3, 0.3, 0.3]),
        ("Linear:2", [1, 0.5, 0, 0]),
        ("linear", [1, 0.9, 0.8, 0.7]),
        ("exponential", [1, 0.5, 0.25, 0.125]),
        ("exponential:0.1", [1, 0.1, 0.01, 0.001]),
    ],
)
def test_beta_by_round(setting, expected):
    assert [beta_at(build(f"beta={setting}").beta, index) for index in range(4)] == pytest.approx(expected)


def test_a_run_stops_at_the_experts_level_unless_told_how_long_to_go():
    assert (build().max_rounds, build().stop_score) == (60, 0.99)
    assert (build("rounds=3").max_rounds, build("rounds=3").stop_score) == (3, None)
    assert build("rounds=3", "target_score=0.5").stop_score == 0.5


def test_resuming_may_extend_a_run_but_not_change_its_meaning():
    stored = build("env_kwargs.gravity=9")
    assert settings.revise(stored, {"rounds": 9, "train.steps": 5}).rounds == 9
    with pytest.raises(InputError, match=r"env_kwargs\.gravity was 9 and would be 3; seed was 0 and would be 1"):
        settings.revise(stored, {"env_kwargs.gravity": 3, "seed": 1})


def test_the_database_url_is_never_stored_or_shown():
    config = build("db=postgresql://me:hunter2@localhost/runs")
    assert "hunter2" in config.db
    assert "hunter2" not in config.model_dump_json() + repr(config)


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    assert [key for key in settings.known_keys() if f"`{key}`" not in manual] == []


def test_the_policys_settings_as_people_type_them():
    pairs = ["policy=Energy", "policy.hidden=64,32", "policy.sampler=Derivative_Free", "policy.keys=a, b/0"]
    pairs += ["policy.encoder=nets:Eye", "Policy.Encoder-Kwargs.Deep.Size=3"]
    policy = settings.build({"task": "racetrack"} | settings.read_pairs(pairs)).policy
    assert (policy.kind, policy.hidden, policy.sampler, policy.keys) == (
        "energy",
        (64, 32),
        "derivative-free",
        ("a", "b/0"),
    )
    assert policy.encoder_kwargs == {"Deep.Size": 3}
