import base64
import io

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from PIL import Image

from rondel_core import settings
from rondel_core.controls import controls_for
from rondel_core.errors import InputError
from rondel_core.frames import moment, moments
from rondel_core.problem import Problem
from rondel_core.replay import Replay
from rondel_core.spaces import Spaces
from rondel_core.tasks import TASKS
from tests import toys


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (Box(np.float32([-2, 3, -np.inf]), np.float32([2, np.inf, np.inf])), [(-2, 2, 0), (3, 5, 3), (-1, 1, 0)]),
        (MultiDiscrete([3, 2], start=[-1, 4]), [(-1, 1, 0), (4, 5, 4)]),
        (MultiBinary(2), [(0, 1, 0)] * 2),
    ],
)
def test_each_number_of_an_action_gets_an_axis_with_keys_of_its_own(space, expected):
    axes = controls_for(space, (), 10).axes
    assert [(axis.low, axis.high, axis.neutral) for axis in axes] == expected
    assert {axis.whole for axis in axes} == {not isinstance(space, Box)}
    assert len({axis.keys for axis in axes} - {()}) == len(axes)


def test_a_discrete_gets_an_option_per_value_and_keys_while_they_last():
    options = controls_for(Discrete(12, start=-1), (), 10).options
    assert [option.value for option in options] == list(range(-1, 11))
    assert [bool(option.keys) for option in options] == [True] * 10 + [False] * 2
    with pytest.raises(InputError, match="1,000 controls"):
        controls_for(Discrete(1000), (), 10)


@pytest.mark.parametrize("task", TASKS)
def test_each_task_names_its_controls_and_renders_with_no_screen(task):
    config = settings.build({"task": task, "expert": "human"})
    problem = Problem.inspect(config).with_camera()
    controls = controls_for(problem.spaces.action, config.people.controls, problem.fps)
    assert [one.name for one in controls.axes or controls.options] == list(
        TASKS[task].controls or ["action 0", "action 1"]
    )
    assert problem.camera


def test_a_task_keeps_its_controls_and_yardstick_only_with_its_own_environment():
    config = settings.build({"task": "racetrack", "env": "CartPole-v1", "expert": "human"})
    assert (config.people.controls, config.scripted_expert) == ((), None)


def test_a_replay_that_does_not_match_gives_no_picture():
    problem = Problem.inspect(settings.build({"env": "tests.toys:Painted", "expert": "human"})).with_camera()
    fleet, replay, actions = problem.fleet(1), Replay(problem), np.float32([[0], [1]])
    fleet.reset(0, seed=5)
    for action in actions:
        fleet.step(np.arange(1), action[None])
    seen, _ = fleet.observe(np.arange(1))
    assert replay.picture(5, actions, seen)
    assert not replay.picture(6, actions, seen)


def test_with_no_picture_an_image_observation_stands_in_or_else_the_values():
    for space, has_image in ((Box(0, 255, (40, 40, 3), np.uint8), True), (toys.Mixed.observation_space, False)):
        spaces = Spaces(space, Discrete(2))
        shown = moment(spaces, moments(spaces.empty_observations(1), np.array([4]), [b""]), 0)
        assert (shown.step, bool(shown.image), shown.values.keys()) == (4, has_image, spaces.leaves.keys())


@pytest.mark.parametrize("shape", [(20, 30), (20, 30, 3), (3, 20, 30), (4, 20, 30), (2, 20, 30, 3)])
def test_an_image_in_any_layout_stands_in_for_a_missing_picture(shape):
    spaces = Spaces(Box(0, 255, shape, np.uint8), Discrete(2))
    shown = moment(spaces, moments(spaces.empty_observations(1), np.arange(1), [b""]), 0)
    assert Image.open(io.BytesIO(base64.b64decode(shown.image.partition(",")[2]))).size == (30, 20)
