"""The `energy` policy: implicit behavioural cloning. It acts on the chunk with the lowest learned energy."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rondel_core.policies.continuous import ContinuousPolicy, Noise
from rondel_core.policies.encoders import Tensors
from rondel_core.policies.networks import Perceptron, Trunk
from rondel_core.policies.samplers import Search
from rondel_core.sections import PolicyConfig
from rondel_core.spaces import Spaces

MOST_FOR_DERIVATIVE_FREE = 5
"""Values in a chunk. Past this, the default sampler is Langevin's."""

_DERIVATIVE_FREE = (32, 2)  # Samples and iterations.
_LANGEVIN = (4, 3)
_WIDTH = 32
_WELLS = 4
_MARGIN = 0.1
_FINEST, _COARSEST = 0.02, 2.0
_NEAR, _FAR = 4, 2  # Negatives around the label; and both anywhere and among the other labels.
_CONTRAST = 0.2
_ROWS_AT_ONCE = 1 << 16


class EnergyPolicy(ContinuousPolicy):
    """The observation is encoded once. The energy of a chunk is then a small network plus a few narrow wells.

    A network alone learns a sharp minimum only from hundreds of negatives, and needs thousands of samples
    to find it again. The wells are placed by the observation, and the nearest is drawn to each label. InfoNCE
    then sets their depths and the network, with the other wells as its hardest negatives.
    """

    low: Tensor
    high: Tensor

    def __init__(self, spaces: Spaces, config: PolicyConfig) -> None:
        super().__init__(spaces, config)
        self.trunk = Trunk(self.encoder.size, config.hidden, _WIDTH + _WELLS * (1 + self.size))
        self.embedding = nn.Linear(self.size, _WIDTH)
        self.layers = Perceptron((_WIDTH, _WIDTH // 2, 1))
        self.steepness = nn.Parameter(torch.zeros(()))
        self.register_buffer("low", -torch.ones(self.size))
        self.register_buffer("high", torch.ones(self.size))

    def calibrate(self, observations: Tensors, actions: Tensor, valid: Tensor) -> None:
        """The search goes by the range of the labels, since a Box may be unbounded or far wider."""
        super().calibrate(observations, actions, valid)
        low, high = self.head.targets(actions)[valid].aminmax(dim=0)
        self.low.copy_(low.repeat(self.config.horizon) - _MARGIN)
        self.high.copy_(high.repeat(self.config.horizon) + _MARGIN)

    def chunk(self, features: Tensor, noise: Noise) -> Tensor:
        config = self.config
        small = self.size <= MOST_FOR_DERIVATIVE_FREE
        free = config.sampler == "derivative-free" or (config.sampler == "auto" and small)
        samples, iterations = _DERIVATIVE_FREE if free else _LANGEVIN
        samples, iterations = config.samples or samples, config.iterations or iterations
        # Many samples for many environments would not fit in memory.
        if len(features) > (rows := max(_ROWS_AT_ONCE // samples, 1)):
            return torch.cat([self.chunk(part, Noise(len(part), noise.fixed)) for part in features.split(rows)])
        context = self.trunk.forward(features)
        anywhere = torch.lerp(self.low, self.high, noise.uniform(samples, self.size)).expand(len(features), -1, -1)
        candidates = torch.cat([self._wells(context), anywhere], 1)
        if free:
            return self._search(context, noise).derivative_free(candidates, iterations)
        # Gradients cannot go through tensors that were made for inference, but they can through copies.
        with torch.inference_mode(False), torch.no_grad():
            return self._search(context.clone(), noise).langevin(candidates.clone(), iterations)

    def cost(self, features: Tensor, targets: Tensor, known: Tensor) -> Tensor:
        context, rows = self.trunk.forward(features), len(targets)
        wells, weights = self._wells(context), known / known.sum(1, keepdim=True)
        misses = (((wells - targets[:, None]).square() * weights[:, None]).sum(2) + _FINEST**2 / 4).sqrt()
        least, nearest = misses.min(1, keepdim=True)
        with torch.no_grad():
            device = targets.device
            deviations = _FINEST * (_COARSEST / _FINEST) ** torch.rand(rows, _NEAR, 1, device=device)
            near = targets[:, None] + deviations * torch.randn(rows, _NEAR, self.size, device=device)
            near = near.clamp(self.low, self.high)
            anywhere = torch.lerp(self.low, self.high, torch.rand(rows, _FAR, self.size, device=device))
            others = targets[torch.randint(rows, (rows, _FAR))]
            chunks = torch.cat([targets[:, None], near, anywhere, others, wells], 1)
            # Where the expert gave no action, the label and its negatives must not differ.
            chunks = torch.where(known[:, None] > 0, chunks, wells.take_along_dim(nearest[..., None], 1))
            # A well that is about as near as the nearest stands for the label itself.
            excused = functional.pad(misses <= 2 * least, (chunks.shape[1] - _WELLS, 0))
        logits = self._energies(context, chunks).neg().masked_fill(excused, -torch.inf)
        return least.mean() - _CONTRAST * logits.log_softmax(1)[:, 0].mean()

    def _search(self, context: Tensor, noise: Noise) -> Search:
        return Search(lambda chunks: self._energies(context, chunks), self.low, self.high, noise)

    def _wells(self, context: Tensor) -> Tensor:
        return context[:, _WIDTH + _WELLS :].reshape(len(context), _WELLS, self.size)

    def _energies(self, context: Tensor, chunks: Tensor) -> Tensor:
        """`[batch, samples, size]` to `[batch, samples]`."""
        hidden = functional.silu(context[:, None, :_WIDTH] + self.embedding.forward(chunks))
        # By a product, which never makes a difference for each well, sample and value.
        wells = self._wells(context)
        lengths = wells.square().sum(2, keepdim=True) + chunks.square().sum(2)[:, None]
        squares = lengths.baddbmm(wells, chunks.mT, alpha=-2).clamp(min=0) / self.size
        walls = (1 + self.steepness.exp()) / 2 * (squares + _FINEST**2).log()
        return self.layers.forward(hidden)[..., 0] - (context[:, _WIDTH : _WIDTH + _WELLS, None] - walls).logsumexp(1)
