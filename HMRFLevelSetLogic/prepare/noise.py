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
_LOW_TAIL = 0.05  # of a class's structure, which edges do not reach
_TEXTURE = 1.4  # even the plainest tissue has about this much more variance in its slopes than its noise explains
_LOUDEST = 3  # times the deviation elsewhere. More is a class that shows its edges
_UNEVEN = 1.5  # the variance in a class's flat places, over that in its quietest
_FEWEST = 200  # points that a class needs to be asked
_MAP_CELLS = 1000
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


def class_noise(sample: Sample, labels: np.ndarray, solid: np.ndarray, box: Region) -> tuple[float, NoiseMap]:
    """The deviation of the white noise that would disturb a boundary as much as the scan's own noise does.

    Reconstruction filters correlate neighbouring voxels, which moves noise from a patch's roughness into its slopes.
    The class that shows this least has the least anatomy in its slopes, and gives the factor. A class that is not
    `solid` has only edges, and is asked only if no other answers.
    """
    smooth, rough = _freedoms(sample)
    chosen = np.flatnonzero(sample.complete[: sample.even])
    chosen = chosen if len(chosen) > _FEWEST else np.arange(sample.even)
    structure, roughness = (each[:, chosen].mean(axis=0) for each in (sample.structure, sample.roughness))
    variances: list[float] = []
    factors, unclipped, quiet = [], [], np.zeros(len(chosen))
    counts = np.bincount(labels[chosen])
    for label in sorted(np.flatnonzero(counts >= min(_FEWEST, counts.max())), key=lambda label: not solid[label - 1]):
        if variances and not solid[label - 1]:
            break
        own = (labels[chosen] == label) & (roughness > 0)
        blank = 1 - np.count_nonzero(own) / counts[label]
        if blank > _FLATTEST:  # masked, or drawn without noise
            continue
        flat = own & (structure <= np.quantile(structure[own], _FLATTEST))
        # Noise is in every patch, so the smoothest bound it; fine structure leaves some patches free.
        bound = min(
            _UNEVEN * _variance(roughness[own], rough, _LOW_TAIL), sample.centre[:, chosen[own]].var(axis=1).mean()
        )
        if variance := min(_variance(roughness[flat], rough, 0.5), float(bound)):
            variances.append(variance)
            unclipped += [variance] * int(blank == 0)
            factors.append(_variance(structure[own], smooth, _LOW_TAIL) / variance)
            # Noise of any strength keeps the ratio of structure to roughness, and an edge raises it.
            plain = own & (structure < _LOUDEST * factors[-1] * roughness)
            quiet[plain] = variance / roughness[plain]
    if not variances:
        return 0.0, _mapped(sample, chosen, quiet, box)
    variance = np.median(np.minimum(variances, _LOUDEST**2 * min(unclipped, default=np.inf)))
    noise = float(np.sqrt(variance * np.clip(min(factors) / _TEXTURE, 1, _LOUDEST**4)))
    return min(noise, sample.most_noise), _mapped(sample, chosen, quiet, box)


def _mapped(sample: Sample, points: np.ndarray, quiet: np.ndarray, box: Region) -> NoiseMap:
    """`quiet` is the class's variance over the patch's, or 0 where unknown. Its mean goes by the flattest patches."""
    nodes, known = Nodes.spread(box, sample.nodes.spacing, _MAP_CELLS), quiet > 0
    quiet = np.minimum(quiet[known] / np.median(quiet[known]), _LOUDEST) if known.any() else quiet[known]
    cells, usual = nodes.cells_of(sample.voxels[:, points[known]]), quiet.mean() if known.any() else 1
    sums = (
        np.bincount(cells, each, np.prod(nodes.shape)).reshape(nodes.shape) for each in (quiet, np.ones(len(quiet)))
    )
    total, count = (ndimage.gaussian_filter(each.astype(float), 0.7) for each in sums)
    ratios = np.sqrt((count + _MAP_POINTS) / (total / usual + _MAP_POINTS))
    return NoiseMap(nodes, np.clip(ratios, 1 / _LOUDEST, _LOUDEST).astype(np.float32))


def _freedoms(sample: Sample) -> tuple[int, int]:
    return len(patch_terms(sample.nodes.spacing)), len(leftover_terms(sample.nodes.spacing))


def _variance(mean_squares: np.ndarray, freedom: int, share: float) -> float:
    """From a quantile of χ² over its degrees of freedom, by Wilson and Hilferty's approximation."""
    spread = 2 / (9 * freedom)
    ratio = max(1 - spread + NormalDist().inv_cdf(share) * spread**0.5, spread) ** 3
    return float(np.quantile(mean_squares, share)) / ratio
