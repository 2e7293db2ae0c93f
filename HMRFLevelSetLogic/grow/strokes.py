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
_DAB_REACH = 10  # voxels within which strokes of one label mark one object, however short they are


@dataclass(frozen=True)
class MarkedObject:
    """The strokes of one label that belong together. `voxels` are indices, points × 3."""

    label: int
    voxels: np.ndarray
    shell: Shell

    def corners(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first index of the object's box, and the one past its last, which may lie outside the scan."""
        extremes = np.concatenate([self.shell.outskirts() / lengths, self.voxels])
        return np.floor(extremes.min(axis=0)).astype(int) - 2, np.ceil(extremes.max(axis=0)).astype(int) + 3


class Strokes:
    """Every painted voxel of a 3D array. Indices count from `origin`, so that cropping the scan changes none."""

    def __init__(self, seeds: np.ndarray, spacing: Sequence[float], shape: Sequence[int]) -> None:
        voxels, self.labels = _painted(seeds)
        self.origin = voxels.min(axis=0)
        self.voxels, self.lengths = voxels - self.origin, np.array(spacing, float)
        self._axes = np.array(shape) > 1
        self.finest = float(self.lengths[self._axes].min())
        self.background = self._background()
        self.objects = [each for label in np.unique(self.labels).tolist() for each in self._objects(label)]

    def box(self, shape: Sequence[int], corner: Sequence[int] = (0, 0, 0)) -> Region:
        """Holds every stroke and every object's box."""
        corners = np.concatenate([self.voxels, self.voxels + 1, *(each.corners(self.lengths) for each in self.objects)])
        return clipped(corners.min(axis=0), corners.max(axis=0), self.origin + corner, shape)

    def _background(self) -> int:
        """The most widely spread label, if it lies round another; else 0."""
        values = np.unique(self.labels).tolist()
        places = {value: _thinned(self.voxels[self.labels == value]) * self.lengths for value in values}
        widest = max(values, key=lambda value: places[value].var(axis=0).sum())
        own = places.pop(widest)
        precision = np.linalg.inv(np.cov(own.T, bias=True) + np.diag(self.lengths**2))
        for other in places.values():
            offsets = other - own.mean(axis=0)
            if np.quantile(np.sum(offsets @ precision * offsets, axis=1), 0.25) < _SURROUNDED**2:
                return widest
        return 0

    def _objects(self, label: int) -> Iterator[MarkedObject]:
        if label == self.background:
            return
        own, foreign = self.voxels[self.labels == label], self.voxels[self.labels != label] * self.lengths
        groups = self._groups(own, foreign)
        for group in range(groups.max() + 1):
            voxels = own[groups == group]
            yield MarkedObject(label, voxels, Shell(voxels * self.lengths, foreign, self.finest, self._axes))

    def _groups(self, own: np.ndarray, foreign: np.ndarray) -> np.ndarray:
        """The object of each voxel. Two strokes mark one object if balls round them, free of other labels, meet."""
        index = tuple((own - own.min(axis=0)).T)
        painted = np.zeros(np.ptp(own, axis=0) + 1, bool)
        painted[index] = True
        numbers, count = ndimage.label(painted, np.ones((3, 3, 3)))
        if count > MAX_STROKES:
            raise InputError(
                f"a label has {count} separate strokes, and the limit is {MAX_STROKES}; paint a few strokes, "
                "or use snap to improve a finished mask"
            )
        stroke = numbers[index] - 1
        if count == 1:
            return stroke
        pieces = np.split(own[np.argsort(stroke, kind="stable")], np.cumsum(np.bincount(stroke))[:-1])
        pieces = [_thinned(piece, max(_SAMPLE // count // 4, 1)) * self.lengths for piece in pieces]
        places, sizes = np.concatenate(pieces), [len(piece) for piece in pieces]
        free = np.repeat([np.linalg.norm(np.ptp(piece, axis=0)) + _DAB_REACH * self.finest for piece in pieces], sizes)
        if len(foreign):
            free = np.minimum(free, spatial.KDTree(_thinned(foreign, 10 * _SAMPLE)).query(places)[0])
        owner = np.repeat(np.arange(count), sizes)
        one, other = np.nonzero(spatial.distance.cdist(places, places) < free + free[:, None])
        meet = np.zeros((count, count), bool)
        meet[owner[one], owner[other]] = True
        return connected_components(meet, directed=False)[1][stroke]


def clipped(first: np.ndarray, past: np.ndarray, origin: np.ndarray, shape: Sequence[int]) -> Region:
    """The part of the scan between two corners that count from `origin`."""
    return tuple(map(slice, np.clip(first + origin, 0, shape).tolist(), np.clip(past + origin, 0, shape).tolist()))


def _thinned(points: np.ndarray, most: int = _SAMPLE) -> np.ndarray:
    return points[:: -(-len(points) // most)]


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
