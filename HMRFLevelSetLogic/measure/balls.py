"""The largest balls that fit in a solid, and the voxels that they cover. Lengths are in the finest voxel side."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..voxels.blocks import extent
from ..voxels.grid import Region

_STEEPEST_RIDGE = 0.8  # squared slope of the distance; at 1 a ball touches one wall only, and lies within a larger one
_STEEPEST_CREST = 0.55  # the same at the voxel nearest to the middle of a bar; from further off, errors are magnified
_ASIDE = 0.6  # scales the squared gap between the foot of a wall's normal and the nearest crossing; fitted on shells
_PRECISION = 0.2  # of a radius
_EVEN_CELL = 6.0  # about the largest radius
_THIN_CELL = 1.2  # its side over the root of its octave's least radius
_RUNS_AT_ONCE = 1 << 17
_TINY = np.float32(1e-6)


class Balls(NamedTuple):
    centres: np.ndarray  # 3 × n: z, y, x
    radii: np.ndarray

    def only(self, chosen: np.ndarray) -> Balls:
        return Balls(self.centres[:, chosen], self.radii[chosen])


def ridge_balls(distance: np.ndarray, spacing: Sequence[float], largest: float) -> Balls:
    """The balls on the ridges of a distance, which has a margin of one voxel. Only voxels up to `largest` are asked.

    A ridge runs between the voxels. Round the middle of a plate, a rod or a ball of radius R, (R − distance)² is
    exactly quadratic, so central differences give its gradient, whose square is 4 (R − distance)². That fixes R.
    """
    asked = np.zeros(distance.shape, bool)
    core = distance[1:-1, 1:-1, 1:-1]
    asked[1:-1, 1:-1, 1:-1] = (core > 0) & (core <= largest)
    voxels, steps = np.flatnonzero(asked), np.array(spacing, np.float32)[:, None]
    strides = np.array([[distance[0].size], [distance.shape[2]], [1]])
    slopes = (distance.take(voxels + strides) - distance.take(voxels - strides)) / (2 * steps)
    steepness = np.square(slopes).sum(axis=0)
    ridge = np.flatnonzero(steepness < _STEEPEST_RIDGE)
    voxels, slopes, steepness = (each.take(ridge, axis=-1) for each in (voxels, slopes, steepness))

    own = distance.take(voxels)
    falls = own - distance.take(voxels + strides), own - distance.take(voxels - strides)
    bends, weights = np.maximum(falls[0] + falls[1], _TINY) / 2, np.square(slopes)
    a, b, c = 1 - steepness, (weights * bends).sum(axis=0), (weights * bends**2).sum(axis=0)
    rise = (b + np.sqrt(b * b + a * c)) / a
    # The quadratic's second derivative is at most 2 along any axis. That holds back the ball in a square bar.
    rise = np.minimum(rise, ((2 * steps**2 - falls[0] ** 2 - falls[1] ** 2) / (4 * bends)).min(axis=0))
    rise = np.where(steepness < _STEEPEST_CREST, rise.clip(0), 0)
    offsets = slopes * (rise + bends)
    offsets *= rise / np.maximum(np.sqrt(np.square(offsets).sum(axis=0)), _TINY)

    # The distances are to points, and are too long where a wall is oblique, since no point lies straight ahead.
    # The second derivatives are twice the squared components of the wall's normal.
    normal = ((4 * rise * bends + falls[0] ** 2 + falls[1] ** 2) / (2 * steps**2)).clip(0, 1)
    aside = _ASIDE * (normal * (1 - normal) * steps**2).sum(axis=0)
    radii = own + rise
    radii = np.sqrt(np.maximum(radii**2 - aside, radii**2 / 2))
    return Balls((np.array(np.unravel_index(voxels, distance.shape)) - 1) * steps + offsets, radii)


def evened(balls: Balls) -> Balls:
    """Radii that differ by less than they can be measured are averaged, or the largest ball would be the luckiest."""
    order, keys = _by_cell(balls, _EVEN_CELL)
    first, end = (np.searchsorted(keys, keys + reach) for reach in (-_PRECISION, _PRECISION))
    sums = np.concatenate([[0], np.cumsum(balls.radii.take(order), dtype=float)])
    return Balls(balls.centres.take(order, axis=1), (sums.take(end) - sums.take(first)) / (end - first))


def thinned(balls: Balls) -> Balls:
    """The largest ball in each cell. Balls √r apart leave grooves between them that are a quarter of a voxel deep."""
    octaves = np.floor(np.log2(np.maximum(balls.radii, 1)))
    order, keys = _by_cell(balls, _THIN_CELL * np.exp2(octaves / 2), octaves)
    return balls.only(order[np.diff(keys - balls.radii.take(order), append=np.inf) > 1])


def _by_cell(balls: Balls, side: float | np.ndarray, *kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The balls' order by cell, kind and radius, and keys in that order: the radius plus a wide step for each cell."""
    cells = np.vstack([np.floor(balls.centres / side), *kinds]).astype(np.int64)
    cells -= cells.min(axis=1, keepdims=True)
    cell = np.ravel_multi_index(tuple(cells), tuple(cells.max(axis=1) + 1))
    keys = cell * (float(balls.radii.max()) + 2) + balls.radii
    order = np.argsort(keys)
    return order, keys.take(order)


