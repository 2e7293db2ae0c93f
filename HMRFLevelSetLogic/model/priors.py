"""How probability maps enter the labels and the level set.

Between Gaussians of deviation s whose means are c apart, log odds L move the boundary by L (s / c)² of that step. Both
stages move it so, by the same s, or the second would undo what the maps did in the first.
"""

from __future__ import annotations

import numpy as np

# A smooth map says the same at all the voxels round a boundary, and the smoothing pools their noise. At full weight
# it would be counted once for each, and would wear away thin structures.
_SHARE = 0.1
_LEAST = np.float32(1e-4)  # no map rules a class out entirely: atlases are never exact


def prior_costs(maps: np.ndarray) -> np.ndarray | None:
    """Minus the log of probability maps on any scale. What is not a finite positive number counts as 0."""
    if not len(maps):
        return None
    costs = np.fmax(maps, 0, dtype=np.float32)
    if costs.max(initial=0) == np.inf:
        costs[np.isinf(costs)] = 0
    costs /= np.maximum(costs.sum(axis=0), np.float32(1e-30))
    costs += _LEAST
    return np.negative(np.log(costs, out=costs), out=costs)


def prior_weight(spread: float, sd: float) -> float:
    """The factor on the costs, where a tissue varies in itself by `spread` and the likelihood knows only `sd`."""
    return _SHARE + (spread / sd) ** 2


def prior_force(log_odds: np.ndarray, sd: float, contrast: np.ndarray) -> np.ndarray:
    """The push on a boundary, in the data term's unit: the squared contrast across it."""
    return np.clip(log_odds * np.square(np.float32(sd) / contrast), -1, 1)
