"""ISO-50, the usual surface of CT metrology: the level half-way between the peaks of air and material."""

from __future__ import annotations

import numpy as np
from scipy import ndimage


def iso50(scan: np.ndarray, smoothing: float = 0.0) -> np.ndarray:
    """The smoothed scan less that level, so positive in the material."""
    smooth = ndimage.gaussian_filter(scan.astype(np.float32), smoothing)
    counts, edges = np.histogram(smooth, 512)
    centres = (edges[1:] + edges[:-1]) / 2
    peaks = ndimage.gaussian_filter1d(counts.astype(float), 3)
    level = centres.mean()
    for _ in range(20):
        sides = centres < level, centres >= level
        level = np.mean([np.average(centres[side], weights=counts[side]) for side in sides])
    return smooth - np.mean([centres[side][peaks[side].argmax()] for side in sides])


def crossings(level: np.ndarray) -> np.ndarray:
    """Where a function changes sign between neighbouring voxels, as z, y, x: the vertices of marching cubes."""
    points = []
    for step in np.eye(3, dtype=int):
        before = level[tuple(slice(n - s) for n, s in zip(level.shape, step, strict=True))]
        after = level[tuple(slice(s, None) for s in step)]
        crossed = (before > 0) != (after > 0)
        share = before[crossed] / (before[crossed] - after[crossed])
        points.append(np.argwhere(crossed) + share[:, None] * step)
    return np.concatenate(points)
