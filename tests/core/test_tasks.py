"""Every built-in task names an environment and an expert that solves it."""

import pkgutil
import subprocess
import sys
import warnings
from contextlib import closing
from typing import Any

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rondel_core import settings
from rondel_core.errors import RondelError
from rondel_core.fleet import play
from rondel_core.problem import Problem
from rondel_core.tasks import TASKS, fork, push, trap
from rondel_core.tasks.particle import Particle
from rondel_core.tasks.racetrack.pixels import RacetrackPixels
from rondel_core.tasks.two_plants import CLOSED_LOOP, PLANTS

OWN = [name for name, task in TASKS.items() if task.env.startswith("rondel_core")]


def problem_of(task: str, **arguments: Any) -> Problem:
    return Problem.inspect(settings.build(settings.flatten({"task": task, "env_kwargs": arguments})))


def experts_returns(task: str, episodes: int, **arguments: Any) -> list[float]:
    problem = problem_of(task, **arguments)
    with closing(problem.fleet(4)) as fleet:
        return play(fleet, problem.load_expert().driver(fleet), range(episodes))


def modules_after(code: str) -> set[str]:
    script = f"import sys; {code}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_listing_the_tasks_imports_nothing_heavy() -> None:
    assert not {"numpy", "gymnasium"} & modules_after("from rondel_core.tasks import TASKS")


def test_racetrack_runs_without_pillow_or_torch() -> None:
    code = "from rondel_core.tasks.racetrack import Racetrack; Racetrack().reset()"
    assert not {"PIL", "torch"} & modules_after(code)


@pytest.mark.parametrize("task", OWN)
def test_gymnasiums_checker_passes(task: str) -> None:
    env = pkgutil.resolve_name(TASKS[task].env)(render_mode="rgb_array")
    with warnings.catch_warnings(action="error"):
        # Without a registered id it cannot try other render modes, and it prefers actions from -1 to 1.
        warnings.filterwarnings("ignore", ".*(not having a spec|symmetric and normalized)")
        check_env(env)


@pytest.mark.parametrize(
    ("task", "arguments", "episodes", "least"),
    [
        ("racetrack", {}, 1, 500),
        ("cartpole", {}, 10, 500),
        ("fork", {}, 100, 1),
        ("push", {}, 100, 1),
        ("particle", {"dimensions": 1}, 30, 1),
        ("particle", {"dimensions": 32}, 30, 1),
        ("trap", {}, 1, 0),
        ("two-plants", {"plant": 1}, 5, 0),
        ("two-plants", {"plant": 2}, 5, 0),
    ],
)
def test_the_expert_solves_every_episode(task: str, arguments: dict[str, int], episodes: int, least: float) -> None:
    assert min(experts_returns(task, episodes, **arguments)) >= least


def test_lander_expert_lands() -> None:
    pytest.importorskip("Box2D")
    assert np.median(experts_returns("lander", 5)) > 200


def test_the_camera_changes_nothing_for_the_expert() -> None:
    assert experts_returns("racetrack-pixels", 1) == experts_returns("racetrack", 1)


def test_the_camera_shows_the_road_on_the_side_that_the_sensors_do() -> None:
    env = RacetrackPixels()
    env.reset(seed=0)
    for _ in range(25):
        picture, *_, info = env.step(np.float32([0.6, 1]))
    left, right = info["sensors"][[0, 14]]
    road = picture[48, :, 1] < 100
    assert left > 1.5 * right
    assert road[:32].sum() > road[32:].sum() > 0


@pytest.mark.parametrize("module", [fork, push])
def test_the_expert_has_two_good_answers_at_the_start(module: Any) -> None:
    observation, _ = (fork.Fork if module is fork else push.Push)().reset(seed=1)
    answers = np.unique([module.Expert(seed)(observation) for seed in range(20)], axis=0)
    assert len(answers) == 2
    assert np.linalg.norm(answers[0] - answers[1]) > 0.5


def test_the_mean_of_forks_answers_hits_the_obstacle() -> None:
    env = fork.Fork()
    observation, _ = env.reset(seed=0)
    mean = np.unique([fork.Expert(seed)(observation) for seed in range(20)], axis=0).mean(0)
    assert [env.step(mean)[1:3] for _ in range(4)][-1] == (0, True)


def test_the_particle_follows_the_papers_euler_steps() -> None:
    env = Particle(3)
    position, velocity = env.reset(seed=0)[0].reshape(4, 3)[:2].astype(float)
    for set_point in np.random.default_rng(0).random((5, 3)):
        for _ in range(10):
            position, velocity = (
                position + 0.005 * velocity,
                velocity + 0.005 * (10 * (set_point - position) - 5 * velocity),
            )
        np.testing.assert_allclose(env.step(set_point)[0][:6], np.r_[position, velocity], atol=1e-6)


def test_the_particle_must_visit_the_first_goal() -> None:
    env = Particle(4)
    second = env.reset(seed=0)[0][-4:]
    assert sum(env.step(second)[1] for _ in range(50)) == 0


def test_one_mistake_at_the_start_costs_every_step_until_the_climb() -> None:
    env = trap.Trap()
    env.reset(seed=0)
    actions = [trap.CLIMB, trap.GO_ON, trap.GO_ON, trap.CLIMB, trap.GO_ON, trap.CLIMB]
    assert [env.step(action)[1] for action in actions] == [0, -1, -1, -1, 0, 0]


def test_both_plants_are_stable_and_any_gain_that_fits_their_experts_upsets_one() -> None:
    def radius(matrix: Any) -> float:
        return max(abs(np.linalg.eigvals(matrix)))

    gains = [CLOSED_LOOP - plant for plant in PLANTS.values()]
    assert max(map(radius, PLANTS.values())) < 1
    np.testing.assert_array_equal(gains[0][:, 1], gains[1][:, 1])
    for unseen in np.random.default_rng(0).uniform(-2, 2, (200, 2)):
        assert max(radius(plant + np.c_[unseen, gains[0][:, 1]]) for plant in PLANTS.values()) > 1


def test_a_bad_argument_is_named() -> None:
    with pytest.raises(RondelError, match="dimensions must be a whole number from 1 to 256, not 0"):
        problem_of("particle", dimensions=0)
