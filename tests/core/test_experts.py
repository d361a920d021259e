import functools
import os
import subprocess
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cloudpickle
import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Tuple

from rondel_core.errors import InputError, UserCodeError
from rondel_core.experts import batched, planner
from rondel_core.experts.loading import load_expert
from rondel_core.fleet import Seat
from rondel_core.spaces import Spaces

SHARED = Path(os.environ.get("RONDEL_EXPERTS", Path(__file__).parents[3] / "shared/data/experts"))
PLANE = Spaces(Box(-100, 100, (2,)), Box(-50, 50, (2,)))
CHOICE = Spaces(PLANE.observation, Discrete(3))
POINTS = np.array([[0, 1], [2, 3], [4, 5]], np.float32)


def labels(source: Any, spaces: Spaces = PLANE) -> Any:
    return load_expert(source, spaces, None).act({"observations": POINTS}, np.array([7, 8, 9]))


@pytest.mark.parametrize("mark", [lambda function: function, batched])
@pytest.mark.parametrize(
    "answer",
    [
        lambda value: value,
        lambda value: value.tolist(),
        lambda value: value.astype(np.float64)[None],
        lambda value: torch.tensor(value, requires_grad=True),
        lambda value: list(torch.tensor(value, requires_grad=True)),
    ],
)
def test_an_echo_labels_each_row_with_itself(mark: Callable[..., Any], answer: Callable[..., Any]) -> None:
    np.testing.assert_array_equal(labels(mark(answer)), POINTS, strict=True)


@pytest.mark.parametrize("buffer", [np.zeros(2), [0.0, 0.0], torch.zeros(2)])
def test_a_reused_output_gives_each_row_its_own_value(buffer: Any) -> None:
    def expert(observation: Any) -> Any:
        buffer[0], buffer[1] = observation.tolist()
        return buffer

    np.testing.assert_array_equal(labels(expert), POINTS)


@pytest.mark.parametrize("mark", [lambda function: function, batched])
def test_an_expert_cannot_change_the_stored_observations(mark: Callable[..., Any]) -> None:
    points = POINTS.copy()
    expert = load_expert(mark(lambda value: np.negative(value, out=value)), PLANE, None)
    np.testing.assert_array_equal(expert.act({"observations": points}, np.arange(3)), -POINTS)
    np.testing.assert_array_equal(points, POINTS)


def test_observations_are_nested_as_the_environment_nests_them() -> None:
    space = Dict(image=Box(0, 255, (2, 2, 3), np.uint8), rest=Tuple([Discrete(4), Box(0, 1, (2,))]))
    spaces = Spaces(space, Discrete(4))
    columns = spaces.empty_observations(2) | {"observations/rest/0": np.array([3, 1])}

    def expert(observation: Any) -> Any:
        assert observation in space
        assert type(observation["rest"][0]) is int
        return observation["rest"][0]

    for source in (expert, batched(lambda observations: observations["rest"][0])):
        assert load_expert(source, spaces, None).act(columns, np.arange(2)).tolist() == [3, 1]


def test_rows_may_differ_in_form() -> None:
    assert labels(lambda value: [1] if value[0] else 2, CHOICE).tolist() == [2, 1, 1]


def test_an_empty_batch_does_not_reach_the_expert() -> None:
    expert = load_expert(batched(lambda values: values[0]), PLANE, None)
    assert expert.act(PLANE.empty_observations(0), np.arange(0)).shape == (0, 2)


@pytest.mark.parametrize(
    ("spaces", "fault", "message"),
    [
        (PLANE, lambda: 1 / 0, r"ZeroDivisionError.*test_experts.py, line \d+"),
        (PLANE, sys.exit, "SystemExit"),
        (PLANE, lambda: [0, np.nan], "nan"),
        (PLANE, lambda: [1, 2, 3], r"shape \(3,\) .* needs shape \(2,\)"),
        (PLANE, lambda: None, "None.*not made of numbers"),
        (CHOICE, lambda: 3, "gave 3, which is not in the action space"),
        (CHOICE, lambda: 0.5, "gave 0.5, which is not in the action space"),
    ],
)
def test_a_fault_names_the_expert_the_step_and_the_observation(
    spaces: Spaces, fault: Callable[[], Any], message: str
) -> None:
    def pilot(observation: Any) -> Any:
        return fault() if observation[0] == 2 else np.zeros(spaces.action.shape or ())

    with pytest.raises(UserCodeError, match=rf"At step 8, the expert 'pilot' .*{message}.* was \[2. 3.\]"):
        labels(pilot, spaces)


@pytest.mark.parametrize(
    ("expert", "message"),
    [
        (lambda values: np.where(values == 5, np.nan, values), "At step 9"),
        (lambda values: values.T, r"shape \(2, 3\)"),
        (lambda values: values[9], "batch of 3 that starts at step 7.*IndexError"),
    ],
)
def test_faults_of_a_batched_expert(expert: Callable[..., Any], message: str) -> None:
    with pytest.raises(UserCodeError, match=message):
        labels(batched(expert))


def test_the_mark_works_on_any_callable_and_survives_pickling() -> None:
    class Plain:
        def __call__(self, values: Any, sign: int = 1) -> Any:
            return sign * values[:, ::-1]

    class Marked:
        __call__ = batched(Plain.__call__)

    plain = Plain()
    for source in (
        batched(plain),
        batched(plain.__call__),
        batched(functools.partial(plain, sign=1)),
        functools.partial(batched(plain), sign=1),
        Marked(),
        Marked().__call__,
    ):
        np.testing.assert_array_equal(labels(cloudpickle.loads(cloudpickle.dumps(source))), POINTS[:, ::-1])


