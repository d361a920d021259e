"""A user's own torch modules."""

from torch import nn


class Network(nn.Sequential):
    """With dropout, a lazy layer, a frozen weight and an unused one."""

    def __init__(self, inputs, outputs, width=8):
        super().__init__(nn.Linear(inputs, width), nn.Dropout(0.1), nn.Tanh(), nn.LazyLinear(outputs))
        self[0].bias.requires_grad_(False)
        self.unused = nn.Parameter(self[0].weight.detach().clone())


class Glance(nn.Module):
    def __init__(self, observation_space, size=4):
        super().__init__()
        self.layer = nn.LazyLinear(size)

    def forward(self, observations):
        self.given = observations
        return self.layer(observations["camera"].flatten(1))


class Frozen(nn.Linear):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.requires_grad_(False)


class Overwriting(nn.Linear):
    def forward(self, features):
        return super().forward(features).sigmoid().mul_(2)
