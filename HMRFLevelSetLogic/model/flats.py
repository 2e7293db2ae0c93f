"""Evidence of a scan's materials in its plateaus and the crests of its thin walls, without their shading."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..prepare.edges import Edges
from ..prepare.sample import Sample
from ..prepare.statistics import median, quantile
from .peaks import RESOLUTION, Density

FLAT = 0.08  # the slope, over the contrast, at which a point stops counting. It keeps the crests of thin walls
_NOISY = 2.5  # times the usual slope: half of Gaussian noise's weight stays
# Blur σ lowers a wall that is 2σ thick by about this times σ² times its Laplacian, and so by this share of its crest.
_LOWERED, _LOST = 0.5, 0.33
_UNRESOLVED = 0.2  # of its height: a crest that blur has lowered by more shows no level of its own
_SD_PER_QUARTILE = 3.14  # of a Gaussian's distances from its mean; more than half may be of a missing material
_POINTS_FOR_A_MEDIAN = 12_000
_NEARLY_ALL, _BEYOND = 0.97, 1.5  # of a material's voxels, and how many times as far out as those its level may lie
_GAUSSIAN_SPLIT = 0.6  # a little under the 2/π of its variance that halving a Gaussian explains


def flatness(sample: Sample, contrast: float) -> np.ndarray:
    """1 on a plateau and on the crest of a thin wall, and 0 on an edge."""
    return _biweight(sample.slope**2, (_NOISY * sample.usual_slope) ** 2 + (FLAT * contrast) ** 2)


def plateaus(sample: Sample, ripple: np.ndarray | float) -> np.ndarray:
    """1 on a plateau, which varies by little more than noise and `ripple`. A crest's height depends on its wall."""
    noise = sample.usual_structure * sample.loudness
    return _biweight(sample.structure.sum(axis=0), 2 * _NOISY * noise + np.square(ripple) + 1e-12)


def _biweight(squares: np.ndarray, limit: np.ndarray | float) -> np.ndarray:
    return np.square(np.clip(1 - squares / np.asarray(limit, np.float32), 0, 1))


