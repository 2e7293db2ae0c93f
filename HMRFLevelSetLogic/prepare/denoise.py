"""Denoising that keeps edges: each voxel averages the neighbours that resemble it in a smoothed copy."""

from __future__ import annotations

import itertools
import math

import numpy as np

from ..voxels.lattice import Lattice

_LIKENESS = 1.0  # neighbours that differ by more than this many noise deviations get no weight
# The variance of the guide's blur in squared voxels, when the noise equals the contrast, and its power of their ratio.
_GUIDE, _GUIDE_POWER = 1.7, 0.7
_ONE_PASS, _MOST_PASSES = 0.45, 4  # one pass is enough for noise of this share of the contrast
_FARTHEST = 0.05  # the least weight of a neighbour that is worth its time
_NEGLIGIBLE = 0.025  # of the contrast: such noise moves a boundary by hundredths of a voxel
_CHUNK = 40_000  # voxels whose working arrays fit the nearest large cache


def denoise(values: np.ndarray, lattice: Lattice, noise: float, ratios: np.ndarray, contrast: float) -> np.ndarray:
    """`values` is channels × voxels, and `ratios` the local noise over `noise`.

    The smaller the `contrast` between classes, the harder it smooths.
    """
    ratio = min(noise / contrast, 2.0)
    if ratio < _NEGLIGIBLE:
        return values
    # Thick slices and pictures offer fewer neighbours, and so need more smoothing along the axes that remain.
    reach = sum(1 / spacing**2 for spacing in lattice.spacing)
    guide = lattice.blur(values.copy(), lattice.isotropic(_GUIDE * ratio**_GUIDE_POWER * 3 / reach))
    widths = ratios * np.float32(_LIKENESS * noise * math.sqrt(len(values)))
    for _ in range(min(math.ceil((ratio / _ONE_PASS) ** (4 / reach)), _MOST_PASSES)):
        values = guide = _average_alike(values, guide, lattice, widths**-2)
    return values


def _average_alike(values: np.ndarray, guide: np.ndarray, lattice: Lattice, sharpness: np.ndarray) -> np.ndarray:
    guide = guide.copy()
    guide[0] += ~lattice.usable * np.float32(1e9)  # like nothing that is usable
    pairs = []
    for offset in itertools.product((-1, 0, 1), repeat=len(lattice.axes)):
        nearness = math.prod(spacing**-2 for spacing, moved in zip(lattice.spacing, offset, strict=True) if moved)
        if (step := int(np.dot(offset, lattice.steps))) > 0 and nearness > _FARTHEST:
            pairs.append((step, nearness))
    total, weights = values.copy(), np.ones(values.shape[1], np.float32)
    for first in range(0, len(weights), _CHUNK):
        for step, nearness in pairs:
            last = max(first, min(first + _CHUNK, len(weights) - step))
            here, there = slice(first, last), slice(first + step, last + step)
            difference = guide[:, here] - guide[:, there]
            weight, *others = np.square(difference, out=difference)
            for other in others:
                weight += other
            weight *= sharpness[here]
            np.clip(np.subtract(1, weight, out=weight), 0, 1, out=weight)
            weight *= weight
            if nearness < 1:
                weight *= nearness
            weights[here] += weight
            weights[there] += weight
            total[:, here] += weight * values[:, there]
            total[:, there] += weight * values[:, here]
    return np.divide(total, weights, out=total)
