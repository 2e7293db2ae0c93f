"""Each class's volume and intensities, and the histogram, summed over the finished blocks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..anatomy.identity import Identity
from ..result import Compartment, Histogram, Maps, TissueClass
from ..voxels.blocks import scattered
from ..voxels.lattice import pick

POINTS = 400_000  # about how many voxels of a class stand for it in a volume
_BINS = 128
_TAIL = 0.0005  # of the voxels, left off each end of the histogram
_PURE = 20  # of 255: a voxel with no more of another class than this


class Portion(NamedTuple):
    """One block's part of a class or a compartment."""

    voxels: int
    filled: float  # the sum of its fractions
    values: np.ndarray  # corrected intensities of some of its voxels
    pure: np.ndarray


def portions(
    maps: Maps, corrected: np.ndarray, labels: Iterable[int], parts: Iterable[np.ndarray], points: int
) -> list[Portion]:
    """For each label, and then each of the `parts`."""
    own, rival, _, share = (each[...].ravel() for each in maps)
    mixed = np.flatnonzero(share > 0)
    given, givers, takers = (pick(each, mixed) for each in (share, own, rival))
    gained = (np.bincount(takers, given, 256) - np.bincount(givers, given, 256)) / 255

    def portion(chosen: np.ndarray, gain: float) -> Portion:
        voxels = np.flatnonzero(chosen)
        some = pick(voxels, scattered(len(voxels), points))
        return Portion(len(voxels), len(voxels) + gain, pick(corrected.ravel(), some), pick(share, some) <= _PURE)

    return [portion(own == label, gained[label]) for label in labels] + [portion(part, 0) for part in parts]


def described(
    blocks: Sequence[list[Portion]], identities: Mapping[int, Identity], names: Sequence[str], voxel_volume: float
) -> tuple[tuple[TissueClass, ...], tuple[Compartment, ...], Histogram]:
    """`blocks` holds the portions of the classes, and then of the compartments with these names."""
    sums = [_Sum(each) for each in zip(*blocks, strict=True)]
    of_classes, of_compartments = sums[: len(identities)], sums[len(identities) :]
    classes = tuple(
        TissueClass(
            label,
            *identity,
            *each.moments(each.pure if each.pure.any() else slice(None)),
            each.voxels,
            each.voxels * voxel_volume,
            each.filled * voxel_volume,
        )
        for (label, identity), each in zip(identities.items(), of_classes, strict=True)
    )
    compartments = tuple(
        Compartment(name, each.voxels * voxel_volume, each.moments(slice(None))[0])
        for name, each in zip(names, of_compartments, strict=True)
    )
    return classes, compartments, _histogram(of_classes)


class _Sum:
    def __init__(self, parts: Sequence[Portion]) -> None:
        self.voxels, self.filled = sum(each.voxels for each in parts), float(sum(each.filled for each in parts))
        self.values = np.concatenate([each.values for each in parts])
        self.pure = np.concatenate([each.pure for each in parts])
        counts = np.array([len(each.values) for each in parts])
        self.weights = np.repeat([each.voxels for each in parts] / np.maximum(counts, 1), counts)

    def moments(self, chosen: np.ndarray | slice) -> tuple[float, float]:
        """The mean and the standard deviation; both 0 without voxels."""
        if not self.voxels:
            return 0.0, 0.0
        unit = float(np.abs(self.values[chosen]).max()) or 1.0  # squares of extreme intensities would overflow
        values, weights = self.values[chosen].astype(float) / unit, self.weights[chosen]
        mean = np.average(values, weights=weights)
        return float(mean * unit), float(np.sqrt(np.average(np.square(values - mean), weights=weights)) * unit)


def _histogram(classes: Sequence[_Sum]) -> Histogram:
    values, weights = (np.concatenate(each) for each in zip(*((c.values, c.weights) for c in classes), strict=True))
    low, high = 0.0, 1.0
    if len(values):
        some = scattered(len(values), POINTS // 10)
        order = some[np.argsort(values[some])]
        below = np.cumsum(weights[order]) / weights[order].sum()
        low, high = values[order[np.searchsorted(below, (_TAIL, 1 - _TAIL))]].astype(float)
    width = (high - low or abs(high) or 1) / (_BINS - 1)
    if np.array_equal(values, np.rint(values)):  # bins that held unequal numbers of whole values would form a comb
        width = np.ceil(width)
    count = round((high - low) / width) + 1
    bins = (np.rint(np.clip((each.values.astype(float) - low) / width, -1, count)).astype(int) + 1 for each in classes)
    curves = np.array([np.bincount(at, each.weights, count + 2)[1:-1] for at, each in zip(bins, classes, strict=True)])
    return Histogram(low + width * np.arange(count), curves.sum(axis=0), curves)
