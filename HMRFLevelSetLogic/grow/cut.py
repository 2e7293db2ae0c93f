"""The contrast-sensitive Potts model of one object against the rest."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np


class Cut:
    """Minimises ½ Σ (u - gain)² + Σ cost |Δu|, by accelerated projection of flows between neighbours.

    The cells with u > 0 are then the labelling of least Potts energy. Iterated conditional modes would stop at the
    first faint edge. `costs` holds, for each axis, what it costs to part each cell from the next.
    """

    def __init__(self, costs: Sequence[np.ndarray]) -> None:
        padded = np.array([np.pad(each, [(0, int(n == axis)) for n in range(3)]) for axis, each in enumerate(costs)])
        self._shape = padded.shape[1:]
        self._steps = [math.prod(self._shape[axis + 1 :]) for axis in range(3)]
        self._costs = padded.reshape(3, -1).astype(np.float32)
        self._flows = np.zeros_like(self._costs)

    def solve(self, gains: np.ndarray, iterations: int) -> np.ndarray:
        """Starts from the last solution's flows."""
        gains, floor = gains.ravel().astype(np.float32), -self._costs
        flows, ahead, pace = self._flows, self._flows.copy(), 1.0
        for _ in range(iterations):
            levels = self._levels(gains, ahead)
            levels /= 12  # the norm of the 3D Laplacian
            for flow, step in zip(ahead, self._steps, strict=True):
                flow[:-step] += levels[step:] - levels[:-step]
            np.maximum(np.minimum(ahead, self._costs, out=ahead), floor, out=ahead)
            before, pace = pace, (1 + math.sqrt(1 + 4 * pace**2)) / 2
            flows, ahead = ahead, ahead + (before - 1) / pace * (ahead - flows)
        self._flows = flows
        return self._levels(gains, flows).reshape(self._shape)

    def _levels(self, gains: np.ndarray, flows: np.ndarray) -> np.ndarray:
        levels = gains + flows.sum(axis=0)
        for flow, step in zip(flows, self._steps, strict=True):
            levels[step:] -= flow[:-step]
        return levels
