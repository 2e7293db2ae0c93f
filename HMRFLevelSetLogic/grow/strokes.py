"""What the strokes alone tell: which label is the background, each object's shell, and the box round all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..voxels.grid import Region
from .links import Links, like_strokes, stroke_numbers, thinned
from .shell import Shell

_SAMPLE = 2000  # points of a label that stand for it where only its place matters
_SURROUNDED = 2.2  # standard deviations: half a ring has its centre at 2.07
_MARGIN = 2  # voxels past an object's outskirts, so that its edge has an outside
_GUESS = 1.25  # an object's radius, where nothing else tells it, over the reach of its own strokes
_LEAST_GUESS = 2  # voxels added to that radius, because a dab has no reach
_RELEVANT = 3.0  # background further off than this many times the nearest, or the guess, belongs to another object
_BESIDE = 1.6  # without a background, only foreign strokes within this many guesses tell the size
_MINOR = 0.2  # a background stroke under this share of the largest is a correction, which does not bend the shell
_LESSER = 0.5  # a label whose strokes spread under this share of another's may lie within it, as a tumour in an organ
_SEARCH = 50  # voxels: the radius up to which a short stroke with no background looks for a larger object


@dataclass(frozen=True)
class MarkedObject:
    """The strokes of one label that belong together. `voxels` are indices, points × 3."""

    label: int
    voxels: np.ndarray
    shells: list[Shell]  # the one that the strokes suggest, and any larger ones to try

    def corners(self, shell: Shell, lengths: np.ndarray) -> np.ndarray:
        """The first index of the box round a shell, and the one past its last. They may lie outside the scan."""
        extremes = np.concatenate([shell.outskirts() / lengths, self.voxels])
        return np.array([np.floor(extremes.min(axis=0)) - _MARGIN, np.ceil(extremes.max(axis=0)) + _MARGIN + 1], int)


class Strokes:
    """Every painted voxel of a 3D array. Indices count from `origin`, so that cropping the scan changes none."""

    def __init__(self, seeds: np.ndarray, spacing: Sequence[float], shape: Sequence[int]) -> None:
        voxels, self.labels = _painted(seeds)
        self.origin = voxels.min(axis=0)
        self.voxels, self.lengths = voxels - self.origin, np.array(spacing, float)
        self._axes = np.array(shape) > 1
        self.finest = float(self.lengths[self._axes].min())
        places = {
            label: thinned(self.voxels[self.labels == label], _SAMPLE) * self.lengths
            for label in np.unique(self.labels).tolist()
        }
        self._spreads = {label: float(np.sqrt(each.var(axis=0).sum())) for label, each in places.items()}
        widest_first = sorted(places, key=self._spreads.__getitem__, reverse=True)
        self.background = widest_first[0] if self._surrounds(*(places[label] for label in widest_first)) else 0
        self._major = self._major_strokes()
        self._links = {
            label: Links(
                self.voxels[self.labels == label],
                self._foreign_places(label),
                self.lengths,
                self.finest,
                bool(self.background),
            )
            for label in widest_first
            if label != self.background
        }

    def box(self, shape: Sequence[int], corner: Sequence[int] = (0, 0, 0)) -> Region:
        """Holds every stroke and every object's box, whether or not the scan bears the corridors out."""
        objects = [each for label in self._links for each in self._objects(label, False)]
        objects += [
            each for label, links in self._links.items() if len(links.corridors) for each in self._objects(label, True)
        ]
        shells = [each.corners(shell, self.lengths) for each in objects for shell in each.shells]
        corners = np.concatenate([[np.zeros(3, int), self.voxels.max(axis=0) + 1], *shells])
        return clipped(np.array([corners.min(axis=0), corners.max(axis=0)]) + self.origin + corner, shape)

    def foreign(self, label: int) -> np.ndarray:
        """Which painted voxels bound this label's objects. A much smaller label's do not, since it may lie within.

        Without a background they do, because a small stroke may then be meant to stop a leak.
        """
        lesser = [other for other, spread in self._spreads.items() if spread < _LESSER * self._spreads[label]]
        return ~np.isin(self.labels, [label, *(lesser if self.background else [])])

    def _surrounds(self, widest: np.ndarray, *others: np.ndarray) -> bool:
        """Whether a quarter of any other label's places lie within the ellipsoid of the first one's."""
        precision = np.linalg.inv(np.cov(widest.T, bias=True) + np.diag(self.lengths**2))
        offsets = (other - widest.mean(axis=0) for other in others)
        return any(np.quantile(np.sum(each @ precision * each, axis=1), 0.25) < _SURROUNDED**2 for each in offsets)

    def _major_strokes(self) -> np.ndarray:
        """The painted voxels that shape the shells: all but the background's corrections."""
        major = np.ones(len(self.labels), bool)
        if self.background:
            stroke = stroke_numbers(self.voxels[self.labels == self.background])
            sizes = np.bincount(stroke)
            major[self.labels == self.background] = sizes[stroke] >= _MINOR * sizes.max()
        return major

    def objects(self, values: np.ndarray, origin: np.ndarray) -> list[MarkedObject]:
        """`values` is the scan in `box`, and `origin` the place in it from which the strokes' indices count."""

        def at(voxels: np.ndarray) -> np.ndarray:
            return np.nan_to_num(values[tuple((voxels + origin).T)].T.astype(float), posinf=0, neginf=0)

        found: list[MarkedObject] = []
        for label, links in self._links.items():
            taken = np.zeros(0, bool)
            if len(links.corridors):
                own, around = (
                    at(thinned(self.voxels[self.labels == each], _SAMPLE)) for each in (label, self.background)
                )
                taken = like_strokes(at(np.rint(links.lines / self.lengths).astype(int)), own, around)
            found += self._objects(label, taken)
        return found

    def _foreign_places(self, label: int) -> np.ndarray:
        return thinned(self.voxels[self.foreign(label) & self._major], 10 * _SAMPLE) * self.lengths

    def _objects(self, label: int, taken: np.ndarray | bool) -> Iterator[MarkedObject]:
        """If the `taken` corridors join their strokes."""
        own, groups = self.voxels[self.labels == label], self._links[label].groups(taken)
        foreign = self._foreign_places(label)
        for group in range(groups.max() + 1):
            voxels = own[groups == group]
            yield MarkedObject(label, voxels, self._shells(voxels * self.lengths, foreign))

    def _shells(self, own: np.ndarray, foreign: np.ndarray) -> list[Shell]:
        centre = (own.min(axis=0) + own.max(axis=0)) / 2
        guess = _GUESS * float(np.linalg.norm(own - centre, axis=1).max()) + _LEAST_GUESS * self.finest
        apart = np.linalg.norm(foreign - centre, axis=1)
        if self.background:
            return [Shell(centre, guess, foreign[apart < _RELEVANT * max(guess, apart.min())], self._axes)]
        guesses = [guess * 2**n for n in range(5) if n == 0 or guess * 2**n <= _SEARCH * self.finest]
        return [Shell(centre, each, foreign[apart < _BESIDE * each], self._axes) for each in guesses]


def clipped(corners: np.ndarray, shape: Sequence[int]) -> Region:
    """The part of the scan from the first corner up to the second."""
    return tuple(map(slice, *np.clip(corners, 0, shape).tolist()))


def _painted(seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The painted voxels, and their labels. NaN is not painted."""
    voxels = np.stack(np.unravel_index(np.flatnonzero(seeds != 0), seeds.shape), axis=1)
    values = seeds[tuple(voxels.T)].astype(float)
    voxels, values = voxels[~np.isnan(values)], values[~np.isnan(values)]
    if not len(values):
        raise InputError("there are no strokes; paint one across the object, and if you can a ring round it")
    if len(wrong := values[(values < 0) | (values > 255) | (values != np.rint(values))]):
        raise InputError(f"strokes must be whole numbers from 1 to 255, with 0 elsewhere, but one is {wrong[0]:g}")
    if len(values) == 1:
        raise InputError("only one voxel is painted, which does not show the object's size; paint a stroke across it")
    return voxels, values.astype(np.uint8)
