"""The scanner's blur: the one that turns stage one's labels into the scan."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..model.problem import BlockData, Problem
from ..prepare.survey import Survey
from ..voxels.blocks import Runner, extent, widened
from ..voxels.grid import Region
from ..voxels.lattice import pick
from .labelling import has_rims, label_block

_PLACES, _PLACE_VOXELS = (4, 12), 14_000
_PATCH = 2 / 3  # the variance that a patch adds to the edges' width, from which the search starts
_STEEP = 0.15  # of the typical edge's height, in one voxel
_MOST = 9.0  # squared voxels
_STAIRS = 0.05  # whole-voxel labels are rougher than the true surface, and call for this much more


def measure_blur(problem: Problem, survey: Survey, runner: Runner) -> tuple[float, ...]:
    """The variance in squared voxels along each axis that the scan has, from a few places with strong edges."""
    sample, axes = survey.sample, len(problem.blur)
    steep = sample.slope * sample.complete
    edges = np.flatnonzero(steep >= min(_STEEP * survey.edges.contrast, steep.max() / 2))
    places = int(np.clip(math.prod(extent(survey.box)) // (4 * _PLACE_VOXELS), *_PLACES))
    chosen = edges[np.argsort(sample.chances[edges] / (sample.weights[edges] + 1e-9))[:places]]
    centres = sample.voxels[:, chosen].T.tolist()
    radius = round(_PLACE_VOXELS ** (1 / axes) / 2)
    start = max(survey.edges.width**2 - _PATCH, _PATCH / 2)
    tasks = [(problem, widened(tuple(slice(i, i + 1) for i in at), radius, survey.box), start) for at in centres]
    variances, weights = np.transpose(list(runner.map(_blur_in, tasks)), (1, 0, 2))
    # One cut face or metal edge can say more than all the rest, and wrongly.
    weights = np.minimum(weights, np.quantile(weights, 0.75, axis=0)) + 1e-30
    return tuple(np.maximum(np.average(variances, axis=0, weights=weights) - _STAIRS, 0).tolist())


def _blur_in(problem: Problem, region: Region, start: float) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Newton on the variances: a little more blur along an axis adds half the second difference.

    Also returns how much the region says about each axis.
    """
    data, variances = BlockData(problem, region), np.full(len(problem.blur), start)
    lattice, values = data.lattice, data.within_classes()
    for refinement in range(3):
        if refinement == 0 or refinement == 2 and has_rims(problem):  # what is a rim depends on the blur
            data.problem = replace(problem, blur=tuple(variances))
            sharp = pick(problem.model.mixture.levels, label_block(data).labels)
        blurred = lattice.blur(sharp.copy(), variances)
        bends = np.array(
            [(lattice.blur(blurred.copy(), one / 2) - blurred).ravel() * 2 for one in np.eye(len(variances))]
        )
        normal = np.einsum("an,bn->ab", bends, bends, dtype=float)
        pull = np.einsum("an,n->a", bends, (values - blurred).ravel(), dtype=float)
        change = np.linalg.solve(normal + (1e-3 * normal.trace() + 1e-12) * np.eye(len(normal)), pull)
        variances = np.clip(variances + change, variances / 4, np.minimum(2 * variances + 0.5, _MOST))
    return variances, normal.diagonal()
