"""The racetrack's circuits, car, sensors, expert and pictures."""

from collections import deque
from collections.abc import Callable

import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from numpy.typing import NDArray

from rondel_core.tasks.racetrack import Racetrack, expert, sensors
from rondel_core.tasks.racetrack.car import Car
from rondel_core.tasks.racetrack.environment import EPISODE_STEPS
from rondel_core.tasks.racetrack.track import HALF_WIDTH, Track, random_track

Batch = NDArray[np.float32]
FULL_THROTTLE = np.array([0.0, 1.0], np.float32)


def race(driver: Callable[[Batch], Batch], tracks: int) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Drive one episode on each of the first seeds. Gives the returns and which cars crashed."""
    envs = [Racetrack() for _ in range(tracks)]
    observations = np.stack([env.reset(seed=seed)[0] for seed, env in enumerate(envs)])
    returns, crashed = np.zeros(tracks), np.zeros(tracks, bool)
    for step in range(1, EPISODE_STEPS + 1):
        actions = driver(observations)
        for slot in np.flatnonzero(~crashed):
            observations[slot], reward, crashed[slot], truncated, _ = envs[slot].step(actions[slot])
            returns[slot] += reward
            assert truncated == (step == EPISODE_STEPS)
        assert np.abs(observations).max() <= 1
    assert not observations[crashed, sensors.RAYS].any()
    return returns, crashed


def bends(track: Track) -> NDArray[np.float64]:
    return np.angle(np.roll(track.tangent, -1) / track.tangent)


@pytest.fixture(scope="module")
def tracks() -> list[Track]:
    return [random_track(np.random.default_rng(seed)) for seed in range(60)]


@pytest.mark.filterwarnings("error")
def test_passes_gymnasiums_checker() -> None:
    # Without a spec the checker skips its tests of seeding and of render modes.
    check_env(EnvSpec("Racetrack-v0", Racetrack).make(render_mode="rgb_array").unwrapped)


def test_tracks_close_smoothly_and_go_both_ways(tracks: list[Track]) -> None:
    for track in tracks:
        assert np.abs(np.roll(track.centre, -1) - track.centre) == pytest.approx(track.spacing, rel=0.01)
        assert np.abs(bends(track)).max() < track.spacing / HALF_WIDTH
    assert {round(bends(track).sum() / (2 * np.pi)) for track in tracks} == {-1, 1}
    assert len({track.length for track in tracks}) == len(tracks)


def test_no_track_overlaps_itself(tracks: list[Track]) -> None:
    for track in tracks:
        edges = np.concatenate([track.offset(-HALF_WIDTH), track.offset(HALF_WIDTH)])[::3]
        assert np.abs(edges[:, None] - track.centre).min() > HALF_WIDTH - 0.05


def test_rays_end_where_the_track_does(tracks: list[Track]) -> None:
    rng = np.random.default_rng(0)
    for track in tracks[:25]:
        sample = int(rng.integers(len(track.centre)))
        car = Car(track.offset(rng.uniform(-5, 5)).item(sample), np.exp(2j * np.pi * rng.random()))
        readings = sensors.Sensors(track).observe(car, sample)[sensors.RAYS]
        ends = readings * sensors.RAY_RANGE * sensors.RAY_DIRECTIONS * car.heading
        along_rays = car.position + ends[:, None] * np.linspace(0, 1, 20)
        from_centre = np.abs(along_rays[:, :, None] - track.centre).min(axis=2)
        assert from_centre.max() < HALF_WIDTH + 0.3
        assert from_centre[readings < 1, -1] == pytest.approx(HALF_WIDTH, abs=0.3)


def test_positive_steering_closes_on_the_right_edge() -> None:
    env = Racetrack()
    env.reset(seed=0)
    for _ in range(20):
        observation, *_ = env.step(np.array([0.5, 1.0], np.float32))
    left, *_, right = observation[sensors.RAYS]
    assert right < left
    assert observation[sensors.YAW_RATE] > 0 > observation[sensors.SLIP]


def test_the_brake_does_not_reverse() -> None:
    env = Racetrack()
    env.reset(seed=0)
    assert sum(env.step(-FULL_THROTTLE)[1] for _ in range(10)) == 0


def test_reward_is_distance_along_the_track_across_the_start_line() -> None:
    env = Racetrack()
    observation, _ = env.reset(seed=5)
    total = 0.0
    for _ in range(EPISODE_STEPS):
        observation, reward, *_ = env.step(expert(observation[None])[0])
        total += reward
    closest = np.abs(env.track.centre - env.car.position).argmin()
    assert total == pytest.approx(env.track.length + closest * env.track.spacing, abs=1)

    env.reset(seed=5)
    env.car.heading *= -1
    total = sum(env.step(FULL_THROTTLE)[1] for _ in range(20))
    assert total == pytest.approx(-abs(env.car.position - env.track.centre[0]))


def test_the_expert_is_quick_and_stays_on_the_track() -> None:
    returns, crashed = race(expert, 12)
    assert not crashed.any()
    assert returns.min() > 520


def test_the_experts_steering_crashes_without_braking() -> None:
    _, crashed = race(lambda observations: expert(observations) * [1, 0] + FULL_THROTTLE, 8)
    assert crashed.sum() >= 7


def test_a_slow_and_shaky_driver_can_still_lap() -> None:
    rng = np.random.default_rng(0)
    quarter_second = deque(np.zeros((5, 10, 2), np.float32))

    def person(observations: Batch) -> Batch:
        quarter_second.append(expert(observations))
        return quarter_second.popleft() + rng.normal(0, 0.15, (10, 2)).astype(np.float32)

    returns, crashed = race(person, 10)
    assert crashed.sum() <= 2
    assert returns.mean() > 400


def test_the_expert_answers_in_any_state() -> None:
    space = Racetrack().observation_space
    space.seed(0)
    extremes = [np.zeros(sensors.OBSERVATION_SIZE), np.ones(sensors.OBSERVATION_SIZE)]
    observations = np.array([*extremes, *(space.sample() for _ in range(100))], np.float32)
    actions = expert(observations)
    assert np.abs(actions).max() <= 1
    np.testing.assert_allclose(actions[7:8], expert(observations[7:8]), atol=1e-6)


def test_a_seed_replays_exactly_whether_rendered_or_not() -> None:
    actions = np.random.default_rng(0).uniform([-0.3, 0], [0.3, 1], (30, 2))

    def play(env: Racetrack) -> Batch:
        seen = [env.reset(seed=3)[0], *(env.step(action)[0] for action in actions)]
        env.render()
        return np.stack([*seen, env.reset()[0]])

    np.testing.assert_array_equal(play(Racetrack()), play(Racetrack(render_mode="rgb_array")))


def test_a_frame_shows_the_present_state_only() -> None:
    used, fresh = Racetrack(render_mode="rgb_array"), Racetrack(render_mode="rgb_array")
    used.reset(seed=1)
    used.step(FULL_THROTTLE)
    used.render()
    used.reset(seed=2)
    fresh.reset(seed=2)
    at_start = used.render()
    for _ in range(10):
        used.step(FULL_THROTTLE)
        fresh.step(FULL_THROTTLE)
    frame = used.render()
    assert (frame.shape, frame.dtype) == ((480, 640, 3), np.uint8)
    np.testing.assert_array_equal(frame, fresh.render())
    assert (frame != at_start).any()


def test_actions_beyond_the_bounds_are_clipped() -> None:
    def after(action: list[float]) -> Batch:
        env = Racetrack()
        env.reset(seed=0)
        return env.step(np.array(action))[0]

    np.testing.assert_array_equal(after([-7, np.inf]), after([-1, 1]))


def test_misuse_is_refused() -> None:
    with pytest.raises(ValueError, match="'human'"):
        Racetrack(render_mode="human")
    env = Racetrack()
    with pytest.raises(ResetNeeded):
        env.step(FULL_THROTTLE)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="nan"):
        env.step(np.array([np.nan, 0]))
