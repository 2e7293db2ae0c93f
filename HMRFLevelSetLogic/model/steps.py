"""Evidence of a scan's materials in its strong edges. An edge is explained if its ends are in two classes."""

from __future__ import annotations

import numpy as np

from ..prepare.edges import Edges
from ..prepare.statistics import median, quantile
from .flats import Flats, nearest

_STRONG = 6  # an edge counts when it is this many times as high as the spread of the materials at its ends
_FLANK = 0.2  # of an edge's height at each end: a new boundary that cuts it there does not explain it
# Edges that are cut short end between two levels, and noise just beyond one. So a level that is this many times further
# above the brightest than it need be takes only this share of the usual evidence.
_FAR, _RARE = 1.8, 0.02
_CANDIDATES = (np.arange(32) + 0.5) / 32  # quantiles of the unexplained ends


class Steps:
    """`edges` are without their shading, and `raw_heights` with it."""

    def __init__(self, edges: Edges, raw_heights: np.ndarray, flats: Flats) -> None:
        heights = np.minimum(edges.heights, raw_heights)  # where the gain is low, correcting it raises the noise too
        strong = heights > _STRONG * flats.spread_near(edges.ends).min(axis=0)
        self._flats, self._ends, self._heights = flats, edges.ends[:, strong], heights[strong]
        self._flanks = self._ends + _FLANK * (self._ends[::-1] - self._ends)
        # An edge counts by its height, up to the typical one, so that a little metal does not outweigh all else.
        areas = edges.areas[strong]
        shares = areas * np.minimum(self._heights, median(self._heights, areas) if strong.any() else 0)
        self._shares = shares / (shares.sum() + 1e-30)

    def joined(self, levels: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """For each class, the share of the edges that lie between two of its own levels."""
        low, high = nearest(levels, self._ends)
        within_a_class = (low != high) & (classes[low] == classes[high])
        return np.bincount(classes[low], self._shares * within_a_class, classes.max() + 1)

    def missing(self, levels: np.ndarray, worth: float, spreads: float) -> list[tuple[float, float]]:
        """Further levels that would each explain this share of the edges, and how much; the best first.

        Each lies in a gap of its own, and so many `spreads` from its neighbour that it is not the tail of its noise.
        """
        (low, high), spread = nearest(levels, self._ends), self._flats.spreads(levels)
        within = low == high
        unexplained = within & (self._heights > _STRONG * spread[low])  # the rest is the material's own unevenness

        def gain(level: float) -> float:
            more = np.sort([*levels, level])
            won, lost = np.not_equal(*nearest(more, self._flanks)), np.equal(*nearest(more, self._ends))
            return float(self._shares @ (unexplained & won) - self._shares @ (~within & lost))

        ends, shares = self._ends[:, unexplained].ravel(), np.tile(self._shares[unexplained], 2)
        owners = nearest(levels, ends)
        apart = np.abs(ends - levels[owners]) > spreads * spread[owners]
        ends, shares, gaps = ends[apart], shares[apart], np.searchsorted(levels, ends[apart])
        found = []
        for gap in np.unique(gaps):
            own, least = gaps == gap, worth
            # The best candidate says only how much there is to gain. The mean of the ends is a far steadier level.
            level = float(np.average(ends[own], weights=shares[own]))
            if level > levels[-1] + _FAR * spreads * spread[-1]:
                least *= _RARE
            if (
                shares[own].sum() > least
                and (most := max(map(gain, quantile(ends[own], shares[own], _CANDIDATES)))) > least
            ):
                found.append((most, level))
        return sorted(found, reverse=True)
