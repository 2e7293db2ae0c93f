"""Which materials a scan holds. The histogram's peaks name most, and edges that they leave unexplained the rest."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..prepare.edges import Edges
from ..prepare.sample import Sample
from ..prepare.statistics import median
from ..settings import MAX_CLASSES
from .field import Field
from .flats import FLAT, Flats
from .mixture import Mixture
from .steps import Steps

# What a material without a peak must explain of the strong edges, and how many spreads it must lie from the next. Noise
# reaches about five in a whole scan. Less is asked for a class that the user wants.
FOUND, _WANTED = (0.035, 6.5), (0.0005, 4)
_BEYOND_DOUBT = 0.2  # of the strong edges. So much inside one class is a material, however thin it is
_BIMODAL = 0.7  # of their variance lies between two Gaussians that are three deviations apart
# The share of a class that must be flat. With less, its flattest voxels are on other classes' edges, and bias its mean.
_LEAST_FLAT = 0.08
# Noise leaves half of a material flat. A lone peak with half as much is the mix of two, whose edges pass through it.
_ALL_EDGE = 0.25
_MOST_SHIFT = 0.45  # of the step to its neighbour: two levels that blur has pushed apart never meet
_THIN = 0.15  # of the step to its neighbour: a material whose level blur moves further has no interior


class Materials:
    def __init__(self, sample: Sample, edges: Edges, field: Field | None) -> None:
        values, raw_heights = sample.level, edges.heights
        if field is not None:
            ends = field.corrected(np.broadcast_to(edges.ends, (len(values), *edges.ends.shape)), edges.cells)[0]
            values, edges = field.corrected(values, sample.cells), replace(edges, ends=ends)
        self._edges, self.flats = edges, Flats(sample, values, edges)
        self.steps = Steps(edges, raw_heights, self.flats)

    @cached_property
    def levels(self) -> np.ndarray:
        """Of every material that the first channel shows, rising."""
        levels = self.flats.peaks
        if len(levels) == 1 and self.flats.flat_shares(levels)[0] < _ALL_EDGE and len(self._edges.areas):
            return np.array([median(ends, self._edges.areas) for ends in self._edges.ends])
        while len(levels) < MAX_CLASSES:
            found = [
                at
                for gain, at in self.steps.missing(levels, *FOUND)
                if gain > _BEYOND_DOUBT or not self._only_blur(at, levels)
            ]
            if not found:
                break
            levels = np.sort([*levels, found[0]])
        return levels

    def _only_blur(self, level: float, others: np.ndarray) -> bool:
        return bool(self.flats.only_blur(np.sort([*others, level]))[np.searchsorted(others, level)])

    def mixture(self, count: int | None) -> Mixture:
        """A component for each material. Where there are more than `count`, some share a class."""
        means = self.flats.in_every_channel(self.levels)
        solid = np.isin(means[:, 0], self.flats.peaks)
        while len(means) < (count or 2):
            means, solid = self._with_one_more(means, solid)
        order = np.argsort(means[:, 0], kind="stable")[:MAX_CLASSES]
        mixture = self._with_widths(Mixture.at(means[order]), solid[order])
        classes, kept = self._grouped(mixture, count or len(mixture)), np.ones(len(mixture), bool)
        # Within a class, a component that is only the blur of others would misplace their boundary.
        for k in np.flatnonzero(self.flats.only_blur(mixture.means[:, 0]) & ~mixture.solid):
            kept[k] = np.count_nonzero(kept & (classes == classes[k])) == 1
        return replace(Mixture.at(mixture.means[kept], classes[kept]), widths=mixture.widths[kept])

    def _with_one_more(self, means: np.ndarray, solid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Two materials whose peaks merge, or one with any edges of its own, before half of a large one."""
        flats, levels = self.flats, np.unique(means[:, 0])
        k, halves, between = flats.best_split(means)
        split = np.vstack([np.delete(means, k, axis=0), halves]), np.append(np.delete(solid, k), [True, True])
        if not (missing := self.steps.missing(levels, *_WANTED)):
            return split

        def doubtful(level: float) -> bool:
            return level < levels[0] or self._only_blur(level, levels)  # below the air lie its streaks and noise

        # An edge's share goes by its height, and a faint material is judged by its area alone.
        areas = {at: gain / min(np.abs(levels - at).min(), flats.contrast) for gain, at in missing}
        level = max(areas, key=lambda at: (not doubtful(at), areas[at]))
        more = np.vstack([means, [level, *means[np.abs(means[:, 0] - level).argmin(), 1:]]])
        bimodal = between > _BIMODAL and np.linalg.norm(halves[1] - halves[0]) > FLAT * flats.contrast
        if bimodal and (doubtful(level) or flats.misfit(split[0]) < flats.misfit(more)):
            return split
        return more, np.append(solid, False)

    def _with_widths(self, mixture: Mixture, solid: np.ndarray) -> Mixture:
        means, levels, flats = mixture.means.copy(), mixture.means[:, 0], self.flats
        thick = np.abs(flats.unblurred(levels) - levels) < _THIN * np.maximum(mixture.gaps, flats.contrast / 2)
        solid = solid & thick & (flats.flat_shares(levels) > _LEAST_FLAT)
        # A rod bends along two axes, and is restored too far. Its own voxels say how far it can be.
        (lowest, highest), room = flats.extent(levels), np.diff(levels) * _MOST_SHIFT
        restored = np.clip(flats.restored(levels), [lowest, *levels[1:] - room], [*levels[:-1] + room, highest])
        means[:, 0] = np.where(solid, levels, restored)
        at_a_peak = np.isin(levels, flats.peaks.astype(np.float32)) & (means.shape[1] == 1)
        widths = np.select([~solid, at_a_peak], [0, flats.spreads(levels)], np.inf)
        return replace(mixture, means=means, widths=widths.astype(np.float32))

    def _grouped(self, mixture: Mixture, count: int) -> np.ndarray:
        """Joins neighbouring components into classes, first those whose boundary explains least.

        That is its share of the edges, and of the variance: where a third lies between two, they share no edge.
        """
        classes, sizes = np.arange(len(mixture)), self.flats.sizes(mixture.means[:, 0]) + 1e-9
        # No step counts for more than the contrast, so that a little metal does not outweigh all else.
        gaps = np.minimum(np.linalg.norm(np.diff(mixture.means, axis=0), axis=1), self.flats.contrast)
        places = np.append(0, np.cumsum(gaps))

        def scatter(joined: np.ndarray) -> float:
            centres = np.bincount(joined, sizes * places) / np.bincount(joined, sizes)
            return float(sizes @ np.square(places - centres[joined])) + 1e-30

        def loss(joined: np.ndarray) -> float:
            return self.steps.joined(mixture.means[:, 0], joined).sum() + scatter(joined) / scatter(0 * joined)

        # Phase contrast leaves a thin, dark fringe in the air beside a material.
        if len(mixture) > count and not mixture.solid[0] and mixture.solid[1] and gaps[0] < gaps[1]:
            classes -= classes > 0
        while classes[-1] >= count:
            classes = min((classes - (classes > cut) for cut in range(classes[-1])), key=loss)
        return classes
