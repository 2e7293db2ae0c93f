"""Gives a further channel values where it has none, so that a smaller field of view costs no labels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..voxels.grid import Region, Voxels
from .coarse import sample_of

_STEPS = 48  # of the first channel's range


@dataclass(frozen=True, eq=False)
class Filled:
    """`Voxels` that, where `source` is not finite, hold what it usually does at the first channel's value."""

    source: Voxels
    first: Voxels
    levels: np.ndarray  # of the first channel, rising
    usual: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape

    @property
    def dtype(self) -> np.dtype:
        return self.source.dtype

    def __getitem__(self, region: Region, /) -> np.ndarray:
        values = np.array(self.source[region])
        if (missing := ~np.isfinite(values)).any():
            values[missing] = np.interp(self.first[region][missing], self.levels, self.usual)
        return values


def filled(channel: Voxels, first: Voxels) -> Voxels:
    """The channel itself, if a sample of it shows nothing to fill or nothing to fill it from."""
    if channel.dtype.kind != "f":
        return channel
    own, other = (sample_of(each, 64)[0].astype(float).ravel() for each in (channel, first))
    known = np.isfinite(own) & np.isfinite(other)
    if not known.any() or np.array_equal(known, np.isfinite(other)):
        return channel
    own, other = own[known], other[known]
    low, high = np.quantile(other, (0.005, 0.995))
    steps = np.digitize(other, np.linspace(low, high, _STEPS))
    levels, usual = np.transpose([np.median([other[steps == n], own[steps == n]], axis=1) for n in np.unique(steps)])
    return Filled(channel, first, levels, usual)
