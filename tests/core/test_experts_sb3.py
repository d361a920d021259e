import os
import pickle
import subprocess
import sys
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector.utils import batch_space

from rondel_core.errors import InputError, UserCodeError
from rondel_core.experts.loading import load_expert
from rondel_core.spaces import Spaces

sb3 = pytest.importorskip("stable_baselines3")
yaml = pytest.importorskip("yaml")

VECTOR = Box(-5, 5, (3,))
TORQUE = Box(np.float32([-2, 0]), np.float32([2, 5]))
IMAGE = Box(0, 255, (36, 40, 3), np.uint8)
MIXED = Dict([("vector", VECTOR), ("mode", Discrete(4)), ("image", IMAGE)])
TIME_FEATURE = "sb3_contrib.common.wrappers.TimeFeatureWrapper"
STEPS = np.arange(32)


class Noise(gymnasium.Env[Any, Any]):
    def __init__(self, observation: Any, action: Any) -> None:
        self.observation_space, self.action_space = observation, action

    def reset(self, **options: Any) -> Any:
        return self.observation_space.sample(), {}

    def step(self, action: Any) -> Any:
        return self.observation_space.sample(), 0.0, False, False, {}


def make(algorithm: str, env: Any, **options: Any) -> Any:
    space = env.observation_space
    policy = "MultiInput" if isinstance(space, Dict) else "Cnn" if space == IMAGE else "Mlp"
    options = ({} if algorithm in ("PPO", "A2C") else {"buffer_size": 1}) | options
    options["policy_kwargs"] = {"net_arch": [16]} | options.get("policy_kwargs", {})
    if algorithm in ("PPO", "A2C"):
        options["policy_kwargs"]["ortho_init"] = False
    model = getattr(sb3, algorithm)(f"{policy}Policy", env, seed=0, device="cpu", **options)
    # Fresh weights give nearly the same action everywhere, which would hide a wrong input.
    for weight in model.policy.parameters():
        if weight.ndim > 1:
            weight.data *= 2
    return model


def save(model: Any, path: Path) -> Path:
    model.save(path)
    return path


def sample(space: Any) -> Any:
    batch = batch_space(space, len(STEPS))
    batch.seed(0)
    return batch.sample()


def labels(path: Path, observation: Any = VECTOR, action: Any = TORQUE, limit: int | None = None) -> Any:
    spaces = Spaces(observation, action)
    return load_expert(str(path), spaces, limit).act(spaces.split(sample(observation)), STEPS)


def assert_predicts(model: Any, observations: Any, actions: Any) -> None:
    expected = model.predict(observations, deterministic=True)[0]
    assert len(np.unique(expected, axis=0)) > 1
    # NumPy adds up a matrix product in another order than torch.
    np.testing.assert_allclose(actions, expected, rtol=0, atol=2e-6)


def normalized(observation: Any = VECTOR, **options: Any) -> Any:
    wrappers = sb3.common.vec_env
    env = wrappers.VecNormalize(wrappers.DummyVecEnv([lambda: Noise(observation, TORQUE)]), **options)
    for _ in range(5):
        env.reset()
    return env


def write_config(folder: Path, **settings: Any) -> None:
    folder.mkdir(exist_ok=True)
    (folder / "config.yml").write_text(yaml.dump(OrderedDict(settings)))


@pytest.fixture
def checkpoint(tmp_path: Path) -> Path:
    return save(make("PPO", Noise(VECTOR, TORQUE)), tmp_path / "Env-v0.zip")


@pytest.mark.parametrize(
    ("algorithm", "observation", "action", "options"),
    [
        ("PPO", VECTOR, TORQUE, {"policy_kwargs": {"share_features_extractor": False}}),
        ("PPO", VECTOR, TORQUE, {"use_sde": True}),
        ("PPO", VECTOR, TORQUE, {"use_sde": True, "policy_kwargs": {"squash_output": True}}),
        ("PPO", VECTOR, MultiDiscrete([3, 4]), {"policy_kwargs": {"activation_fn": torch.nn.ELU}}),
        ("PPO", MultiDiscrete([5, 5]), MultiBinary(8), {}),
        ("PPO", IMAGE, TORQUE, {}),
        ("PPO", MIXED, TORQUE, {}),
        ("A2C", VECTOR, Discrete(5), {}),
        ("A2C", Discrete(9), TORQUE, {}),
        ("DQN", VECTOR, Discrete(5), {}),
        ("SAC", VECTOR, TORQUE, {}),
        ("SAC", VECTOR, TORQUE, {"use_sde": True}),
        ("SAC", MIXED, TORQUE, {}),
        ("TD3", MultiBinary(6), TORQUE, {}),
        ("DDPG", VECTOR, Box(-1, 3, (2,)), {}),
    ],
)
def test_labels_equal_sb3s_predictions(
    tmp_path: Path, algorithm: str, observation: Any, action: Any, options: dict[str, Any]
) -> None:
    model = make(algorithm, Noise(observation, action), **options)
    actions = labels(save(model, tmp_path / "model.ZIP"), observation, action)
    assert_predicts(model, sample(observation), actions)


