"""Distances to a solid's boundary, below the voxel, up to a limit.

The boundary's points are where it crosses the lines of the grid: the vertices of its surface. The squared distance to
them separates into one pass along each axis (Saito and Toriwaki 1994). With a limit, a pass is a few shifted minima.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .solid import crossing

_TOP = 32_000  # stands for the limit or its square; the sum of two fits in 16 bits


def boundary_distance(inside: np.ndarray, depth: np.ndarray, spacing: Sequence[float], limit: float) -> np.ndarray:
    """Positive inside. The faces of the array are no boundary."""
    steps = [each / limit for each in spacing]
    z, y, x = (_along_lines(inside, depth, axis, steps[axis]) for axis in range(3))
    squares = _across(np.minimum(_across(z, 1, steps[1]), _across(y, 0, steps[0])), 2, steps[2])
    np.minimum(squares, _across(_across(x, 1, steps[1]), 0, steps[0]), out=squares)
    distance = np.sqrt(squares * np.float32(limit**2 / _TOP))
    distance *= inside.view(np.int8) * np.int8(2) - np.int8(1)  # several times faster than np.where
    return distance


def shifted(axis: int, by: int) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Indices of the voxels that have another this far ahead, and of those others."""
    before = (slice(None),) * axis
    return (*before, slice(-by)), (*before, slice(by, None))


def _along_lines(inside: np.ndarray, depth: np.ndarray, axis: int, step: float) -> np.ndarray:
    """The squared distance to the nearest crossing on each voxel's own line."""
    behind, ahead = shifted(axis, 1)
    changes = np.zeros_like(inside)
    np.not_equal(inside[behind], inside[ahead], out=changes[behind])
    near = np.flatnonzero(changes)
    far = near + math.prod(inside.shape[axis + 1 :])
    share = crossing(depth.take(near), depth.take(far))
    lengths = np.full(inside.shape, _TOP, np.uint16)
    lengths.ravel()[near] = _TOP * np.minimum(share * step, 1)
    lengths.ravel()[far] = np.minimum(_TOP * step * (1 - share), lengths.take(far))

    by = 1
    while by * step < 1 and by < inside.shape[axis]:
        _lower(lengths, lengths + np.uint16(_TOP * by * step), axis, by)
        by *= 2
    squares = lengths * np.float32(_TOP**-0.5)
    return np.square(squares, out=squares).astype(np.uint16)


def _across(squares: np.ndarray, axis: int, step: float) -> np.ndarray:
    least, raised = squares.copy(), np.empty_like(squares)
    for by in range(1, min(math.ceil(1 / step), squares.shape[axis])):
        _lower(least, np.add(squares, np.uint16(round(_TOP * (by * step) ** 2)), out=raised), axis, by)
    return least


def _lower(values: np.ndarray, offers: np.ndarray, axis: int, by: int) -> None:
    behind, ahead = shifted(axis, by)
    np.minimum(values[behind], offers[ahead], out=values[behind])
    np.minimum(values[ahead], offers[behind], out=values[ahead])
