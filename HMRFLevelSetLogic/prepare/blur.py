"""The scanner's blur, from how much a further blur flattens the scan's edges."""

from __future__ import annotations

import numpy as np

from ..lattice import Lattice, pick
from ..run.blocks import widened
from .survey import Survey

_FINE, _COARSE = 0.5, 1.5  # variances of the two further blurs
_MEASURING = 1 / 3 + 1 / 12  # added by a central difference, and by an edge that lies between voxels
_PLACES, _MOST_BLUR = 8, 3.0


def measure_blur(survey: Survey, contrast: float) -> tuple[float, ...]:
    """The blur's variance in squared voxels along each axis that the scan has.

    An edge blurred with variance V has a peak slope proportional to 1/√V, whatever its height. So the ratio of its
    slopes after two further blurs gives V. Thin walls only lower the estimate, which is the safe side.
    """
    sample, axes = survey.sample, len(survey.sample.lattice.axes)
    structure = sample.structure.sum(axis=0) * (0.01 + sample.complete)
    edges = np.flatnonzero(structure >= np.quantile(structure, 0.999) / 8)
    chosen = sample.places[edges[(2 * np.arange(_PLACES) + 1) * len(edges) // (2 * _PLACES)]]
    found = []
    for node in zip(*np.unravel_index(np.unique(chosen), sample.nodes.shape), strict=True):
        centre = tuple(slice(along[i], along[i] + 1) for along, i in zip(sample.nodes.indices, node, strict=True))
        values, usable = survey.scan.read(widened(centre, round(33_000 ** (1 / axes) / 2), survey.box))
        lattice = Lattice(usable, survey.scan.spacing)
        found.append(_edge_ratios(lattice.flatten(values), lattice, contrast))
    ratios, peaks, normals = (np.concatenate(each, axis=-1) for each in zip(*found, strict=True))
    if len(ratios) < 10:
        return (0.0,) * axes
    variances = []
    for along in normals:
        facing = along > 0.7 if np.sum(along > 0.7) > 100 else np.ones(len(along), bool)
        # The sides of a thin wall cancel in the coarse blur, so they are among the weaker edges.
        strong = facing & (peaks >= np.median(peaks[facing]))
        ratio = max(float(np.median(ratios[strong])), 1.001) ** 2
        total = (_COARSE - ratio * _FINE) / (ratio - 1) - _MEASURING
        variances.append(float(np.clip(total, 0, _MOST_BLUR**2)))
    return tuple(variances)


def _edge_ratios(values: np.ndarray, lattice: Lattice, contrast: float) -> tuple[np.ndarray, ...]:
    """On the crests of edges: the fine slope over the coarse, the squared coarse slope, and the squared normal."""
    axes = len(lattice.axes)
    fine = lattice.blur(values, [_FINE] * axes)
    coarse = lattice.blur(fine.copy(), [_COARSE - _FINE] * axes)
    fine, coarse = (
        np.array([np.roll(each, -step, axis=-1) - np.roll(each, step, axis=-1) for step in lattice.steps])
        for each in (fine, coarse)
    )
    along = np.square(coarse).sum(axis=1)
    strength = along.sum(axis=0)
    inner = lattice.usable
    for _ in range(3):  # the blurs see a mirror at the border
        inner = inner & np.all([np.roll(inner, sign * step) for step in lattice.steps for sign in (1, -1)], axis=0)
    points = np.flatnonzero(inner & (strength > max(np.max(strength * inner) / 16, (contrast / 4) ** 2)))
    normals, peak = pick(along, points) / strength[points], strength[points]
    step = np.array(lattice.steps)[normals.argmax(axis=0)]
    crest = (peak >= strength[points + step]) & (peak >= strength[points - step])
    ratios = (pick(fine, points) * pick(coarse, points)).sum(axis=(0, 1)) / peak
    return ratios[crest], peak[crest], normals[:, crest]
