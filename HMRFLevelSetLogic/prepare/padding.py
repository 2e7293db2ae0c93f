"""The value that a CT scanner writes outside its field of view."""

from __future__ import annotations

import itertools

import numpy as np

from .sample import Patches


def find_padding(patches: Patches) -> float | None:
    """One constant, at an end of the range and apart from the rest.

    It is below any air in Hounsfield units, or fills the corners round the field of view. Any other constant
    background is a class.
    """
    voxels, centres = patches.channels[0], patches.centres[0]
    for value, outwards in ((centres.min(), -1), (centres.max(), 1)):
        padded = voxels == value
        if padded.all(axis=0).mean() < 0.001 or not len(rest := np.flatnonzero(~padded.any(axis=0))):
            continue
        low, high = np.quantile(centres[rest].astype(float), (0.02, 0.98))
        gap = (float(value) - high if outwards > 0 else low - float(value)) / (high - low + 1e-30)
        noisy = np.mean(voxels[0, rest] != centres[rest]) > 0.5
        below_any_air = value < -1030 and gap > 0.05 and (noisy or -1100 < low < -900)
        if below_any_air or gap > 0.2 and noisy and _outside_a_cylinder(centres == value, patches.usable):
            return float(value)
    return None


def _outside_a_cylinder(chosen: np.ndarray, usable: np.ndarray) -> bool:
    """Whether the chosen nodes are the corners that a round field of view leaves."""
    along = [(2 * at + 1) / n - 1 for at, n in zip(np.nonzero(usable), usable.shape, strict=True)]
    for a, b in itertools.combinations(along, 2):
        corners, middle = np.hypot(a, b) > 1.15, np.hypot(a, b) < 0.85
        if corners.any() and middle.any() and chosen[corners].mean() > 0.98 and chosen[middle].mean() < 0.01:
            return True
    return False
