"""A user's own torch modules."""

from torch import nn


class Network(nn.Sequential):
    """With dropout, a frozen weight and an unused one."""

    def __init__(self, inputs, outputs, width=8):
        super().__init__(nn.Linear(inputs, width), nn.Dropout(0.1), nn.Tanh(), nn.Linear(width, outputs))
        self[0].bias.requires_grad_(False)
        self.unused = nn.Parameter(self[0].weight.detach().clone())


class Glance(nn.Module):
    def __init__(self, observation_space, size=4):
        super().__init__()
        self.layer = nn.LazyLinear(size)

    def forward(self, observations):
        self.given = observations
        return self.layer(observations["camera"].flatten(1))
