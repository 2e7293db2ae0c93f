"""Coarse copies of a scan, and the way back to its grid."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..voxels.grid import Region, Voxels

_SLAB_VOXELS = 4_000_000


def life_size(shape: Sequence[int], spacing: Sequence[float]) -> np.ndarray:
    """The spacing in millimetres, scaled by a power of ten where a header's unit gives no human's size."""
    steps = np.array(spacing, float)
    extent = np.max(steps * (np.array(shape) - 1)) or 100
    if 0.04 <= extent < 3 or 40_000 <= extent < 3_000_000:
        steps *= 1000 if extent < 3 else 0.001
    elif not 40 <= extent < 3000:
        steps *= 10 ** np.ceil(np.log10(80 / extent))
    return np.maximum(steps, 4 / np.array(shape))  # so that no block is longer than the scan


def block_sizes(spacing: np.ndarray, size: float) -> np.ndarray:
    """How many voxels along each axis come nearest to `size`."""
    return np.maximum(1, np.floor(size / spacing + 0.4)).astype(int)


def block_means(
    scan: Voxels, blocks: np.ndarray, convert: Callable[[np.ndarray], np.ndarray] = np.asarray, thinned: bool = False
) -> np.ndarray:
    """Means of `convert(scan)` over blocks, read in slabs. A block cut by the edge repeats its last voxel.

    `thinned` takes two voxels along each axis of a block, in place of all.
    """
    means = np.empty(-(-np.array(scan.shape) // blocks), np.float32)
    offsets = [np.unique([n // 4, 3 * n // 4]) if thinned else np.arange(n) for n in blocks]
    rows = max(1, _SLAB_VOXELS // int(blocks[0] * scan.shape[1] * scan.shape[2]))
    for row in range(0, len(means), rows):
        slab = np.asarray(scan[row * blocks[0] : (row + rows) * blocks[0], :, :])
        for axis, size in enumerate(blocks):
            if size > 1:
                starts = np.arange(0, slab.shape[axis], size)
                slab = slab.take((offsets[axis][:, None] + starts).ravel(), axis, mode="clip")
        # Each axis now runs through all the blocks once for each offset.
        shape = [n for each, length in zip(offsets, slab.shape, strict=True) for n in (len(each), length // len(each))]
        values = convert(slab).reshape(shape)
        means[row : row + rows] = values.sum(0, np.float32).sum(1).sum(2) / np.prod(shape[::2])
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