def test_a_function_in_a_file(tmp_path: Path) -> None:
    (tmp_path / "mirror.py").write_text("def act(observation):\n    return -observation")
    source = f"{tmp_path}/mirror.py:act"
    assert load_expert(source, PLANE, None).name == "mirror.py:act"
    np.testing.assert_array_equal(labels(source), -POINTS)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("human", "file.py:name, module:name, a Stable-Baselines3 .zip or an .onnx"),
        ("model.pt", "none of the known forms"),
        ("", "none of the known forms"),
        ("pilot.py", "as in pilot.py:expert"),
        ("absent.zip", "absent.zip does not exist"),
        ("absent.onnx", "absent.onnx does not exist"),
        ("math:pi", "type float, which cannot be called"),
        ("fractions:Fraction", "is a class"),
        (batched(dict), "is a class"),
    ],
)
def test_other_sources_are_refused(source: Any, message: str) -> None:
    with pytest.raises(InputError, match=message):
        load_expert(source, PLANE, None)


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("a.Zip", "stable_baselines3", "sb3"), ("a.ONNX", "onnxruntime", "onnx")]
)
def test_a_missing_extra_is_named(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, name: str, module: str, extra: str
) -> None:
    (tmp_path / name).touch()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"'{extra}' extra"):
        load_expert(str(tmp_path / name), PLANE, None)


def test_imports_stay_light() -> None:
    code = (
        "import sys, rondel_core.experts, rondel_core.references\n"
        "assert not {'numpy', 'gymnasium'} & set(sys.modules)\n"
        "import rondel_core.experts.loading\n"
        "assert not {'torch', 'onnxruntime', 'yaml'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(not SHARED.is_dir(), reason="set RONDEL_EXPERTS to the folder of real experts")
@pytest.mark.filterwarnings("ignore:.*is out of date")
@pytest.mark.parametrize(
    ("file", "env_id", "at_least"),
    [
        ("ppo-CartPole.zip", "CartPole-v1", 500),
        ("ppo-LunarLander.zip", "LunarLander-v3", 180),
        ("ppo-Acrobot/Acrobot-v1.zip", "Acrobot-v1", -100),
        ("dqn-MountainCar.zip", "MountainCar-v0", -125),
        ("sac-Pendulum.zip", "Pendulum-v1", -380),
        ("sac-HalfCheetah.zip", "HalfCheetah-v4", 8500),
        ("sac-Walker2d.zip", "Walker2d-v4", 3000),
        ("Hopper.onnx", "Hopper-v4", 3500),
        ("Ant.onnx", "Ant-v4", 4000),
    ],
)
def test_real_experts_get_their_return(file: str, env_id: str, at_least: float) -> None:
    if not find_spec("onnxruntime" if file.endswith(".onnx") else "stable_baselines3"):
        pytest.skip("needs the extra that loads this file")
    try:
        env = gymnasium.make(env_id)
    except gymnasium.error.DependencyNotInstalled as error:
        pytest.skip(str(error))
    expert = load_expert(str(SHARED / file), Spaces(env.observation_space, env.action_space), 1000)

    def episode(seed: int) -> float:
        observation, _ = env.reset(seed=seed)
        total, step, done = 0.0, 0, False
        while not done:
            (action,) = expert.act({"observations": observation[None]}, np.array([step]))
            observation, reward, terminated, truncated, _ = env.step(action)
            total, step, done = total + float(reward), step + 1, terminated or truncated
        return total

    # The MuJoCo tasks are chaotic, so on another CPU a single episode may be one of the rare falls.
    assert any(episode(seed) >= at_least for seed in (10000, 10001))


class Resetting:
    def reset(self, seed: int) -> None:
        self.seed = seed

    def choose(self, observation: Any) -> Any:
        return [observation[0], self.seed]


class Module(torch.nn.Module):
    def forward(self, observation: Any, info: Any) -> Any:
        return [observation[0], info]


class Planning:
    def __init__(self, second: int) -> None:
        self.second = second

    def __call__(self, observation: Any) -> Any:
        return [[observation[0], self.second], [0, 0]]


@pytest.mark.parametrize(
    ("source", "second"),
    [
        (lambda env, gain=2: [env.first, gain], 2),
        (lambda env, obs=None: [obs[0], env.first + 1], 1),
        (lambda observation, env=5: [observation[0], env], 5),
        (lambda observation, *, info=None, seed: [observation[0], info + seed], 7),
        (lambda *, env, **others: [env.first, len(others)], 0),
        (Resetting, 3),
        (Module, 4),
        (Module(), 4),
        (planner(functools.partial(Planning, second=6)), 6),
    ],
)
def test_an_expert_gets_what_its_parameters_name(source: Any, second: int) -> None:
    seat = Seat(SimpleNamespace(first=0), seed=3, info=4)
    action = load_expert(source, PLANE, None).act({"observations": POINTS[:1]}, np.arange(1), [seat])
    assert action.tolist() == [[0, second]]


@pytest.mark.parametrize(
    ("plan", "message"), [(1, "not a sequence"), ([], "not a sequence"), ([[1, 2, 3]], "a plan with shape")]
)
def test_a_bad_plan_is_named(plan: Any, message: str) -> None:
    with pytest.raises(UserCodeError, match=f"At step 7.*{message}"):
        labels(planner(lambda _: plan))
