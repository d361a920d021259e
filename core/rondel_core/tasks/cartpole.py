"""A scripted expert for Gymnasium's CartPole."""

import numpy as np
from numpy.typing import NDArray

from rondel_core.experts import batched

# On cart position, cart velocity, pole angle and pole angular velocity. The cart's gains are positive
# because it can only come back to the middle by first moving away, to tip the pole inwards.
GAINS = np.array([0.1, 0.3, 3.0, 0.8])


@batched
def expert(observations: NDArray[np.float32]) -> NDArray[np.int64]:
    """Push by the sign of a linear state feedback: `[batch, 4]` to `[batch]`, 0 left and 1 right."""
    return np.where(observations @ GAINS > 0, 1, 0)
