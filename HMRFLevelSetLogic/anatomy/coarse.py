"""Coarse copies of a scan, and the way back to its grid."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..voxels.blocks import bounds
from ..voxels.grid import Region, Voxels

_SLAB_VOXELS = 4_000_000
_SMALLEST_FIELD, _DENTAL_VOXEL = 28, 0.25  # mm, of a cone-beam CT of a few teeth


def life_size(shape: Sequence[int], spacing: Sequence[float]) -> np.ndarray:
    """The spacing in millimetres, scaled by a power of ten where a header's unit gives no human's size."""
    steps = np.array(spacing, float)
    extent = np.max(steps * (np.array(shape) - 1)) or 100
    # A trunk in centimetres is as wide as a dental field, but seldom has its fine cubic voxels and its square slices.
    dental = steps.max() <= min(_DENTAL_VOXEL, 1.01 * steps.min()) and len(set(shape)) < len(shape)
    if 0.04 <= extent < 3 or 40_000 <= extent < 3_000_000:
        steps *= 1000 if extent < 3 else 0.001
    elif not (_SMALLEST_FIELD if dental else 40) <= extent < 3000:
        steps *= 10 ** np.ceil(np.log10(80 / extent))
    return np.maximum(steps, 4 / np.array(shape))  # so that no block is longer than the scan


def block_sizes(spacing: np.ndarray, size: float) -> np.ndarray:
    """How many voxels along each axis come nearest to `size`."""
    return np.maximum(1, np.floor(size / spacing + 0.4)).astype(int)


def sized_blocks(shape: Sequence[int], spacing: np.ndarray, size: float, most: int) -> np.ndarray:
    """`block_sizes`, made larger until there are at most `most` blocks."""
    while np.prod(np.ceil(np.array(shape) / block_sizes(spacing, size))) > most:
        size *= 1.2
    return block_sizes(spacing, size)


def bounded(region: Region | slice, shape: Sequence[int]) -> Region:
    """The region with all three of its starts and stops given."""
    parts = (*(region if isinstance(region, tuple) else (region,)), slice(None), slice(None))
    return tuple(slice(*part.indices(n)) for part, n in zip(parts, shape, strict=False))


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
    """`Voxels` that repeat each value of a coarse volume over its block."""

    coarse: Voxels
    blocks: np.ndarray
    shape: tuple[int, ...]

    @property
    def dtype(self) -> np.dtype:
        return self.coarse.dtype

    def __getitem__(self, region: Region | slice) -> np.ndarray:
        parts = zip(bounded(region, self.shape), self.blocks, strict=True)
        cells = [np.arange(part.start, part.stop, part.step) // size for part, size in parts]
        values = self.coarse[tuple(slice(int(at[:1].sum()), int(at[-1:].sum()) + 1) for at in cells)]
        for axis in (2, 1, 0):
            if len(at := cells[axis]) != values.shape[axis] or self.blocks[axis] > 1:
                values = values.take(at - at[:1], axis)
        return values


@dataclass(frozen=True, eq=False)
class Binned:
    """`Voxels` that are the means over blocks of a finer volume."""

    fine: Voxels
    blocks: np.ndarray
    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple((-(-np.array(self.fine.shape) // self.blocks)).tolist())

    def __getitem__(self, region: Region) -> np.ndarray:
        parts = zip(bounded(region, self.shape), self.blocks.tolist(), self.fine.shape, strict=True)
        values = self.fine[tuple(slice(part.start * size, min(part.stop * size, n)) for part, size, n in parts)]
        return block_means(values, self.blocks) if self.blocks.max() > 1 else values


class Packed:
    """A mask in one bit a voxel. It starts empty, and what is set stays set."""

    dtype = np.dtype(bool)

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self._bytes = shape, np.zeros((*shape[:2], -(-shape[2] // 8)), np.uint8)

    def __getitem__(self, region: Region) -> np.ndarray:
        z, y, x = bounded(region, self.shape)
        bits = np.unpackbits(self._bytes[z, y, x.start // 8 : -(-x.stop // 8)], axis=2).view(bool)
        return bits[:, :, x.start % 8 : x.start % 8 + x.stop - x.start : x.step]

    def __setitem__(self, region: Region, mask: np.ndarray) -> None:
        z, y, x = bounded(region, self.shape)
        aligned = np.pad(mask, ((0, 0), (0, 0), (x.start % 8, 0)))
        self._bytes[z, y, x.start // 8 : -(-x.stop // 8)] |= np.packbits(aligned, axis=2)


def box_of(mask: np.ndarray, margin: Iterable[float] = (0, 0, 0)) -> Region:
    """The box round what is set, which must be something."""
    found = bounds(mask)
    assert found is not None
    return tuple(
        slice(max(int(at.start - room), 0), min(int(at.stop + room), n))
        for at, room, n in zip(found, margin, mask.shape, strict=True)
    )


def interpolated(coarse: np.ndarray, blocks: np.ndarray, region: Region) -> np.ndarray:
    """A coarse array at the voxels of a bounded region, linear between the centres of its blocks."""
    places = [
        np.clip((np.arange(part.start, part.stop, part.step) + 0.5) / size - 0.5, 0, n - 1)
        for part, size, n in zip(region, blocks, coarse.shape, strict=True)
    ]
    values = coarse[tuple(slice(int(at[:1].sum()), int(at.max(initial=0)) + 2) for at in places)]
    values = values.astype(np.float32)
    for axis in (2, 1, 0):
        below = places[axis].astype(int)
        share = (places[axis] - below).astype(np.float32).reshape(-1, *[1] * (2 - axis))
        below -= below[:1]
        near = values.take(below, axis)
        values = near + share * (values.take(below + 1, axis, mode="clip") - near) if blocks[axis] > 1 else near
    return values


def sample_of(scan: Voxels, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced voxels, at most `most` along each axis, and the strides between them."""
    strides = -(-np.array(scan.shape) // most)
    return np.asarray(scan[tuple(slice(None, None, int(n)) for n in strides)]), strides
