"""Experts that are Stable-Baselines3 checkpoints.

Only the policy is rebuilt. An algorithm's `load` would also unpickle schedules and old `gym` spaces, allocate
buffers, reseed the process and build optimisers, which import the slow `torch._dynamo`.
"""

import base64
import inspect
import io
import json
import pickle
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.dqn.policies import DQNPolicy
from stable_baselines3.sac.policies import SACPolicy

from rondel_core.columns import Array, Columns
from rondel_core.errors import InputError
from rondel_core.experts import zoo
from rondel_core.experts.base import Expert
from rondel_core.experts.pickles import read_inert, read_stock
from rondel_core.experts.sb3_acting import Decision, Input
from rondel_core.fleet import Seat
from rondel_core.spaces import Spaces
from rondel_core.tracing import trace

_SAMPLE_ROWS = 3


def from_checkpoint(
    path: Path, spaces: Spaces, max_episode_steps: int | None, gpu: bool = False, trusted: bool = True
) -> Expert:
    """The checkpoint's deterministic actions. Unless it is `trusted`, it may name only SB3's and torch's classes."""
    config = zoo.find_config(path, max_episode_steps)
    policy, data = _read(path, pickle.loads if trusted else read_stock)
    _check_actions(path, policy.action_space, spaces.action)
    inputs = _inputs(path, policy, spaces, config, _statistics(path, policy, data, config))
    policy.to(device := "cuda" if gpu and torch.cuda.is_available() else "cpu")
    # As sb3-contrib's RecurrentPPO and MaskablePPO have them.
    remembers, masks = hasattr(policy, "lstm_actor"), "action_masks" in inspect.signature(policy._predict).parameters

    likeliest, gives_scores = _likeliest(policy)

    def nested(tensors: dict[str, torch.Tensor]) -> Any:
        by_key = {key: tensors[part.column] for key, part in inputs.items()}
        return by_key.get(None, by_key)

    def network(columns: Columns, seats: Sequence[Seat] = ()) -> Array:
        seen = nested({name: torch.from_numpy(values).to(device) for name, values in columns.items()})
        with torch.inference_mode():
            if remembers:
                return _remembering(policy, seen, seats)
            return _masked(policy, seen, seats) if masks else likeliest(seen).numpy(force=True)

    live, program = remembers or masks, None
    decide = Decision([*inputs.values()], network, spaces.action, gives_scores, policy.squash_output, live)
    if not live and device == "cpu":
        sample = decide.prepared(spaces.plain_observations(_SAMPLE_ROWS), np.arange(_SAMPLE_ROWS))
        program = trace(lambda tensors: likeliest(nested(tensors)), sample, {})
    decide = replace(decide, network=program or network)
    return Expert(path.name, spaces, decide, live=live, remembers=remembers, portable=program is not None)


def _remembering(policy: Any, observations: Any, seats: Sequence[Seat]) -> Array:
    layers, _, width = policy.lstm_hidden_state_shape
    minds = [np.zeros((2, layers, width), np.float32) if seat.mind is None else seat.mind for seat in seats]
    states = torch.from_numpy(np.stack(minds, 2)).to(policy.device)
    actions, states = policy._predict(observations, tuple(states), states.new_zeros(len(seats)), deterministic=True)
    for seat, mind in zip(seats, torch.stack(states).unbind(2), strict=True):
        seat.mind = mind.numpy(force=True)
    return np.asarray(actions.numpy(force=True))


def _masked(policy: Any, observations: Any, seats: Sequence[Seat]) -> Array:
    allowed = np.stack([seat.env.get_wrapper_attr("action_masks")() for seat in seats])
    return np.asarray(policy._predict(observations, deterministic=True, action_masks=allowed).numpy(force=True))


