"""From a history of observations to one vector, for every kind of policy."""

import math
from typing import TypeAlias

import torch
from gymnasium.spaces import Discrete, MultiDiscrete
from torch import Tensor, nn

from rondel_core.errors import UserCodeError, blaming
from rondel_core.policies.networks import own_module
from rondel_core.policies.scale import Scale
from rondel_core.policies.vision import Pixels, Vision
from rondel_core.sections import PolicyConfig
from rondel_core.spaces import Leaf, Spaces, choices, picture_axes, shape_of

Tensors: TypeAlias = dict[str, Tensor]

_CLIP = 10.0
_MOST_SEEN = 8.0


class Numbers(nn.Module):
    """A Box or a MultiBinary, flattened and standardised."""

    def __init__(self, space: Leaf) -> None:
        super().__init__()
        self.size = math.prod(shape_of(space))
        self.scale = Scale(self.size)

    def calibrate(self, values: Tensor) -> None:
        self.scale.calibrate(values := self._flatten(values))
        # A feature that mostly rests, as under a regulator, must not have its rare large values clipped.
        self.scale.deviation.clamp_(min=(values - self.scale.mean).abs().amax((0, 1)) / _MOST_SEEN)

    def forward(self, values: Tensor) -> Tensor:
        # Clipped, so that a feature which leaves the range of the data cannot swamp the others.
        return self.scale.forward(self._flatten(values)).clamp(-_CLIP, _CLIP)

    def _flatten(self, values: Tensor) -> Tensor:
        return values.reshape(*values.shape[:2], self.size).float()


class OneHot(nn.Module):
    """A Discrete or a MultiDiscrete, with one feature for each value of each choice."""

    offsets: Tensor

    def __init__(self, space: Discrete | MultiDiscrete) -> None:
        super().__init__()
        first, sizes = choices(space)
        self.size = int(sizes.sum())
        self.register_buffer("offsets", torch.from_numpy(sizes.cumsum() - sizes - first), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        indices = values.reshape(*values.shape[:2], -1).long() + self.offsets
        return torch.zeros(*values.shape[:2], self.size, device=values.device).scatter(2, indices, 1.0)


class Sketch(nn.Module):
    """Columns `[batch, history, ...]` as standardised numbers, `[batch, n]`, with images as thumbnails.

    Nothing in it is learned, so distances between sketches mean the same in every round.
    """

    def __init__(self, spaces: Spaces, config: PolicyConfig) -> None:
        super().__init__()
        self.by_name = {name: _part(leaf, config) for name, leaf in spaces.leaves.items()}
        self.parts = nn.ModuleList(self.by_name.values())
        self.values = config.history * sum(
            math.prod(shape_of(spaces.leaves[name])) if isinstance(part, OneHot) else part.size
            for name, part in self.by_name.items()
        )
        """How many numbers a sketch stands for. A choice is one, however many features it takes."""

    def calibrate(self, observations: Tensors) -> None:
        for name, part in self.by_name.items():
            if not isinstance(part, OneHot):
                part.calibrate(observations[name])

    def sketch(self, observations: Tensors) -> Tensor:
        return _joined([part.forward(observations[name]) for name, part in self.by_name.items()])


class Encoder(Sketch):
    """Columns `[batch, history, ...]` to the features that a policy works on, `[batch, size]`."""

    def __init__(self, spaces: Spaces, config: PolicyConfig) -> None:
        super().__init__(spaces, config)
        self.own = OwnEncoder(spaces, config, self) if ":" in config.encoder else None
        images = {} if self.own else {name: part for name, part in self.by_name.items() if isinstance(part, Pixels)}
        self._eyes = {name: Vision(part, config.history, config.shift) for name, part in images.items()}
        self.eyes = nn.ModuleList(self._eyes.values())
        self.sees_images = any(isinstance(part, Pixels) for part in self.by_name.values())
        sizes = (Vision.size if name in images else part.size * config.history for name, part in self.by_name.items())
        self.size = self.own.size if self.own else sum(sizes)

    def forward(self, observations: Tensors) -> Tensor:
        if self.own:
            return self.own.forward(observations)
        return _joined([self._eyes.get(name, part).forward(observations[name]) for name, part in self.by_name.items()])


class OwnEncoder(nn.Module):
    """The user's module, made from the observation space and given each step of the history as a row of its own.

    Its input is as in Stable-Baselines3: floats, with images from 0 to 1 and choices one-hot.
    """

    def __init__(self, spaces: Spaces, config: PolicyConfig, sketch: Sketch) -> None:
        super().__init__()
        self._spaces, self._name, self._parts = spaces, f"The encoder {config.encoder}", sketch.by_name
        with blaming(f"Making the encoder {config.encoder}"):
            self.module = own_module(config.encoder, "encoder")(spaces.observation, **config.encoder_kwargs)
        sample = spaces.plain_observations(2)
        with torch.no_grad():
            features = self.eval().forward({name: torch.from_numpy(rows[:, None]) for name, rows in sample.items()})
        self.size = config.history * features.shape[1]

    def forward(self, observations: Tensors) -> Tensor:
        rows = {name: _prepared(part, observations[name]).flatten(0, 1) for name, part in self._parts.items()}
        batch, history = next(iter(observations.values())).shape[:2]
        with blaming(self._name):
            features = self.module(self._spaces.nest(rows))
        if not (isinstance(features, Tensor) and features.ndim == 2 and len(features) == batch * history):
            got = tuple(features.shape) if isinstance(features, Tensor) else f"a {type(features).__name__}"
            raise UserCodeError(f"{self._name} must give a tensor [{batch * history}, features], but gave {got}.")
        return features.reshape(batch, -1)


def _part(leaf: Leaf, config: PolicyConfig) -> Numbers | OneHot | Pixels:
    if isinstance(leaf, Discrete | MultiDiscrete):
        return OneHot(leaf)
    return Pixels(leaf) if picture_axes(leaf) and config.encoder != "flat" else Numbers(leaf)


def _prepared(part: nn.Module, values: Tensor) -> Tensor:
    if isinstance(part, OneHot):
        return part.forward(values)
    return values / 255 if isinstance(part, Pixels) else values.float()


def _joined(features: list[Tensor]) -> Tensor:
    return features[0].flatten(1) if len(features) == 1 else torch.cat([part.flatten(1) for part in features], 1)
