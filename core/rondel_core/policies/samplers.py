"""Two ways to look for the lowest energy, after Florence et al. (arXiv 2109.00137).

Both improve candidates `[batch, samples, size]` inside `low` and `high`, and never give up a better one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from rondel_core.policies.continuous import Noise

_ELITE = 4
_FIRST_DEVIATION = 0.33
_FIRST_STEP, _LAST_STEP = 0.1, 1e-5
_LONGEST_MOVE = 0.1


@dataclass(frozen=True)
class Search:
    energy: Callable[[Tensor], Tensor]
    """From candidates to `[batch, samples]`."""
    low: Tensor
    high: Tensor
    noise: Noise

    def derivative_free(self, candidates: Tensor, iterations: int) -> Tensor:
        """Scatter new candidates around the best few, half as widely each time. It fails in many dimensions."""
        count, size = candidates.shape[1:]
        elite = min(_ELITE, count)
        luck, deviation = self._luck(count).expand(len(candidates), -1), _FIRST_DEVIATION * self._half_range
        for _ in range(iterations):
            best = (self.energy(candidates) + luck).topk(elite, largest=False).indices
            parents = best[:, torch.arange(count) % elite]
            candidates, luck = candidates.take_along_dim(parents[..., None], 1), luck.take_along_dim(parents, 1)
            moved = candidates[:, elite:] + deviation * self.noise.normal(count - elite, size)
            candidates[:, elite:], deviation = moved.clamp(self.low, self.high), deviation / 2
        return _lowest(candidates, self.energy(candidates) + luck)

    def langevin(self, candidates: Tensor, iterations: int) -> Tensor:
        """Move each candidate down the gradient, with noise and a step that both die away."""
        best, lowest = candidates, torch.full(candidates.shape[:2], torch.inf)
        for done in range(iterations + 1):
            with torch.enable_grad():
                energies = self.energy(candidates := candidates.detach().requires_grad_(done < iterations))
            better = energies < lowest
            best, lowest = torch.where(better[..., None], candidates, best), torch.where(better, energies, lowest)
            if done < iterations:
                (gradient,) = torch.autograd.grad(energies, candidates, torch.ones_like(energies))
                step = _LAST_STEP + (_FIRST_STEP - _LAST_STEP) * (1 - done / iterations) ** 2
                move = step * (gradient * self._half_range / 2 + self.noise.normal(*candidates.shape[1:]))
                moved = candidates - self._half_range * move.clamp(-_LONGEST_MOVE, _LONGEST_MOVE)
                candidates = moved.clamp(self.low, self.high)
        return _lowest(best, lowest + self._luck(best.shape[1]))

    @property
    def _half_range(self) -> Tensor:
        return (self.high - self.low) / 2

    def _luck(self, count: int) -> Tensor:
        """Added to energies, this makes the lowest a draw from the candidates by their probability."""
        return torch.zeros(1, count) if self.noise.fixed else self.noise.uniform(count).log().neg().log()


def _lowest(candidates: Tensor, energies: Tensor) -> Tensor:
    return candidates.take_along_dim(energies.argmin(1)[:, None, None], 1)[:, 0]
