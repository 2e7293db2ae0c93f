"""The voxels that balls cover.

A ball is a stack of discs, and a disc a row of runs along x. Any run is two stretches whose length is a power of two,
so each is marked twice in a table with a layer for each length, which is then handed down to single voxels.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..voxels.blocks import extent
from ..voxels.grid import Region
from .balls import Balls

_DISCS_AT_ONCE = 1 << 14  # their runs stay in the processor's cache
_FRACTION_BITS, _EXPONENT_OF_A_HALF = 23, 126  # in a float32


def painted(balls: Balls, values: np.ndarray, spacing: Sequence[float], region: Region) -> np.ndarray:
    """For each voxel of the region, the greatest 16-bit value of the balls that hold its centre."""
    shape = extent(region)
    size = math.prod(shape) + 1  # of a layer; an empty run may begin just past the last voxel
    longest = min(int(2 * balls.radii.max() / spacing[2]) + 2, shape[2])
    table = np.zeros((longest.bit_length() + 1, size), np.uint16)  # the first layer takes the empty runs
    for starts, lengths, marks in _runs(balls, values, spacing, region):
        # A float's exponent alone is the power of two at or below it. For an empty run, that is a half.
        exponents = (lengths + 0.5).view(np.int32) >> _FRACTION_BITS
        at = starts.astype(np.int32) + (exponents - _EXPONENT_OF_A_HALF) * size
        np.maximum.at(table.ravel(), at, marks)
        at += (lengths - (exponents << _FRACTION_BITS).view(np.float32)).astype(np.int32)
        np.maximum.at(table.ravel(), at, marks)
    for power in reversed(range(len(table) - 2)):
        upper, lower, half = table[power + 2], table[power + 1], 1 << power
        np.maximum(lower, upper, out=lower)
        np.maximum(lower[half:], upper[:-half], out=lower[half:])
    return table[1, :-1].reshape(shape)


def _runs(
    balls: Balls, values: np.ndarray, spacing: Sequence[float], region: Region
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The runs' first voxels in the flattened region and their lengths, as float32, and their values."""
    shape, sides = extent(region), [float(side / spacing[2]) for side in spacing]  # lengths are in voxels along x
    centres = (balls.centres / np.c_[list(spacing)] - [[part.start] for part in region]).astype(np.float32)
    radii = (balls.radii / spacing[2]).astype(np.float32)

    def span(axis: int, middles: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first, end = (np.ceil(each).clip(0, shape[axis]) for each in (middles - reach, middles + reach))
        return first, end - first

    lowest, heights = (each.astype(np.int32) for each in span(0, centres[0], radii / sides[0]))
    cuts = np.flatnonzero(np.diff(np.cumsum(heights) // _DISCS_AT_ONCE)) + 1
    for some in np.split(np.arange(len(values)), cuts):
        counts = heights.take(some)
        ball = np.repeat(some, counts)
        z = (np.arange(len(ball)) + np.repeat(lowest.take(some) + counts - np.cumsum(counts), counts)).astype(
            np.float32
        )
        squares = np.abs(radii.take(ball) ** 2 - ((z - centres[0].take(ball)) * sides[0]) ** 2)
        y, widths = span(1, centres[1].take(ball), np.sqrt(squares) / sides[1])
        # With the widest discs last, those that have an nth run are a slice.
        order = np.argsort(widths.astype(np.min_scalar_type(shape[1])), kind="stable")
        ball, z, y, widths, squares = (each.take(order) for each in (ball, z, y, widths, squares))
        apart, x, marks = (y - centres[1].take(ball)) * sides[1], centres[2].take(ball), values.take(ball)
        rows = (z * shape[1] + y) * shape[2]
        for row, skip in enumerate(np.searchsorted(widths, np.arange(widths.max(initial=0)), "right").tolist()):
            reach = np.sqrt(np.abs(squares[skip:] - np.square(apart[skip:] + row * sides[1])))
            first, lengths = span(2, x[skip:], reach)
            yield rows[skip:] + first + row * shape[2], lengths, marks[skip:]
