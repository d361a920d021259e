"""The `mixture` policy: a Gaussian mixture over chunks, which acts on its likeliest component."""

from dataclasses import replace

from torch import Tensor
from torch.nn import functional

from rondel_core.policies.continuous import ContinuousPolicy, Noise
from rondel_core.policies.networks import Trunk
from rondel_core.sections import PolicyConfig
from rondel_core.spaces import Spaces

_MIN_DEVIATION = 0.1
_FEW_FEATURES = 12
_MOST_GROWTH = 5


class MixturePolicy(ContinuousPolicy):
    def __init__(self, spaces: Spaces, config: PolicyConfig) -> None:
        super().__init__(spaces, config)
        self.layers = Trunk(self.encoder.size, config.hidden, config.components * (2 + self.size))
        # The more features, the more easily a rare switch is learned by heart instead of by its rule.
        growth = min(max(self.encoder.size / _FEW_FEATURES, 1), _MOST_GROWTH)
        self.recipe = replace(self.recipe, weight_decay=growth * self.recipe.weight_decay)

    def chunk(self, features: Tensor, noise: Noise) -> Tensor:
        weights, deviations, means = self._components(features)
        if not noise.fixed:
            means = means + deviations[..., None] * noise.normal(1, self.size)
        picked = weights.argmax(1, keepdim=True) if noise.fixed else weights.exp().multinomial(1)
        return means.take_along_dim(picked[..., None], 1)[:, 0]

    def cost(self, features: Tensor, targets: Tensor, known: Tensor) -> Tensor:
        weights, deviations, means = self._components(features)
        squares = ((means - targets[:, None]).square() * known[:, None]).sum(2)
        count = known.sum(1, keepdim=True)
        likelihoods = weights - squares / (2 * deviations.square()) - count * (deviations / _MIN_DEVIATION).log()
        # Plain likelihood widens a component where the expert is hard to follow, and then stops learning there.
        emphasis = (likelihoods.softmax(1) * deviations).sum(1, keepdim=True).detach()
        return -(emphasis * likelihoods.logsumexp(1, keepdim=True) / count).mean()

    def _components(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        outputs = self.layers.forward(features).reshape(len(features), self.config.components, -1)
        return outputs[..., 0].log_softmax(1), _MIN_DEVIATION + functional.softplus(outputs[..., 1]), outputs[..., 2:]
