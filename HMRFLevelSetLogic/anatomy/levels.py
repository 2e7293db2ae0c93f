"""Rough tissue levels and shading of a brain, enough to choose thresholds."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

_POWERS = np.array([powers for powers in itertools.product(range(3), repeat=3) if sum(powers) <= 2])


class Levels(NamedTuple):
    gain: np.ndarray  # the scan over this has white matter at 1
    grey: float
    csf: float

    @property
    def csf_is_dark(self) -> bool:
        return self.csf < 1

    @property
    def lowest(self) -> float:
        """Of brain tissue. It does not follow the CSF's level, which mixed voxels raise."""
        return 0.65 * min(self.grey, 1)

    @property
    def highest(self) -> float:
        return 1.3 if self.csf_is_dark else (self.grey + self.csf) / 2

    def is_tissue(self, flat: np.ndarray) -> np.ndarray:
        return (flat > self.lowest) & (flat < self.highest)

    def likeness(self, flat: np.ndarray) -> np.ndarray:
        """1 for solid tissue, falling towards bone and CSF."""
        solid = np.clip((flat / min(self.grey, 0.9) - 0.4) / 0.6, 0, 1)
        if self.csf_is_dark:
            return solid
        return solid - 0.7 * np.clip((flat - self.grey) / max(self.csf - self.grey, 0.1), 0, 1)


def fit_levels(image: np.ndarray, region: np.ndarray, contrast: str) -> Levels:
    """Alternates three-class k-means with a quadratic fit of the log gain to grey and white matter."""
    where = np.flatnonzero(region)
    where = where[:: max(1, where.size // 8000)]
    values = image.ravel()[where].astype(float)
    indices = np.unravel_index(where, image.shape)
    # Clipped, since a polynomial means nothing far from its data.
    axes = [
        np.clip((np.arange(n) - at.mean()) / (at.std() + 1), -2.5, 2.5)
        for n, at in zip(image.shape, indices, strict=True)
    ]
    tables = [axis[:, None] ** powers for axis, powers in zip(axes, _POWERS.T, strict=True)]
    basis = np.prod([table[at] for table, at in zip(tables, indices, strict=True)], axis=0)
    white, csf = (2, 0) if contrast == "t1" else (0, 2)
    # Usual ratios to white matter; quantiles for all three would fail where the ventricles are large.
    quantile, ratios = (0.85, (0.35, 0.72, 1)) if contrast == "t1" else (0.2, (1, 1.35, 2.5))
    means = np.quantile(values, quantile) * np.array(ratios)
    weights = np.zeros(len(_POWERS))
    # In T2, deep nuclei are darker than cortex, and a free gain would take that for shading.
    by_degree = np.array([0, 0.02, 0.15]) if contrast == "t2" else np.zeros(3)
    stiffness = np.diag(1 + values.size * by_degree[_POWERS.sum(axis=1)])
    for _ in range(15):
        corrected = values / np.exp(np.clip(basis @ weights, -1, 1))
        nearest = np.digitize(corrected, (means[1:] + means[:-1]) / 2)
        means = np.array([np.median(corrected[nearest == k]) if k in nearest else means[k] for k in range(3)])
        means = np.maximum(np.sort(means), 1e-3)
        used = (nearest != csf) & (np.abs(corrected / means[nearest] - 1) < 0.3)
        design, target = basis[used], np.log(values[used] / means[nearest[used]])
        weights = np.linalg.solve(design.T @ design + stiffness, design.T @ target)
    log_gain = (tables[0][:, None] * tables[1] * weights) @ tables[2].T
    gain = np.exp(np.clip(log_gain, -1, 1).astype(np.float32)) * np.float32(means[white])
    grey, fluid = float(means[1] / means[white]), float(means[csf] / means[white])
    # In thick slices few voxels are pure CSF.
    return Levels(gain, grey, fluid if contrast == "t1" else max(fluid, 1.9 * grey))
