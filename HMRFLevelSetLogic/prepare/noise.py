"""The noise level, from what smooth shapes leave unexplained in the sample's patches."""

from __future__ import annotations

from statistics import NormalDist

import numpy as np

from .sample import Sample, patch_terms

_MOST = 20_000  # patches looked at
_ANATOMY = 1.4  # even the plainest tissue has about this much more in its slopes than its noise explains


def rough_noise(sample: Sample) -> np.ndarray:
    """One deviation for each channel, before the classes are known. Constant patches say nothing and are left out."""
    variances = []
    for roughness in sample.roughness[:, :: len(sample) // _MOST + 1]:
        varied = roughness[roughness > 0]
        variances.append(_variance(varied, _freedoms(sample)[1], 0.3) if len(varied) else 0.0)
    return np.sqrt(variances)


def class_noise(sample: Sample, labels: np.ndarray) -> float:
    """The deviation of the white noise that would disturb a boundary as much as the scan's own noise does.

    Reconstruction filters correlate neighbouring voxels, which moves noise from a patch's roughness into its slopes.
    The class that shows this least has the least anatomy in its slopes, and gives the factor.
    """
    smooth, rough = _freedoms(sample)
    chosen = np.flatnonzero(sample.complete) if sample.complete.mean() > 0.1 else np.arange(len(sample))
    chosen = chosen[:: len(chosen) // (2 * _MOST) + 1]
    structure, roughness = (each[:, chosen].mean(axis=0) for each in (sample.structure, sample.roughness))
    variances, factors = [], []
    counts = np.bincount(labels[chosen])
    for label in np.flatnonzero(counts >= min(200, counts.max())):
        own = labels[chosen] == label
        flat = own & (structure <= np.quantile(structure[own], 0.3))
        variances.append(_variance(roughness[flat], rough, 0.5))
        if variances[-1] > 0:
            factors.append(_variance(structure[own], smooth, 0.05) / variances[-1])
    # The median, since a class without an interior shows its edges as noise.
    return float(np.sqrt(np.median(variances) * np.clip(min(factors, default=1) / _ANATOMY, 1, 9)))


def _freedoms(sample: Sample) -> tuple[int, int]:
    terms, offsets = patch_terms(sample.nodes.spacing).shape
    return terms, max(offsets - 1 - terms, 1)


def _variance(mean_squares: np.ndarray, freedom: int, quantile: float) -> float:
    """From a quantile of χ² over its degrees of freedom, by Wilson and Hilferty's approximation."""
    spread = 2 / (9 * freedom)
    return float(np.quantile(mean_squares, quantile)) / (1 - spread + NormalDist().inv_cdf(quantile) * spread**0.5) ** 3
