"""Which materials a scan holds. The histogram's peaks name most, and edges that they leave unexplained the rest."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..prepare.edges import Edges
from ..prepare.sample import Sample
from ..prepare.statistics import median, quantile
from ..settings import MAX_CLASSES
from ..voxels.blocks import scattered
from .field import Field
from .mixture import Mixture
from .peaks import FLAT, Density, flatness

_STRONG = 6  # an edge counts when it is this many times as high as the spread of the materials at its ends
WORTH_A_CLASS = 0.05  # of the strong edges: what a material without a peak must explain
_WORTH_A_SPARE_CLASS = 0.0005
_CREST = 0.7  # blur σ lowers a wall that is 2σ thick by this times σ² times its Laplacian
_APART = 4  # a level nearer to another than this many of its spreads is only the tail of its noise
_FLANK = 0.2  # of an edge's height at each end: a new boundary that cuts it there does not explain it
_POINTS_FOR_A_MEDIAN = 3000
_SD_PER_QUARTILE = 3.14  # of a Gaussian's distances from its mean; more than half may be of a missing material
_THICKEST = 0.1  # of a thin material's crests
_CANDIDATES, _LLOYD_STEPS = 32, 3
_BIMODAL = 0.7  # two Gaussians that are three deviations apart, and barely make two peaks
_GAUSSIAN_SPLIT = 0.6  # a little under the 2/π of its variance that halving a Gaussian explains


class Witnesses:
    """The flat places and the edges of a scan, without its shading."""

    def __init__(self, sample: Sample, edges: Edges, field: Field | None) -> None:
        values, raw_heights = sample.level, edges.heights
        if field is not None:
            ends = field.corrected(np.broadcast_to(edges.ends, (len(values), *edges.ends.shape)), edges.cells)[0]
            values, edges = field.corrected(values, sample.cells), edges._replace(ends=ends)
        self.contrast = edges.contrast
        self._middle = median(edges.ends.mean(axis=0), edges.areas) if len(edges.areas) else 0.5
        rivals, centres = [], values[0] + sample.centre[0] - sample.level[0]
        sharpened = centres - _CREST * edges.width**2 * sample.laplacian[0]
        for slope in FLAT:
            weights = flatness(sample, self.contrast, slope) * sample.trust
            flat = np.flatnonzero(weights := weights if weights.any() else sample.trust)
            density = Density(values[0, flat], weights[flat], sample.weights[flat], self._middle, self.contrast)
            peaks = density.peaks()
            unblurred = _unblurred(peaks, values[0, flat], sharpened[flat], weights[flat])
            # Thin walls of a material make a peak of their own, short of its level. Without the blur they reach it.
            reaches = (peaks - peaks[:, None]) * (unblurred[:, None] - peaks) > 0
            rivals.append((peaks[~reaches.any(axis=1) | reaches.any(axis=1).all()], density, flat, weights[flat]))
        self.peaks, self.density, flat, self.weights = max(rivals, key=lambda each: len(each[0]))
        self.values, self._voxels, axes = values[:, flat], sample.weights[flat], len(sample.lattice.axes)
        self._structure, self._centres, self._sharpened = sample.structure[0, flat], centres[flat], sharpened[flat]
        self._white = sample.roughness[0, flat] * (2.0**-axes - 3.0**-axes)  # an edge's ends average fewer voxels
        heights = np.minimum(edges.heights, raw_heights)  # where the gain is low, correcting it raises the noise too
        strong = heights > _STRONG * self._spreads(self.peaks)[_nearest(self.peaks, edges.ends)].max(axis=0)
        self.ends, self.areas = edges.ends[:, strong], edges.areas[strong]
        # An edge counts by its height, up to the typical one, so that a little metal does not outweigh all else.
        self._heights = heights = heights[strong]
        self.shares = self.areas * np.minimum(heights, median(heights, self.areas) if strong.any() else 0)
        self.shares /= self.shares.sum() + 1e-30

    def _spreads(self, levels: np.ndarray) -> np.ndarray:
        """The deviation of an edge's end about each level."""
        nearest, spreads = _nearest(levels, self.values[0]), np.zeros(len(levels))
        for k in np.unique(nearest):
            own = np.flatnonzero(nearest == k)
            own = own[scattered(len(own), _POINTS_FOR_A_MEDIAN)]
            spread = quantile(np.abs(self.values[0, own] - levels[k]), self.weights[own], 0.25) * _SD_PER_QUARTILE
            spreads[k] = np.sqrt(spread**2 + median(self._white[own], self.weights[own]))
        return spreads

    def _texture(self, levels: np.ndarray) -> np.ndarray:
        """Which edges lie within one level, and are no more than its own unevenness."""
        low, high = _nearest(levels, self.ends)
        return (low == high) & (self._heights < _STRONG * self._spreads(levels)[low])

    def unexplained(self, levels: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """For each class, the share of the strong edges that have both ends in it. `levels` rise."""
        low, high = classes[_nearest(levels, self.ends)]
        return np.bincount(low, self.shares * ((low == high) & ~self._texture(levels)), classes.max() + 1)

    @cached_property
    def levels(self) -> np.ndarray:
        """Of every material that the first channel shows, rising."""
        levels = self.peaks
        while len(levels) < MAX_CLASSES and (level := self._missing(levels, WORTH_A_CLASS)) is not None:
            levels = np.sort(np.append(levels, level))
        return levels

    def mixture(self, count: int | None) -> Mixture:
        """A component for each material. Where there are more than `count`, some share a class."""
        means = self._in_every_channel(self.levels)
        peaked = np.isin(means[:, 0], self.peaks)
        while len(means) < (count or 2):
            first = np.unique(means[:, 0])
            k, halves, parted = self._widest_split(means)
            distinct = parted > _BIMODAL and np.linalg.norm(halves[1] - halves[0]) > FLAT[0] * self.contrast
            if not distinct and (level := self._missing(first, _WORTH_A_SPARE_CLASS)) is not None:
                own = np.argsort(np.abs(self.values[0] - level))[: len(self.weights) // _CANDIDATES + 1]
                means, peaked = (
                    np.vstack([means, [level, *self.values[1:, own].mean(axis=1)]]),
                    np.append(peaked, False),
                )
            else:
                means, peaked = (
                    np.vstack([np.delete(means, k, axis=0), halves]),
                    np.append(np.delete(peaked, k), [True] * 2),
                )
        order = np.argsort(means[:, 0], kind="stable")[:MAX_CLASSES]
        means, peaked = means[order], peaked[order]
        classes = self._grouped(means, count or len(means))
        # Within a class, a component whose walls are only too thin to reach the next one's level is needless.
        nearest = _nearest(means[:, 0], _unblurred(means[:, 0], self.values[0], self._sharpened, self.weights))
        own = np.arange(len(means))
        kept = (classes[nearest] != classes) | (nearest == own) | (nearest[nearest] != nearest) | (len(self.values) > 1)
        return replace(Mixture.at(means[kept], classes[kept]), peaked=peaked[kept])

    def _missing(self, levels: np.ndarray, worth: float) -> float | None:
        """The further level that explains most edges, if that is this share of them."""
        within = np.equal(*_nearest(levels, self.ends))
        if not (unexplained := within & ~self._texture(levels)).any():
            return None
        flanks = self.ends + _FLANK * (self.ends[::-1] - self.ends)

        def gain(level: float) -> float:
            more = np.sort([*levels, level])
            won, lost = (
                unexplained & np.not_equal(*_nearest(more, flanks)),
                ~within & np.equal(*_nearest(more, self.ends)),
            )
            return float(self.shares @ won - self.shares @ lost)

        shares = (np.arange(_CANDIDATES) + 0.5) / _CANDIDATES
        candidates = quantile(self.ends[:, unexplained].ravel(), np.tile(self.shares[unexplained], 2), shares)
        nearest = _nearest(levels, candidates)
        candidates = candidates[np.abs(candidates - levels[nearest]) > _APART * self._spreads(levels)[nearest]]
        if not len(candidates) or gain(level := float(max(candidates, key=gain))) <= worth:
            return None
        ends, areas = self.ends.ravel(), np.tile(self.areas, 2)
        for _ in range(_LLOYD_STEPS):  # to the mean of the ends that lie nearest to it
            if (own := np.abs(ends - level) < np.abs(ends - levels[_nearest(levels, ends)])).any():
                level = float(np.average(ends[own], weights=areas[own]))
        # Blur only pulls a thin material inwards. If it is thick somewhere, its flattest places lie further out.
        own = np.abs(self.values[0] - level) < np.abs(self.values[0] - levels[_nearest(levels, self.values[0])])
        if own.any() and not levels[0] < level < levels[-1]:
            structure, weights = self._structure[own], self.weights[own]
            flattest = structure <= quantile(structure, weights, _THICKEST)
            thick = float(np.average(self._centres[own][flattest], weights=weights[flattest]))
            return max(level, thick) if level > levels[-1] else min(level, thick)
        return level

    def _in_every_channel(self, levels: np.ndarray) -> np.ndarray:
        """Components × channels. A further channel splits a material that shows distinct peaks in it."""
        nearest = _nearest(levels, self.values[0])
        groups = [(np.array([level]), np.flatnonzero(nearest == k)) for k, level in enumerate(levels)]
        for values in self.values[1:]:
            groups, before = [], groups
            for mean, own in before:
                own = own if len(own) else np.arange(len(values))
                middle = median(values[own], self.weights[own])
                peaks = Density(values[own], self.weights[own], self._voxels[own], middle, self.contrast).peaks()
                groups += [
                    (np.append(mean, peak), own[_nearest(peaks, values[own]) == k]) for k, peak in enumerate(peaks)
                ]
        return np.array([mean for mean, _ in groups])

    def _widest_split(self, means: np.ndarray) -> tuple[int, np.ndarray, float]:
        """The component that is widest and least like one Gaussian, the means of its two parts (Otsu's split),
        and the share of its variance that lies between them.
        """
        nearest = np.square(self.values[:, None] - means.T[:, :, None]).sum(axis=0).argmin(axis=0)
        # Where no component has two values, the new one stays empty between the two that lie furthest apart.
        best = -np.inf, 0, np.array([means[0], (means[0] + means[-1] + (len(means) == 1)) / 2]), 0.0
        for k in range(len(means)):
            points, weights = self.values[:, nearest == k].astype(float), self.weights[nearest == k].astype(float)
            for values in points if len(weights) > 1 else ():
                order = np.argsort(values)
                centred, share = values[order] - np.average(values, weights=weights), weights[order] / weights.sum()
                below, moment, variance = np.cumsum(share)[:-1], np.cumsum(share * centred)[:-1], share @ centred**2
                between = moment**2 / (below * (1 - below) + 1e-12) * (np.diff(centred) > 0)
                if (
                    between.any()
                    and (score := max(between.max() / variance - _GAUSSIAN_SPLIT, 0.01) * variance**0.5) > best[0]
                ):
                    parts = np.split(order, [between.argmax() + 1])
                    best = (
                        score,
                        k,
                        np.array([np.average(points[:, own], axis=1, weights=weights[own]) for own in parts]),
                        between.max() / variance,
                    )
        return best[1:]

    def _grouped(self, means: np.ndarray, count: int) -> np.ndarray:
        """Joins neighbouring components into classes, first those whose boundary explains least."""
        classes, gaps = np.arange(len(means)), np.linalg.norm(np.diff(means, axis=0), axis=1)
        while classes[-1] >= count:
            cuts = np.flatnonzero(np.diff(classes))
            joined = [classes - (classes > classes[cut]) for cut in cuts]
            # Materials that never touch explain no edge between them; then the nearer two are joined.
            losses = [self.unexplained(means[:, 0], each).sum() for each in joined] + _WORTH_A_SPARE_CLASS * gaps[
                cuts
            ] / gaps.max()
            classes = joined[int(np.argmin(losses))]
        return classes


def _unblurred(levels: np.ndarray, values: np.ndarray, sharpened: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Where each level would lie without the blur."""
    owns = _nearest(levels, values) == np.arange(len(levels))[:, None]
    return np.array(
        [median(sharpened[own], weights[own]) if own.any() else at for own, at in zip(owns, levels, strict=True)]
    )


def _nearest(levels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The index of the nearest of these rising levels."""
    return np.searchsorted((levels[1:] + levels[:-1]) / 2, values)
