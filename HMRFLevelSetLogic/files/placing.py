"""Puts one volume on the grid of another, by physical position."""

from __future__ import annotations

from itertools import product

import numpy as np

from ..errors import InputError
from ..voxels.grid import Grid, Region, Voxels
from ..voxels.slabs import Computed
from .source import Source

_SAME_PLACE = 0.01  # voxels; headers round their numbers


def placed_like(voxels: Voxels, source: Source, scan: Source, outside: float = 0, smooth: bool = False) -> Voxels:
    """`voxels`, which came from `source`, on the scan's grid. Files without a position match voxel for voxel."""
    if source.grid.shape == scan.grid.shape and not (source.has_position and scan.has_position):
        return voxels
    if not source.has_position:
        own, wanted = (" × ".join(map(str, each.grid.shape[::-1])) for each in (source, scan))
        raise InputError(f"{source.path} stores no position, so it needs the scan's size: {wanted}, not {own}")
    return resampled(voxels, source.grid, scan.grid, outside, smooth)


def resampled(voxels: Voxels, grid: Grid, target: Grid, outside: float = 0, smooth: bool = False) -> Voxels:
    """The nearest voxel or, if `smooth`, linear interpolation. A region reads only the part that it needs."""
    matrix = np.linalg.solve(grid.index_to_lps, target.index_to_lps)
    axes, shift = matrix[2::-1, 2::-1], matrix[2::-1, 3]  # z, y, x
    corners = np.array(list(product(*((0, size - 1) for size in target.shape))))
    if grid.shape == target.shape and np.abs(corners @ axes.T + shift - corners).max() < _SAME_PLACE:
        return voxels
    shift = shift + 1e-6  # a centre exactly between two voxels picks the same one in every region
    dtype = np.dtype(np.float32) if smooth else voxels.dtype

    def compute(region: Region) -> np.ndarray:
        from scipy.ndimage import affine_transform

        spans = [range(size)[part] for size, part in zip(target.shape, region, strict=True)]
        shape = tuple(map(len, spans))
        reached = np.array(list(product(*((span[0], span[-1]) for span in spans)))) @ axes.T + shift
        low = np.clip(np.floor(reached.min(0)), 0, grid.shape).astype(int)
        high = np.clip(np.ceil(reached.max(0)) + 1, 0, grid.shape).astype(int)
        if (low >= high).any():
            return np.full(shape, outside, dtype)
        part = voxels[tuple(map(slice, low, high))].astype(dtype, copy=False)
        mapping = (axes * [span.step for span in spans], reached[0] - low, shape)
        nearest = affine_transform(part, *mapping, order=0, mode="grid-constant", cval=np.nan if smooth else outside)
        if not smooth:
            return nearest
        linear = affine_transform(part, *mapping, order=1, mode="nearest")
        return np.where(np.isnan(nearest), np.float32(outside), np.where(np.isnan(linear), nearest, linear))

    return Computed(target.shape, compute, dtype)