def _likeliest(policy: BasePolicy) -> tuple[Callable[[Any], torch.Tensor], bool]:
    """What `predict` computes, less its copies and mode switches, and whether that is a score for each action.

    The stock policies skip their distribution too: on a small batch it costs as much as the network.
    """
    if type(policy) is SACPolicy:
        actor = policy.actor
        return lambda seen: actor.mu(
            actor.latent_pi(actor.extract_features(seen, actor.features_extractor))
        ).tanh(), False
    simple = isinstance(policy.action_space, Box | Discrete) and not policy.squash_output
    if type(policy) is ActorCriticPolicy and simple:

        def outputs(seen: Any) -> torch.Tensor:
            features = BasePolicy.extract_features(policy, seen, policy.pi_features_extractor)
            result: torch.Tensor = policy.action_net(policy.mlp_extractor.forward_actor(features))
            return result

        return outputs, isinstance(policy.action_space, Discrete)
    if type(policy) is DQNPolicy:
        return policy.q_net, True
    return partial(policy._predict, deterministic=True), False


def _read(path: Path, unpickle: Callable[[bytes], Any]) -> tuple[BasePolicy, dict[str, Any]]:
    try:
        with zipfile.ZipFile(path) as archive:
            data, weights = json.loads(archive.read("data")), archive.read("policy.pth")
    except Exception as error:  # Each layer of a damaged archive has its own exception.
        raise InputError(
            f"{path} is not a Stable-Baselines3 checkpoint from model.save, or it is damaged: {error}"
        ) from error
    try:
        with torch.random.fork_rng(devices=[]):
            policy = _build(data, unpickle)
        _fill(policy, torch.load(io.BytesIO(weights), map_location="cpu", weights_only=True))
    except ModuleNotFoundError as error:
        raise InputError(
            f"The policy in {path} needs the module '{error.name}'. Install it, or add it to PYTHONPATH."
        ) from error
    except Exception as error:
        raise InputError(f"The policy in {path} cannot be built: {type(error).__name__}: {error}") from error
    policy.set_training_mode(False)
    return policy, data


def _build(data: dict[str, Any], unpickle: Callable[[bytes], Any]) -> BasePolicy:
    # These two fields name classes, which may be the user's own, so they alone are truly unpickled.
    policy_class = unpickle(_pickled(data["policy_class"]))
    options = data["policy_kwargs"]
    if ":serialized:" in options:
        options = unpickle(_pickled(options))
    takes = inspect.signature(policy_class).parameters
    options = options | ({"optimizer_class": lambda *args, **kwargs: None} if "lr_schedule" in takes else {})
    options.pop("device", None)
    if issubclass(policy_class, ActorCriticPolicy):
        options["use_sde"] = data["use_sde"]
        if isinstance(layers := options.get("net_arch"), list) and layers and isinstance(layers[0], dict):
            options["net_arch"] = layers[0]
    observation, action = (_space(read_inert(_pickled(data[name]))) for name in ("observation_space", "action_space"))
    schedule = [lambda progress: 0.0] * ("lr_schedule" in takes)
    policy: BasePolicy = policy_class(observation, action, *schedule, **options)
    return policy


def _fill(policy: BasePolicy, weights: dict[str, torch.Tensor]) -> None:
    # Before version 1.7 the shared extractor was saved under one of its three names only.
    shared = {name: value for name, value in weights.items() if name.startswith("features_extractor.")}
    if isinstance(policy, ActorCriticPolicy):
        weights = {role + name: value for role in ("pi_", "vf_") for name, value in shared.items()} | weights
    policy.load_state_dict(weights)


def _pickled(field: dict[str, str]) -> bytes:
    return base64.b64decode(field[":serialized:"])


def _space(saved: Any) -> Space[Any]:
    """The Gymnasium space for an inert one from `gym` or Gymnasium."""
    if hasattr(saved, "spaces"):
        # Pairs keep the saved order of keys, which is the order of the network's inputs.
        return Dict([(key, _space(part)) for key, part in saved.spaces.items()])
    if hasattr(saved, "low"):
        return Box(saved.low, saved.high, dtype=saved.dtype)
    if hasattr(saved, "nvec"):
        return MultiDiscrete(saved.nvec, start=getattr(saved, "start", None))
    if type(saved).__name__ == "MultiBinary":
        return MultiBinary(saved.n)
    return Discrete(saved.n, start=getattr(saved, "start", 0))


