"""The noise at the scale of an edge, and how it varies over the scan."""

from __future__ import annotations

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..voxels.grid import Region
from .nodes import Nodes
from .sample import Sample, leftover_terms, patch_terms

_FLATTEST = 0.3  # the share of each class whose roughness is taken for noise
_LOW_TAIL = 0.01  # of a class's structure, which edges do not reach
_TEXTURE = 0.4  # of the variance: even the plainest tissue has about this much more in its slopes
_TEXTURED = 2  # times the least factor between slopes and roughness: a material with an interior may have this much
_LOUDEST = 3  # times the deviation elsewhere. More is a class that shows its edges
_UNEVEN = 1.5  # the variance in a class's flat places, over that in its quietest
_FEWEST = 200  # points that a class needs to be asked
_MAP_CELLS, _MAP_BLUR = 1000, 0.7  # the blur, in cells, fills those that hold no flat point
_MAP_POINTS = 10  # a cell with this many points is believed half-way


class NoiseMap(NamedTuple):
    """The local deviation over the typical one."""

    nodes: Nodes
    ratios: np.ndarray

    def __call__(self, region: Region) -> np.ndarray:
        return self.nodes.interpolate(self.ratios, region)


def rough_noise(sample: Sample) -> np.ndarray:
    """One deviation for each channel, before the classes are known. Constant patches say nothing and are left out."""
    varied = (each[each > 0] for each in sample.roughness[:, : sample.even])
    return np.sqrt([_variance(each, _freedoms(sample)[1], _FLATTEST) if len(each) else 0.0 for each in varied])


def class_noise(
    sample: Sample, labels: np.ndarray, solid: np.ndarray, gaps: np.ndarray, box: Region
) -> tuple[float, NoiseMap]:
    """The deviation of white noise that would disturb the weakest boundary as much as the scan's own, and its map."""
    smooth, rough = _freedoms(sample)
    chosen = np.flatnonzero(sample.complete[: sample.even])
    chosen = chosen if len(chosen) > _FEWEST else np.arange(sample.even)
    structure, roughness = (each[:, chosen].mean(axis=0) for each in (sample.structure, sample.roughness))
    counts, quiet = np.bincount(labels[chosen], minlength=len(solid) + 1)[1:], np.zeros(len(chosen))
    variances, factors = np.zeros((2, len(solid)))
    for k in np.flatnonzero(counts >= min(_FEWEST, counts.max())):
        own = (labels[chosen] == k + 1) & (roughness > 0)
        # The darkest class may be masked and the brightest clipped; any other that is blank has next to no noise.
        if own.sum() < (1 - _FLATTEST) * counts[k] and (k in (0, len(solid) - 1) or not own.any()):
            continue
        flat = own & (structure <= np.quantile(structure[own], _FLATTEST))
        # Noise is in every patch, so the smoothest bound it; fine structure leaves some patches free.
        bound = min(
            _UNEVEN * _variance(roughness[own], rough, _LOW_TAIL), sample.centre[:, chosen[own]].var(axis=1).mean()
        )
        variances[k] = min(_variance(roughness[flat], rough, 0.5), float(bound))
        if variances[k]:
            factors[k] = _variance(structure[own], smooth, _LOW_TAIL) / variances[k]
        if variances[k] and solid[k]:
            # Noise of any strength keeps the ratio of structure to roughness, and an edge raises it.
            plain = own & (structure < _LOUDEST * factors[k] * roughness)
            quiet[plain] = variances[k] / roughness[plain]
    noise = _at_the_weakest_boundary(variances, factors, solid, gaps) if variances.any() else 0.0
    return min(noise, sample.most_noise), _mapped(sample, chosen, quiet, box)


def _at_the_weakest_boundary(variances: np.ndarray, factors: np.ndarray, solid: np.ndarray, gaps: np.ndarray) -> float:
    """`gaps` lead from each class to its nearest, and the two at the smallest are asked.

    Reconstruction filters correlate neighbouring voxels, which moves noise from a patch's roughness into its slopes, by
    the same factor in every class. A class with a greater factor shows its edges, and its variance is discounted.
    """

    def nearest_two(among: np.ndarray) -> np.ndarray:
        return among & (gaps <= np.sort(gaps[among])[:2].max())

    asked = nearest_two(variances > 0)
    if not (solid & (variances > 0)).any():  # the slopes are all edges
        return float(np.sqrt(np.minimum(variances[asked], _LOUDEST**2 * variances[asked].min()).mean()))
    plain = nearest_two(solid & (variances > 0))
    factor = factors[plain].min()
    discount = np.minimum(np.where(solid, _TEXTURED, 1) * factor / (factors + 1e-30), 1) ** 2
    variance = np.maximum(variances * discount, variances[plain].min())[asked].mean()
    return float(np.sqrt(variance * np.clip(factor - _TEXTURE, 1, _LOUDEST**4)))


def _mapped(sample: Sample, points: np.ndarray, quiet: np.ndarray, box: Region) -> NoiseMap:
    """`quiet` is the class's variance over the patch's, or 0 where unknown. Its mean goes by the flattest patches."""
    nodes, known = Nodes.spread(box, sample.nodes.spacing, _MAP_CELLS), quiet > 0
    quiet = np.minimum(quiet[known] / np.median(quiet[known]), _LOUDEST) if known.any() else quiet[known]
    cells, usual = nodes.cells_of(sample.voxels[:, points[known]]), quiet.mean() if known.any() else 1
    sums = (
        np.bincount(cells, each, np.prod(nodes.shape)).reshape(nodes.shape) for each in (quiet, np.ones(len(quiet)))
    )
    total, count = (ndimage.gaussian_filter(each.astype(float), _MAP_BLUR) for each in sums)
    ratios = np.sqrt((count + _MAP_POINTS) / (total / usual + _MAP_POINTS))
    return NoiseMap(nodes, np.clip(ratios, 1 / _LOUDEST, _LOUDEST).astype(np.float32))


def _freedoms(sample: Sample) -> tuple[int, int]:
    return len(patch_terms(sample.nodes.spacing)), len(leftover_terms(sample.nodes.spacing))


def _variance(mean_squares: np.ndarray, freedom: int, share: float) -> float:
    """From a quantile of χ² over its degrees of freedom, by Wilson and Hilferty's approximation."""
    spread = 2 / (9 * freedom)
    ratio = max(1 - spread + NormalDist().inv_cdf(share) * spread**0.5, spread) ** 3
    return float(np.quantile(mean_squares, share)) / ratio