def test_the_saved_order_of_dict_keys_is_used(tmp_path: Path) -> None:
    space = Dict([("b", VECTOR), ("a", Discrete(3))])
    other = Dict(list(space.spaces.items())[::-1])
    model = make("PPO", Noise(space, TORQUE))
    assert_predicts(model, sample(other), labels(save(model, tmp_path / "model.zip"), other))


def test_a_custom_extractor_with_dropout(tmp_path: Path) -> None:
    class Extractor(sb3.common.torch_layers.FlattenExtractor):
        def forward(self, observations: torch.Tensor) -> torch.Tensor:
            return torch.nn.functional.dropout(observations.sin(), training=self.training)

    model = make("PPO", Noise(VECTOR, TORQUE), policy_kwargs={"features_extractor_class": Extractor})
    assert_predicts(model, sample(VECTOR), labels(save(model, tmp_path / "model.zip")))


def test_nan_scores_are_not_an_action(tmp_path: Path) -> None:
    model = make("DQN", Noise(VECTOR, Discrete(3)))
    next(model.policy.parameters()).data.fill_(np.nan)
    with pytest.raises(UserCodeError, match="gave nan"):
        labels(save(model, tmp_path / "model.zip"), action=Discrete(3))


@pytest.mark.parametrize(
    ("name", "statistics"),
    [
        ("Env-v0.zip", "Env-v0/vecnormalize.pkl"),
        ("best_model.zip", "Env-v0/vecnormalize.pkl"),
        ("ppo.zip", "vec_normalize.pkl"),
        ("ppo.zip", "env.pkl"),
        ("rl_model_50_steps.zip", "rl_model_vecnormalize_50_steps.pkl"),
    ],
)
def test_statistics_are_found_and_frozen(tmp_path: Path, name: str, statistics: str) -> None:
    env = normalized(clip_obs=1.5, epsilon=0.1)
    model = make("PPO", env)
    write_config(tmp_path / "Env-v0", normalize=True)
    env.save(tmp_path / statistics)
    save(model, tmp_path / "rl_model_99_steps.zip")
    normalized().save(tmp_path / "rl_model_vecnormalize_99_steps.pkl")
    spaces, raw = Spaces(VECTOR, TORQUE), sample(VECTOR)
    expert = load_expert(str(save(model, tmp_path / name)), spaces, None)
    for _ in range(2):
        assert_predicts(model, env.normalize_obs(sample(VECTOR)), expert.act({"observations": raw}, STEPS))


@pytest.mark.parametrize(
    ("observation", "options"), [(MIXED, {"norm_obs_keys": ["vector"]}), (VECTOR, {"norm_obs": False})]
)
def test_only_what_was_normalised_is(tmp_path: Path, observation: Any, options: dict[str, Any]) -> None:
    env = normalized(observation, **options)
    model = make("PPO", env)
    env.save(tmp_path / "vecnormalize.pkl")
    (tmp_path / "config.yml").write_text("normalize:")
    actions = labels(save(model, tmp_path / "model.zip"), observation)
    assert_predicts(model, env.normalize_obs(sample(observation)), actions)


@pytest.mark.parametrize("setting", [True, "{'norm_obs': True, 'norm_reward': False}", {"gamma": 0.9}])
def test_statistics_that_the_config_needs_must_be_there(checkpoint: Path, setting: Any) -> None:
    write_config(checkpoint.with_suffix(""), normalize=setting)
    with pytest.raises(InputError, match=r"needs VecNormalize statistics.*Env-v0_vecnormalize\.pkl"):
        labels(checkpoint)


@pytest.mark.parametrize("setting", [False, "dict(norm_obs=False)", {"norm_obs": False}])
def test_a_checkpoint_shows_that_it_needs_statistics(tmp_path: Path, setting: Any) -> None:
    model = make("A2C", normalized(norm_obs=False)).learn(5)
    path = save(model, tmp_path / "model.zip")
    with pytest.raises(InputError, match="trained under VecNormalize"):
        labels(path)
    write_config(tmp_path, normalize=setting, env_wrapper="stable_baselines3.common.monitor.Monitor")
    assert_predicts(model, sample(VECTOR), labels(path))


def test_a_checkpoint_shows_that_stray_statistics_are_not_its_own(tmp_path: Path) -> None:
    model = make("A2C", Noise(VECTOR, TORQUE)).learn(5)
    normalized().save(tmp_path / "vecnormalize.pkl")
    assert_predicts(model, sample(VECTOR), labels(save(model, tmp_path / "model.zip")))


