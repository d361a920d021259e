"""The `diffusion` policy: it denoises a chunk, after Chi et al. (2023), in a few deterministic steps."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from rondel_core.policies.continuous import ContinuousPolicy, Noise
from rondel_core.policies.networks import Perceptron, Trunk
from rondel_core.sections import PolicyConfig
from rondel_core.spaces import Spaces

LEVELS = 100

_ITERATIONS = 8
_WIDTH = 96
_HUBER = 0.1


class DiffusionPolicy(ContinuousPolicy):
    """The network gives the clean chunk and not the noise, which stays accurate over long steps."""

    angles: Tensor

    def __init__(self, spaces: Spaces, config: PolicyConfig) -> None:
        super().__init__(spaces, config)
        self._width = max(_WIDTH, 2 * self.size)
        self.trunk = Trunk(self.encoder.size, config.hidden, self._width + self.size)
        self.noisy = nn.Linear(self.size + 1, 2 * self._width)
        self.denoiser = Perceptron((self._width, self._width, self.size))
        # The cosine schedule: at each level, a chunk is cos × the clean one + sin × noise.
        self.register_buffer("angles", torch.linspace(0, math.pi / 2, LEVELS + 1), persistent=False)

    def chunk(self, features: Tensor, noise: Noise) -> Tensor:
        context = self.trunk.forward(features)
        steps = self.config.iterations or _ITERATIONS
        angles = [math.pi / 2 * round(LEVELS * left / steps) / LEVELS for left in range(steps, -1, -1)]
        chunk = noise.normal(self.size).expand(len(features), -1)
        for angle, after in pairwise(angles):
            clean = self._clean(context, chunk, torch.full((len(chunk), 1), angle))
            kept = math.sin(after) / math.sin(angle)
            chunk = kept * chunk + (math.cos(after) - kept * math.cos(angle)) * clean
        return chunk

    def cost(self, features: Tensor, targets: Tensor, known: Tensor) -> Tensor:
        context = self.trunk.forward(features)
        angles = self.angles[torch.randint(1, LEVELS + 1, (len(targets), 1))]
        targets = torch.where(known > 0, targets, context[:, self._width :].detach())
        noisy = angles.cos() * targets + angles.sin() * torch.randn_like(targets)
        errors = functional.smooth_l1_loss(self._clean(context, noisy, angles), targets, reduction="none", beta=_HUBER)
        return (errors * known).sum() / known.sum()

    def _clean(self, context: Tensor, noisy: Tensor, angles: Tensor) -> Tensor:
        shift, gain = self.noisy.forward(torch.cat([angles.cos() * noisy, angles], 1)).chunk(2, 1)
        hidden = functional.silu(context[:, : self._width] * (1 + gain) + shift)
        return context[:, self._width :] + self.denoiser.forward(hidden)
