"""What the strokes alone tell: which label is the background, which strokes mark one object, and the box round all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, spatial
from scipy.sparse.csgraph import connected_components

from ..errors import InputError
from ..voxels.grid import Region
from .shell import Shell

MAX_STROKES = 1000  # separate ones, the background's aside; more are a noisy mask, not a painting
_SAMPLE = 2000  # points of a label that stand for it where only its place matters
_SURROUNDED = 2.2  # standard deviations: half a ring has its centre at 2.07
_GUESS = 1.25  # an object's radius, where nothing else tells it, over the reach of its own strokes
_RELEVANT = 3.0  # background further off than this many times the nearest, or the guess, belongs to another object
_BESIDE = 1.6  # without a background, only foreign strokes within this many guesses tell the size
_MINOR = 0.2  # a background stroke under this share of the largest is a correction, which does not bend the shell
_LESSER = 0.5  # a label whose strokes spread under this share of another's may lie within it, as a tumour in an organ
_SEARCH = 50  # voxels: the radius up to which a short stroke with no background looks for a larger object
_DAB_REACH = 10  # voxels within which strokes of one label mark one object, however short they are


@dataclass(frozen=True)
class MarkedObject:
    """The strokes of one label that belong together. `voxels` are indices, points × 3."""

    label: int
    voxels: np.ndarray
    shells: list[Shell]  # the one that the strokes suggest, and any larger ones to try

    def corners(self, shell: Shell, lengths: np.ndarray) -> np.ndarray:
        """The first index of the box round a shell, and the one past its last. They may lie outside the scan."""
        extremes = np.concatenate([shell.outskirts() / lengths, self.voxels])
        return np.array([np.floor(extremes.min(axis=0)) - 2, np.ceil(extremes.max(axis=0)) + 3], int)


class Strokes:
    """Every painted voxel of a 3D array. Indices count from `origin`, so that cropping the scan changes none."""

    def __init__(self, seeds: np.ndarray, spacing: Sequence[float], shape: Sequence[int]) -> None:
        voxels, self.labels = _painted(seeds)
        self.origin = voxels.min(axis=0)
        self.voxels, self.lengths = voxels - self.origin, np.array(spacing, float)
        self._axes = np.array(shape) > 1
        self.finest = float(self.lengths[self._axes].min())
        places = {
            label: _thinned(self.voxels[self.labels == label]) * self.lengths
            for label in np.unique(self.labels).tolist()
        }
        self._spreads = {label: float(np.sqrt(each.var(axis=0).sum())) for label, each in places.items()}
        widest_first = sorted(places, key=self._spreads.__getitem__, reverse=True)
        self.background = widest_first[0] if self._surrounds(*(places[label] for label in widest_first)) else 0
        self._major = self._major_strokes()
        self.objects = [each for label in widest_first for each in self._objects(label)]

    def box(self, shape: Sequence[int], corner: Sequence[int] = (0, 0, 0)) -> Region:
        """Holds every stroke and every object's box."""
        shells = [each.corners(shell, self.lengths) for each in self.objects for shell in each.shells]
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
            stroke = _stroke_numbers(self.voxels[self.labels == self.background])
            sizes = np.bincount(stroke)
            major[self.labels == self.background] = sizes[stroke] >= _MINOR * sizes.max()
        return major

    def _objects(self, label: int) -> Iterator[MarkedObject]:
        if label == self.background:
            return
        own = self.voxels[self.labels == label]
        foreign = _thinned(self.voxels[self.foreign(label) & self._major], 10 * _SAMPLE) * self.lengths
        groups = self._groups(own, foreign)
        for group in range(groups.max() + 1):
            voxels = own[groups == group]
            yield MarkedObject(label, voxels, self._shells(voxels * self.lengths, foreign))

    def _shells(self, own: np.ndarray, foreign: np.ndarray) -> list[Shell]:
        centre = (own.min(axis=0) + own.max(axis=0)) / 2
        guess = _GUESS * float(np.linalg.norm(own - centre, axis=1).max()) + 2 * self.finest
        apart = np.linalg.norm(foreign - centre, axis=1)
        if self.background:
            return [Shell(centre, guess, foreign[apart < _RELEVANT * max(guess, apart.min())], self._axes)]
        guesses = [guess * 2**n for n in range(5) if n == 0 or guess * 2**n <= _SEARCH * self.finest]
        return [Shell(centre, each, foreign[apart < _BESIDE * each], self._axes) for each in guesses]

    def _groups(self, own: np.ndarray, foreign: np.ndarray) -> np.ndarray:
        """The object of each voxel. Two strokes mark one object if balls round them, free of other labels, meet."""
        stroke = _stroke_numbers(own)
        count = stroke.max() + 1
        if count > MAX_STROKES:
            raise InputError(
                f"a label has {count} separate strokes, and the limit is {MAX_STROKES}; paint a few strokes, "
                "or use snap to improve a finished mask"
            )
        if count == 1:
            return stroke
        pieces = np.split(own[np.argsort(stroke, kind="stable")], np.cumsum(np.bincount(stroke))[:-1])
        pieces = [_thinned(piece, max(_SAMPLE // count // 4, 2)) * self.lengths for piece in pieces]
        places, sizes = np.concatenate(pieces), [len(piece) for piece in pieces]
        free = np.repeat([np.linalg.norm(np.ptp(piece, axis=0)) + _DAB_REACH * self.finest for piece in pieces], sizes)
        if len(foreign):
            free = np.minimum(free, spatial.KDTree(foreign).query(places)[0])
        owner = np.repeat(np.arange(count), sizes)
        one, other = np.nonzero(spatial.distance.cdist(places, places) < free + free[:, None])
        meet = np.zeros((count, count), bool)
        meet[owner[one], owner[other]] = True
        return connected_components(meet, directed=False)[1][stroke]


def clipped(corners: np.ndarray, shape: Sequence[int]) -> Region:
    """The part of the scan from the first corner up to the second."""
    return tuple(map(slice, *np.clip(corners, 0, shape).tolist()))


def _stroke_numbers(voxels: np.ndarray) -> np.ndarray:
    """The connected stroke of each voxel, from 0. In a large box, strokes that nearly touch count as one."""
    cells = voxels - voxels.min(axis=0)
    cells //= int(np.cbrt(np.prod(cells.max(axis=0) + 1) / 1e6)) + 1
    painted = np.zeros(cells.max(axis=0) + 1, bool)
    painted[tuple(cells.T)] = True
    return ndimage.label(painted, np.ones((3, 3, 3)))[0][tuple(cells.T)] - 1


def _thinned(points: np.ndarray, most: int = _SAMPLE) -> np.ndarray:
    return points[:: len(points) // (most + 1) + 1]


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
