"""How well placed maps explain a scan: a mixture with a histogram for each tissue, and so for any contrast.

The likelihood of a voxel is Σₖ πₖ(T x) hₖ(I(x)), as in Ashburner and Friston, "Unified segmentation" (2005).
"""

from __future__ import annotations

import numpy as np

from ..sampling import Axes, steps_of
from .maps import F, Tissue

BINS = 64
_BRAIN_VOLUME = 1.5e6
_STRAY = 0.02  # the share of every tissue that may look like anything
_APART = np.subtract.outer(np.arange(BINS), np.arange(BINS))
_SMOOTHING = (np.exp(-0.5 * _APART**2) / np.exp(-0.5 * _APART**2).sum(axis=0)).astype(F)


def binned(relative: np.ndarray) -> np.ndarray:
    """Bins for intensities whose usual level is 1. They are finest where the brain's tissues lie."""
    squared = np.square(relative)
    return (relative / (relative + 1) * F(BINS / 2) + squared / (squared + 1) * F(BINS / 2 - 0.01)).astype(np.intp)


def node_weight(axes: Axes) -> float:
    """The share of a brain that one node stands for, so that no fit depends on how finely the scan is sampled."""
    return float(np.prod(steps_of(axes))) / _BRAIN_VOLUME


class Histograms:
    """Each tissue's density over that of the whole sample, for several placements of the atlas at once."""

    def __init__(self, placements: int = 1) -> None:
        self.ratios = np.ones((placements, BINS, len(Tissue)), F)

    def at(self, bins: np.ndarray) -> np.ndarray:
        """(Placements × points) × tissues."""
        return self.ratios.take(bins, axis=1).reshape(-1, len(Tissue))

    def learn(self, shares: np.ndarray, bins: np.ndarray, steps: int = 1) -> np.ndarray:
        """Steps of expectation-maximisation, given the atlas's shares at the points. Returns the last posteriors."""
        order = np.argsort(bins.astype(np.uint8), kind="stable")
        sizes = np.bincount(bins, minlength=BINS)
        starts, overall = (np.cumsum(sizes) - sizes)[sizes > 0], _SMOOTHING @ (sizes / F(len(bins))).astype(F) + F(1e-6)
        for _ in range(steps):
            posteriors = shares * self.at(bins)
            posteriors /= np.einsum("nk->n", posteriors)[:, None]
            counts = np.zeros_like(self.ratios)
            by_bin = posteriors.reshape(len(counts), -1, len(Tissue)).take(order, axis=1)
            counts[:, sizes > 0] = np.add.reduceat(by_bin, starts, axis=1)
            density = _SMOOTHING @ counts + overall[:, None]
            density /= density.sum(axis=1, keepdims=True)
            self.ratios = F(1 - _STRAY) * density / overall[:, None] + F(_STRAY)
        return posteriors