def painted(balls: Balls, values: np.ndarray, spacing: Sequence[float], region: Region) -> np.ndarray:
    """For each voxel of the region, the greatest 16-bit value of the balls that hold its centre.

    A ball is a bundle of runs along x. Any run is two stretches whose length is a power of two, so each is marked
    twice in a table with a layer for each length, which is then handed down to single voxels.
    """
    shape = extent(region)
    size = shape[0] * shape[1] * shape[2]
    centres = (balls.centres / np.c_[list(spacing)] - [[part.start] for part in region]).astype(np.float32)
    longest = min(int(2 * balls.radii.max() / spacing[2]) + 2, shape[2])
    layer_of = np.log2(np.maximum(np.arange(longest + 1), 1)).astype(np.int64)
    table = np.zeros((layer_of[-1] + 1, size), np.uint16)

    def span(axis: int, middles: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        reach = np.sqrt(squares.clip(0)) / np.float32(spacing[axis])
        first = np.ceil(middles - reach).clip(0)
        count = (np.floor(middles + reach).clip(None, shape[axis] - 1) - first + 1).clip(0)
        return first.astype(np.int64), count.astype(np.int64)

    runs = np.prod([np.minimum(2 * balls.radii / spacing[axis] + 1, shape[axis]) for axis in (0, 1)], axis=0)
    cuts = np.flatnonzero(np.diff(np.cumsum(runs) // _RUNS_AT_ONCE)) + 1
    for ball in np.split(np.arange(len(values)), cuts):
        squares, row = np.square(balls.radii[ball], dtype=np.float32), np.zeros(len(ball), np.int64)
        for axis in (0, 1):
            middles = centres[axis].take(ball)
            first, count = span(axis, middles, squares)
            parent = np.repeat(np.arange(len(ball)), count)
            index = np.arange(len(parent)) + (first + count - np.cumsum(count)).take(parent)
            apart = (index.astype(np.float32) - middles.take(parent)) * np.float32(spacing[axis])
            ball, squares = ball.take(parent), squares.take(parent) - apart * apart
            row = (row.take(parent) + index) * shape[axis + 1]
        first, count = span(2, centres[2].take(ball), squares)
        marks, layer = values.take(ball) * (count > 0), layer_of.take(count)
        at = layer * size + row + np.minimum(first, shape[2] - 1)
        np.maximum.at(table.ravel(), at, marks)
        np.maximum.at(table.ravel(), at + (count - (1 << layer)).clip(0), marks)

    for power in reversed(range(len(table) - 1)):
        upper, lower, half = table[power + 1], table[power], 1 << power
        np.maximum(lower, upper, out=lower)
        np.maximum(lower[half:], upper[:-half], out=lower[half:])
    return table[0].reshape(shape)