def test_doubtful_statistics_are_refused(checkpoint: Path) -> None:
    normalized(Box(0, 1, (7,))).save(checkpoint.with_name("first.pkl"))
    with pytest.raises(InputError, match=r"shape \(7,\).*shape \(3,\)"):
        labels(checkpoint)
    normalized().save(checkpoint.with_name("second.pkl"))
    with pytest.raises(InputError, match=r"first\.pkl, second\.pkl"):
        labels(checkpoint)


def test_a_statistics_file_runs_no_code(checkpoint: Path) -> None:
    class MakesFolder:
        def __reduce__(self) -> Any:
            return os.mkdir, (str(checkpoint.with_name("ran")),)

    checkpoint.with_name("vecnormalize.pkl").write_bytes(pickle.dumps(MakesFolder()))
    with pytest.raises(InputError, match="cannot be read"):
        labels(checkpoint)
    assert not checkpoint.with_name("ran").exists()


@pytest.mark.parametrize(
    ("wrapper", "limit", "left"),
    [
        (TIME_FEATURE, 40, 1 - STEPS / 40),
        ([TIME_FEATURE], None, 1 - STEPS / 1000),
        ([{TIME_FEATURE: {"max_steps": 50}}], None, 1 - STEPS / 50),
        ({TIME_FEATURE: {"test_mode": True}}, 40, np.ones(32)),
    ],
)
def test_the_time_feature_comes_before_normalising(tmp_path: Path, wrapper: Any, limit: int | None, left: Any) -> None:
    env = normalized(Box(-5, 5, (4,)))
    model = make("PPO", env)
    write_config(tmp_path / "Env-v0", env_wrapper=wrapper, normalize=True)
    env.save(tmp_path / "Env-v0/vecnormalize.pkl")
    seen = env.normalize_obs(np.column_stack([sample(VECTOR), left]).astype(np.float32))
    assert_predicts(model, seen, labels(save(model, tmp_path / "Env-v0.zip"), limit=limit))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("frame_stack: 4", "frame_stack: 4"),
        ("env_wrapper: [{rl_zoo3.wrappers.HistoryWrapper: {horizon: 2}}]", "with HistoryWrapper"),
        ("vec_env_wrapper: stable_baselines3.common.vec_env.VecFrameStack", "with VecFrameStack"),
        ("normalize: [", "cannot be read"),
        ("normalize", "no lines of the form"),
        ("[{a: 1}, {normalize: true}]", "cannot be read"),
    ],
)
def test_a_config_that_cannot_be_honoured_is_refused(checkpoint: Path, text: str, message: str) -> None:
    checkpoint.with_name("config.yml").write_text(text)
    with pytest.raises(InputError, match=message):
        labels(checkpoint)


@pytest.mark.parametrize(
    ("observation", "action", "message"),
    [
        (Box(0, 1, (4,)), TORQUE, r"observations .* shape \(3,\).* shape \(4,\)"),
        (Dict(a=VECTOR), TORQUE, r"observations .* shape \(3,\).*\{a: "),
        (Discrete(3), TORQUE, r"observations .* shape \(3,\).*Discrete\(3\)"),
        (VECTOR, Discrete(2), r"actions .* shape \(2,\).*Discrete\(2\)"),
        (VECTOR, Box(-1, 1, (2,)), "RescaleAction"),
    ],
)
def test_other_spaces_are_refused(checkpoint: Path, observation: Any, action: Any, message: str) -> None:
    with pytest.raises(InputError, match=message):
        labels(checkpoint, observation, action)


def test_a_damaged_or_foreign_zip_is_refused(checkpoint: Path) -> None:
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    with pytest.raises(InputError, match="not a Stable-Baselines3 checkpoint"):
        labels(checkpoint)
    with zipfile.ZipFile(checkpoint, "w") as archive:
        archive.writestr("notes.txt", "")
    with pytest.raises(InputError, match="not a Stable-Baselines3 checkpoint"):
        labels(checkpoint)


def test_loading_leaves_the_process_alone(checkpoint: Path) -> None:
    code = f"""
import pickle, random, sys, numpy as np, torch
import stable_baselines3  # Its progress bar draws a random number on import.
from rondel_core.experts.loading import load_expert
from rondel_core.spaces import Spaces
def state():
    numpy = pickle.dumps(np.random.get_state())
    return random.getstate(), numpy, torch.get_rng_state().tolist(), torch.get_num_threads()
spaces = pickle.loads({pickle.dumps(Spaces(VECTOR, TORQUE))!r})
torch.set_num_threads(2)
before = state()
load_expert({str(checkpoint)!r}, spaces, None).act(spaces.empty_observations(1), np.arange(1))
assert state() == before
assert "torch._dynamo" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