def _statistics(
    path: Path, policy: BasePolicy, data: dict[str, Any], config: zoo.Config
) -> dict[str | None, zoo.Statistics]:
    if config.normalized is False:
        return {}
    # An on-policy algorithm keeps a raw observation exactly when it learns under VecNormalize.
    wrapped = None
    if hasattr(policy, "value_net") and data.get("num_timesteps"):
        wrapped = data.get("_last_original_obs") is not None
    if file := zoo.find_statistics(path, by_name_only=wrapped is False and not config.normalized):
        return zoo.read_statistics(file)
    fix = f"Put the file from VecNormalize.save beside it, as {path.stem}_vecnormalize.pkl."
    if config.normalized:
        raise InputError(f"{path} needs VecNormalize statistics, says its config.yml, and has none. {fix}")
    # Normalised images have a float space, so with a byte image only the rewards were normalised.
    if wrapped and not is_image_space(policy.observation_space):
        raise InputError(
            f"{path} was trained under VecNormalize, and its statistics are missing. {fix} If only rewards "
            "were normalised, write 'normalize: false' in a config.yml beside it."
        )
    return {}


def _inputs(
    path: Path,
    policy: BasePolicy,
    spaces: Spaces,
    config: zoo.Config,
    statistics: dict[str | None, zoo.Statistics],
) -> dict[str | None, Input]:
    """The policy's inputs by Dict key, or under None for a plain space."""
    saved, given = _parts(policy.observation_space), _parts(spaces.observation)
    misfit = _misfit(path, "observations", policy.observation_space, spaces.observation)
    columns = {route[0] if route else None: name for name, route in spaces.routes.items()}
    if saved.keys() != given.keys():
        raise misfit
    inputs = {}
    for key, wanted in saved.items():
        space, time_feature, channels_last = given[key], None, False
        if isinstance(wanted, Box) and isinstance(space, Box):
            shape = space.shape
            if shape != wanted.shape and len(shape) == 1 and key in (None, "observation"):
                time_feature = config.time_feature
                shape = (shape[0] + 1,) if time_feature else shape
            elif shape != wanted.shape and is_image_space(space):
                channels_last, shape = True, (shape[2], *shape[:2])
            if shape != wanted.shape or (is_image_space(wanted) and space.dtype != np.uint8):
                raise misfit
        elif _outline(wanted) != _outline(space):
            raise misfit
        inputs[key] = Input(columns[key], time_feature, channels_last, statistics.get(key))
    if any(key not in saved or part.mean.shape != saved[key].shape for key, part in statistics.items()):
        shapes = ", ".join(f"{key or 'shape'} {part.mean.shape}" for key, part in statistics.items())
        raise InputError(
            f"The VecNormalize statistics found for {path} have {shapes}, but it was trained on "
            f"{_outline(policy.observation_space)}. They belong to another model: replace or move them."
        )
    return inputs


def _check_actions(path: Path, saved: Space[Any], given: Space[Any]) -> None:
    if _outline(saved, dtype=False) != _outline(given, dtype=False):
        raise _misfit(path, "actions", saved, given)
    if not isinstance(saved, Box) or not isinstance(given, Box):
        return
    if not np.allclose([saved.low, saved.high], [given.low, given.high]):
        raise InputError(
            f"The expert {path.name} was trained with actions in {saved}, but the environment takes {given}. "
            "Give the environment the same bounds, for example with gymnasium.wrappers.RescaleAction."
        )


def _parts(space: Space[Any]) -> dict[Any, Space[Any]]:
    return dict(space.spaces) if isinstance(space, Dict) else {None: space}


def _outline(space: Space[Any], *, dtype: bool = True) -> str:
    """A space without its bounds, which change between versions of an environment."""
    if isinstance(space, Dict):
        return "{" + ", ".join(f"{key}: {_outline(part)}" for key, part in space.spaces.items()) + "}"
    if isinstance(space, Box):
        return f"a {space.dtype} Box of shape {space.shape}" if dtype else f"a Box of shape {space.shape}"
    if isinstance(space, Discrete):
        return str(Discrete(space.n, start=space.start))
    return str(space)


def _misfit(path: Path, what: str, saved: Space[Any], given: Space[Any]) -> InputError:
    return InputError(
        f"The expert {path.name} does not fit the environment: its {what} are {_outline(saved)}, and the "
        f"environment's are {_outline(given)}. Use the environment and wrappers that it was trained with."
    )
