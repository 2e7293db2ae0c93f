"""Distances to a solid's boundary, below the voxel, up to a limit.

The boundary's points are where it crosses the lines of the grid: the vertices of its surface. The squared distance to
them separates into one pass along each axis (Saito and Toriwaki 1994). With a limit, a pass is a few shifted minima.
Each pass keeps only the planes that are wanted along its axis.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..voxels.grid import Region
from .solid import crossing

_TOP = 32_000  # stands for the limit or its square; the sum of two fits in 16 bits


def boundary_distance(
    inside: np.ndarray, depth: np.ndarray, spacing: Sequence[float], limit: float, wanted: Region
) -> np.ndarray:
    """For the wanted part of the arrays, positive inside. The faces of the arrays are no boundary."""
    steps = [each / limit for each in spacing]
    if inside.all():
        return np.full(inside[wanted].shape, limit, np.float32)
    inside, depth = np.ascontiguousarray(inside), np.ascontiguousarray(depth)

    def across(squares: np.ndarray, axis: int) -> np.ndarray:
        return _across(squares, axis, steps[axis], wanted[axis])

    z, y, x = (_along_lines(inside, depth, axis, steps[axis], wanted[axis]) for axis in range(3))
    squares = across(across(x, 0), 1)
    np.minimum(squares, across(np.minimum(across(z, 1), across(y, 0)), 2), out=squares)
    distance = np.sqrt(squares * np.float32(limit**2 / _TOP))
    distance *= inside[wanted].view(np.int8) * np.int8(2) - np.int8(1)  # several times faster than np.where
    return distance


def shifted(axis: int, by: int) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Indices of the voxels that have another this far ahead, and of those others."""
    before = (slice(None),) * axis
    return (*before, slice(-by)), (*before, slice(by, None))


def _along_lines(inside: np.ndarray, depth: np.ndarray, axis: int, step: float, wanted: slice) -> np.ndarray:
    """The squared distance to the nearest crossing on each voxel's own line."""
    behind, ahead = shifted(axis, 1)
    changes = np.zeros_like(inside)
    np.not_equal(inside[behind], inside[ahead], out=changes[behind])
    near = np.flatnonzero(changes)
    far = near + math.prod(inside.shape[axis + 1 :])
    share = crossing(depth.take(near), depth.take(far))
    lengths = np.full(inside.shape, _TOP, np.uint16)
    lengths.ravel()[near] = (share * (_TOP * step)).clip(0, _TOP).astype(np.uint16)
    np.minimum.at(lengths.ravel(), far, ((1 - share) * (_TOP * step)).clip(0, _TOP).astype(np.uint16))

    lengths, by = _planes(lengths, axis), 1
    while by * step < 1 and by < len(lengths):
        _lower(lengths, lengths + np.uint16(_TOP * by * step), by, slice(0, len(lengths)))
        by *= 2
    squares = lengths[wanted] * np.float32(_TOP**-0.5)
    return np.square(squares, out=squares).astype(np.uint16).swapaxes(0, axis)


def _across(squares: np.ndarray, axis: int, step: float, wanted: slice) -> np.ndarray:
    squares = _planes(squares, axis)
    least, raised = squares[wanted].copy("K"), np.empty_like(squares)
    for by in range(1, min(math.ceil(1 / step), len(squares))):
        _lower(least, np.add(squares, np.uint16(round(_TOP * (by * step) ** 2)), out=raised), by, wanted)
    return least.swapaxes(0, axis)


def _planes(values: np.ndarray, axis: int) -> np.ndarray:
    """With the axis first, but never last in memory, where a shift takes five times as long."""
    stored = np.ascontiguousarray(values.swapaxes(1, 2)).swapaxes(1, 2) if axis == 2 else np.ascontiguousarray(values)
    return stored.swapaxes(0, axis)


def _lower(values: np.ndarray, offers: np.ndarray, by: int, wanted: slice) -> None:
    """The values are those of the wanted planes. Each takes the offers from `by` planes ahead and behind."""
    ahead, behind = (
        offers[wanted.start + by : wanted.stop + by],
        offers[max(wanted.start - by, 0) : max(wanted.stop - by, 0)],
    )
    for part, offer in (values[: len(ahead)], ahead), (values[len(values) - len(behind) :], behind):
        np.minimum(part, offer, out=part)