def nearest(levels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The index of the nearest of these rising levels."""
    return np.searchsorted((levels[1:] + levels[:-1]) / 2, values)


def _beside(levels: np.ndarray, k: np.ndarray | int, above: np.ndarray) -> np.ndarray:
    """The level next above or below the k-th, which is infinite where there is none."""
    return np.pad(levels, 1, constant_values=np.inf)[k + 2 * above]


class Split(NamedTuple):
    component: int
    halves: np.ndarray  # 2 × channels
    between: float  # the share of the component's variance that lies between them


class Flats:
    """`values` are the sample's levels, channels first. `levels` are always the first channel's, and rise."""

    def __init__(self, sample: Sample, values: np.ndarray, edges: Edges) -> None:
        self.contrast, self._trust = edges.contrast, sample.trust
        self._flatness = flatness(sample, self.contrast)
        weights = self._flatness * sample.trust
        flat = np.flatnonzero(weights := weights if weights.any() else sample.trust)
        self.values, self.weights = values[:, flat], weights[flat]
        self._stored = sample.centre[:, flat]
        self._voxels, self._chances = sample.weights[flat], sample.chances[flat]
        self._centres = values[0] + sample.centre[0] - sample.level[0]  # of every point
        self._crests = self._centres[flat]
        self._sharpened = self._crests - _LOWERED * edges.width**2 * sample.laplacian[0, flat]
        axes = sample.gradient.shape[1]
        self._white = sample.roughness[0, flat] * (2.0**-axes - 3.0**-axes)  # an edge's ends average fewer voxels
        middle = median(edges.ends.mean(axis=0), edges.areas) if len(edges.areas) else 0.5
        # Thin walls of a material make a peak of their own, short of its level. Without the blur they reach it.
        peaks = Density(values[0], sample.trust, weights, sample.weights, middle, self.contrast).peaks()
        reach = ((peaks - peaks[:, None]) * (self.unblurred(peaks)[:, None] - peaks) > 0).any(axis=1)
        self.peaks = peaks[~reach | reach.all()]
        self._peak_spreads = self.spreads(self.peaks)

    def _members(self, levels: np.ndarray) -> dict[int, np.ndarray]:
        """Some of the points at each level that has any."""
        owners = nearest(levels, self.values[0])
        kept = self._chances * np.bincount(owners)[owners] < _POINTS_FOR_A_MEDIAN
        some, owners = np.flatnonzero(kept), owners[kept]
        return {k: some[owners == k] for k in np.flatnonzero(np.bincount(owners)).tolist()}

    def spreads(self, levels: np.ndarray) -> np.ndarray:
        """The deviation of an edge's end about each level."""
        spreads = np.zeros(len(levels))
        for k, own in self._members(levels).items():
            spread = _SD_PER_QUARTILE * quantile(np.abs(self.values[0, own] - levels[k]), self.weights[own], 0.25)
            spreads[k] = np.sqrt(spread**2 + median(self._white[own], self.weights[own]))
        return np.maximum(spreads, self.contrast / RESOLUTION)

    def spread_near(self, values: np.ndarray) -> np.ndarray:
        """That of the nearest peak."""
        return self._peak_spreads[nearest(self.peaks, values)]

    def unblurred(self, levels: np.ndarray) -> np.ndarray:
        """Where each level would lie without the blur, if its walls were thin."""
        return self._medians(self._sharpened, levels)

    def restored(self, levels: np.ndarray) -> np.ndarray:
        """The same for walls of any thickness. A crest's loss goes with the square of its bend, over its height."""
        crests = self._medians(self._crests, levels)
        shifts = self.unblurred(levels) - crests
        heights = np.abs(crests - _beside(levels, np.arange(len(levels)), shifts < 0))
        return crests + shifts * np.minimum(np.abs(shifts) / (_LOST * heights + 1e-12), 1)

    def _medians(self, values: np.ndarray, levels: np.ndarray) -> np.ndarray:
        medians = levels.astype(float)
        for k, own in self._members(levels).items():
            medians[k] = median(values[own], self.weights[own])
        return medians

    def extent(self, levels: np.ndarray) -> np.ndarray:
        """The furthest that the darkest and the brightest material can lie, by their own voxels."""
        owners, ends = nearest(levels, self._centres), levels[[0, -1]].astype(float)
        for side, (k, share) in enumerate(((0, 1 - _NEARLY_ALL), (len(levels) - 1, _NEARLY_ALL))):
            if (own := owners == k).any():
                ends[side] = levels[k] + _BEYOND * (quantile(self._centres[own], self._trust[own], share) - levels[k])
        return ends

    def only_blur(self, levels: np.ndarray) -> np.ndarray:
        """Which levels are mostly thin walls of the next brighter one and narrow gaps of the next darker."""
        leaves = np.zeros(len(levels), bool)
        for k, own in self._members(levels).items():
            crests, sharpened = self._crests[own], self._sharpened[own]
            towards, beneath = (_beside(levels, k, up) for up in (sharpened > crests, sharpened <= crests))
            shifts = np.abs(sharpened - crests) - self.spread_near(levels[k])  # beyond what noise gives
            unresolved = np.isfinite(towards) & (shifts > _UNRESOLVED * np.abs(crests - beneath))
            leaves[k] = np.average(unresolved | (nearest(levels, sharpened) != k), weights=self.weights[own]) > 0.5
        return leaves

    def sizes(self, levels: np.ndarray, weights: np.ndarray | int = 1) -> np.ndarray:
        """How many voxels are nearest to each level."""
        return np.bincount(nearest(levels, self._centres), self._trust * weights, len(levels))

    def flat_shares(self, levels: np.ndarray) -> np.ndarray:
        """Of those voxels, the share that is on no edge."""
        return self.sizes(levels, self._flatness) / (self.sizes(levels) + 1e-30)

    def in_every_channel(self, levels: np.ndarray) -> np.ndarray:
        """Components × channels. A further channel splits a material that shows distinct peaks in it."""
        owners = nearest(levels, self.values[0])
        groups = [([level], np.flatnonzero(owners == k)) for k, level in enumerate(levels)]
        for values in self.values[1:]:
            groups, before = [], groups
            for mean, own in before:
                own = own if len(own) else np.arange(len(values))
                points = values[own], self.weights[own]
                peaks = Density(*points, points[1], self._voxels[own], median(*points), self.contrast).peaks()
                groups += [([*mean, peak], own[nearest(peaks, values[own]) == k]) for k, peak in enumerate(peaks)]
        return np.array([mean for mean, _ in groups])

    def _squared_distances(self, means: np.ndarray) -> np.ndarray:
        return np.square(self.values[:, None] - means.T[:, :, None]).sum(axis=0)

    def misfit(self, means: np.ndarray) -> float:
        """The flat places' squared distances from their nearest means, each up to the contrast."""
        return float(self.weights @ np.minimum(self._squared_distances(means).min(axis=0), self.contrast**2))

    def best_split(self, means: np.ndarray) -> Split:
        """Otsu's split of the component that is widest and least like one Gaussian, in any one channel."""
        owners = self._squared_distances(means).argmin(axis=0)
        # Where no component has two values, the new one stays empty.
        best, most = Split(0, np.array([means[0], (means[0] + means[-1] + (len(means) == 1)) / 2]), 0.0), 0.0
        for k in np.flatnonzero(np.bincount(owners) > 1).tolist():
            points, weights = self.values[:, owners == k].astype(float), self.weights[owners == k].astype(float)
            for values in points[(np.ptp(points, axis=1) > 0) & (np.ptp(self._stored[:, owners == k], axis=1) > 0)]:
                order = np.argsort(values)
                centred, shares = values[order] - np.average(values, weights=weights), weights[order] / weights.sum()
                below, moments = np.cumsum(shares)[:-1], np.cumsum(shares * centred)[:-1]
                variance = shares @ centred**2
                between = np.where(np.diff(centred) > 0, moments**2 / (below * (1 - below) + 1e-12) / variance, 0)
                if (score := max(between.max() - _GAUSSIAN_SPLIT, 0.01) * variance**0.5) > most:
                    parts = np.split(order, [between.argmax() + 1])
                    halves = np.array([np.average(points[:, own], axis=1, weights=weights[own]) for own in parts])
                    best, most = Split(k, halves, between.max()), score
        return best
