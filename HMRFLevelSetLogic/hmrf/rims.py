"""Mixed voxels that look like a third class: the blurred edge between a dark and a bright one."""

from __future__ import annotations

import math

import numpy as np

from ..model.problem import BlockData
from ..voxels.lattice import pick

_LEAST_BLUR = 0.1  # squared voxels: a voxel's own width mixes two materials
# An edge reaches this many of its deviations, and further for each class, since the outer ones lie nearer its foot.
_REACH, _REACH_PER_CLASS, _MOST_CLASSES = 1.3, 0.1, 6
_FLAT = 0.55  # of an edge's slope: a voxel with less is not on it


def find_rims(labels: np.ndarray, values: np.ndarray, data: BlockData) -> tuple[np.ndarray, np.ndarray]:
    """The voxels of false rims, and the label of the side that fills more of each.

    A voxel is suspect when a darker and a brighter label lie within reach of the blur. It is cleared by a plateau
    nearby: a voxel of its own label that is too flat to be part of one edge from the darker to the brighter.
    """
    lattice, mixture = data.lattice, data.problem.model.mixture
    variances = [max(variance, _LEAST_BLUR) for variance in data.problem.blur]
    reach = _REACH + _REACH_PER_CLASS * min(len(mixture), _MOST_CLASSES)
    radii = [math.ceil(math.sqrt(variance) * reach) for variance in variances]
    darkest, brightest = lattice.box_range(labels, radii)
    voxels = np.flatnonzero((darkest < labels) & (labels < brightest))
    own, dark, bright = (pick(each, voxels) for each in (labels, darkest, brightest))
    level, low, high = (mixture.levels[:, each] for each in (own, dark, bright))
    here, step = pick(values, voxels), high - low
    height = np.square(step).sum(axis=0) + np.float32(1e-12)
    position = ((here - low) * step).sum(axis=0) / height

    # The slope of one edge at this position, as a central difference sees it. 4t(1 − t) is close to a Gaussian's.
    around = lattice.around(values, voxels)
    widths = np.float32(np.pi / 2) * (np.array(variances, np.float32) + np.float32(0.5))
    slope = np.einsum("a,can->n", widths, np.square(around[:, ::2] - around[:, 1::2]))
    too_flat = slope < height * np.square(_FLAT * 4 * np.clip(position * (1 - position), 0, None))
    # With several channels, a class may lie beside the line from dark to bright, and is then no mix of them.
    aside = np.square(here - low - position * step).sum(axis=0) > np.square(here - level).sum(axis=0) + 1e-3 * height
    at_level = np.square(here - level).sum(axis=0) < np.square(mixture.gaps[own - 1] / 3)

    plateaus = labels.copy()
    plateaus[voxels[~(too_flat & at_level | aside)]] = 0
    rim = np.ones(len(voxels), bool)
    for label in np.flatnonzero(np.bincount(own)).tolist():
        near = lattice.box_maximum((plateaus == label).view(np.uint8), radii)
        rim &= (own != label) | (pick(near, voxels) == 0)
    return voxels[rim], np.where(position > 0.5, bright, dark)[rim]
