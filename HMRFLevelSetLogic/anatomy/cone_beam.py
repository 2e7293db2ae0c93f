"""The scale and the shading of a CT that is not calibrated, as a cone-beam CT is not."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .coarse import box_of
from .morphology import face_range

_DARK = 0.3  # of the way from the lowest levels to soft tissue: air with its noise and scatter
_GAP = 0.05  # of that way: air that was clipped lies no further under the lowest levels, and padding does
_EVEN = 0.15  # of the scan's range; soft tissue varies less from one sample to the next, and bone varies more
_CORTEX = 0.97  # the quantile that is cortex in a jaw, where metal is rarer
_AROUND = 8  # samples round the box of what is dense, in which flesh is sought: a hand's scan is nearly all air
_LEAST_AIR = 0.7  # air lies at least this far under soft tissue, for each step that cortex lies above it
_FAR = 10  # times as far from air as soft tissue is: beyond metal


class Levels(NamedTuple):
    """In the scan's own unit."""

    darkest: float  # air, or fat where the field of view holds none
    air: float
    tissue: float
    cortex: float  # in a jaw; lower where bone is scarce

    @property
    def has_air(self) -> bool:
        return self.air == self.darkest

    def relative(self, values: np.ndarray) -> np.ndarray:
        """0 in air and 1 in soft tissue."""
        return np.nan_to_num((values - self.air) / (self.tissue - self.air), posinf=0, neginf=0).clip(-_FAR, _FAR)


def levels_of(sample: np.ndarray) -> Levels | None:
    """The levels of air and of soft tissue, on any scale, from evenly spaced voxels."""
    sample = np.where(np.abs(sample.astype(float)) < 1e30, sample, np.nan).astype(np.float32)
    values = sample[np.isfinite(sample)]
    # The least value may be padding, which says nothing of air.
    if not values.size or not (scanned := values[values > values.min()]).size:
        return None
    lowest, cortex, highest = np.quantile(scanned, (0.002, _CORTEX, 0.99)).tolist()
    smooth = ndimage.uniform_filter(np.fmax(sample, lowest), 2)
    half = min((lowest + cortex) / 2, smooth.max())
    smooth = smooth[box_of(smooth >= half, (_AROUND,) * 3)]
    low, high = face_range(smooth)
    if not (even := np.sort(smooth[(high - low <= _EVEN * (highest - lowest)) & (smooth > lowest)])).size:
        return None
    # Weighed by height, air counts for little, and bone is too seldom even to count.
    mass = np.cumsum(even - lowest, dtype=float)
    tissue = float(even[np.searchsorted(mass, mass[-1] / 2)])
    span = tissue - lowest
    darkest = float(np.median(values[(values >= lowest - _GAP * span) & (values <= lowest + _DARK * span)]))
    # Where there is no air, cortex gives the scale: it lies about as far above soft tissue as air would below.
    air = darkest if tissue - darkest >= _LEAST_AIR * (cortex - tissue) else 2 * tissue - cortex
    return Levels(darkest, air, tissue, cortex) if air < tissue else None


def shading(relative: np.ndarray) -> np.ndarray:
    """A quadratic through the soft tissue. Its weights narrow, so that it leaves fat below and marrow above."""
    axes = np.ix_(*[np.linspace(-1, 1, n, dtype=np.float32) for n in relative.shape])
    terms = [a * b for a, b in itertools.combinations_with_replacement([np.ones(1, np.float32), *axes], 2)]
    low, high = face_range(relative)
    even = np.flatnonzero((low > 0.65) & (high < 1.35))
    chosen = np.unravel_index(even[:: len(even) // 30_000 + 1], relative.shape)
    design, values = np.stack([np.broadcast_to(term, relative.shape)[chosen] for term in terms], 1), relative[chosen]
    weights = np.zeros(len(terms))
    for width in np.geomspace(0.15, 0.03, 10):
        residual = values - 1 - design @ weights
        weighted = design.T * np.exp(-0.5 * np.square(residual / np.where(residual > 0, 1.5 * width, width)))
        weights = np.linalg.solve(
            weighted @ design + 1e-4 * (len(values) + 1) * np.eye(len(terms)), weighted @ (values - 1)
        )
    return np.clip(1 + sum(np.float32(weight) * term for weight, term in zip(weights, terms, strict=True)), 0.6, 1.5)
