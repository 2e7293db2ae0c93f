"""Coarse copies of a scan, and the way back to its grid."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..grid import Region, Voxels

_SLAB_VOXELS = 4_000_000


def life_size(shape: Sequence[int], spacing: Sequence[float]) -> np.ndarray:
    """The spacing in millimetres, where a header gives metres or micrometres."""
    steps = np.array(spacing, float)
    extent = np.max(steps * (np.array(shape) - 1))
    return steps * (1000 if extent < 3 else 0.001 if extent > 10_000 else 1)


def block_sizes(spacing: np.ndarray, size: float) -> np.ndarray:
    """How many voxels along each axis come nearest to `size`."""
    return np.maximum(1, np.floor(size / spacing + 0.4)).astype(int)


def block_means(scan: Voxels, blocks: np.ndarray, convert: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
    """Means of `convert(scan)` over blocks, read in slabs. A block cut by the edge repeats its last voxel."""
    means = np.empty(-(-np.array(scan.shape) // blocks), np.float32)
    rows = max(1, _SLAB_VOXELS // int(blocks[0] * scan.shape[1] * scan.shape[2]))
    for row in range(0, len(means), rows):
        slab = convert(scan[row * blocks[0] : (row + rows) * blocks[0], :, :]).astype(np.float32, copy=False)
        for axis, size in enumerate(blocks):
            if size > 1:
                lines = np.moveaxis(slab, axis, 0)
                total = lines[::size].copy("K")
                for offset in range(1, size):
                    part = lines[offset::size]
                    total[: len(part)] += part
                    total[len(part) :] += lines[-1]
                slab = np.moveaxis(total, 0, axis)
        means[row : row + rows] = slab / np.float32(blocks.prod())
    return means


@dataclass(frozen=True, eq=False)
class Expanded:
    """`Voxels` that repeat each value of a coarse array over its block."""

    coarse: np.ndarray
    blocks: np.ndarray
    shape: tuple[int, ...]

    @property
    def dtype(self) -> np.dtype:
        return self.coarse.dtype

    def __getitem__(self, region: Region | slice) -> np.ndarray:
        parts = (*(region if isinstance(region, tuple) else (region,)), slice(None), slice(None))
        values = self.coarse
        for axis in range(3):
            values = values.take(np.arange(self.shape[axis])[parts[axis]] // self.blocks[axis], axis)
        return values


def sample_of(scan: Voxels, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced voxels, at most `most` along each axis, and the strides between them."""
    strides = -(-np.array(scan.shape) // most)
    return np.asarray(scan[tuple(slice(None, None, int(n)) for n in strides)]), strides
