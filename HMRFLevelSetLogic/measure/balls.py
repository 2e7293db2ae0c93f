"""The largest balls that fit in a solid. Lengths are in the finest voxel side."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_STEEPEST_RIDGE = 0.65  # squared slope of the distance, up to 5/8 in a right-angled edge; blunter ones add little
_STEEPEST_CREST = 0.55  # the same at the voxel nearest to the middle of a bar; from further off, errors are magnified
_ASIDE = 0.6  # scales the squared gap between the foot of a wall's normal and the nearest crossing; fitted on shells
_PRECISION = 0.2  # of a radius
_EVEN_CELL = 6.0  # about the largest radius
_THIN_CELL = 1.4  # its side over the root of its octave's least radius
_RADIUS_STEPS = 256  # in a voxel, where radii are sorted
_TINY = np.float32(1e-6)


class Balls(NamedTuple):
    centres: np.ndarray  # 3 × n: z, y, x
    radii: np.ndarray

    def only(self, chosen: np.ndarray) -> Balls:
        """Those with these indices."""
        return Balls(self.centres.take(chosen, axis=1), self.radii.take(chosen))


def ridge_balls(distance: np.ndarray, spacing: Sequence[float], largest: float) -> Balls:
    """The balls on the ridges of a distance, which has a margin of one voxel. Only voxels up to `largest` are asked.

    A ridge runs between the voxels. Round the middle of a plate, a rod or a ball of radius R, (R − distance)² is
    exactly quadratic, so central differences give its gradient, whose square is 4 (R − distance)². That fixes R.
    """
    strides, flat = (distance[0].size, distance.shape[2], 1), distance.ravel()
    steepness, steps = np.zeros_like(flat), np.array(spacing, np.float32)[:, None]
    for stride, side in zip(strides, spacing, strict=True):
        slope = flat[2 * stride :] - flat[: -2 * stride]
        slope *= np.float32(0.5 / side)
        steepness[stride:-stride] += np.square(slope, out=slope)
    ridge = np.zeros(distance.shape, bool)
    ridge[1:-1, 1:-1, 1:-1] = True
    voxels = np.flatnonzero(ridge.ravel() & (steepness < _STEEPEST_RIDGE) & (flat > 0) & (flat <= largest))

    own, steepness = flat.take(voxels), steepness.take(voxels)
    ahead, behind = (own - flat.take(voxels + sign * np.c_[list(strides)]) for sign in (1, -1))
    slopes, bends = (behind - ahead) / (2 * steps), (ahead + behind).clip(_TINY, np.inf) / 2
    weighted, room = np.square(slopes) * bends, 2 * steps**2 - ahead**2 - behind**2
    a, b, c = 1 - steepness, weighted.sum(axis=0), (weighted * bends).sum(axis=0)
    rise = (b + np.sqrt(b * b + a * c)) / a
    # The quadratic's second derivative is at most 2 along any axis. That holds back the ball in a square bar.
    rise = np.minimum(rise, (room / bends).min(axis=0) / 4).clip(0, np.inf) * (steepness < _STEEPEST_CREST)
    offsets = slopes * (rise + bends)
    offsets *= rise / (np.sqrt(np.square(offsets).sum(axis=0)) + _TINY)

    # The distances are to points, and are too long where a wall is oblique, since no point lies straight ahead.
    # The second derivatives are twice the squared components of the wall's normal.
    normal = (1 + (4 * rise * bends - room) / (2 * steps**2)).clip(0, 1)
    aside = _ASIDE * (normal * (1 - normal) * steps**2).sum(axis=0)
    squares = np.square(own + rise)
    rest = voxels.astype(np.int32)
    for offset, stride, side in zip(offsets, strides, spacing, strict=True):
        index = rest // stride
        rest -= index * stride
        offset += (index.astype(np.float32) - 1) * np.float32(side)
    return Balls(offsets, np.sqrt(np.maximum(squares - aside, squares / 2)))


def thinned(balls: Balls, scale: float, shells: float) -> np.ndarray:
    """Which is the largest ball in each cell, for true radii of `scale * radii + shells`.

    Balls √r apart leave grooves between them that are a quarter of a voxel deep.
    """
    octaves = np.floor(np.log2((scale * balls.radii + shells).clip(1, np.inf)))
    cells = _cells(balls.centres, _THIN_CELL / scale * np.exp2(octaves / 2))
    count, span = len(cells), int(balls.radii.max() * _RADIUS_STEPS) + 1
    cells = cells * (int(octaves.max()) + 1) + octaves.astype(np.int64)
    keys = np.sort((cells * span + (balls.radii * _RADIUS_STEPS).astype(np.int64)) * count + np.arange(count))
    cells = keys // (span * count)
    return keys.take(np.flatnonzero(np.diff(cells, append=-1) != 0)) % count


def evened(balls: Balls, chosen: np.ndarray) -> Balls:
    """The chosen balls, each with the mean radius of those nearby that differ by less than can be measured.

    Otherwise the largest ball would be the luckiest.
    """
    radii, reach = np.rint(balls.radii * _RADIUS_STEPS).astype(np.int64), round(_PRECISION * _RADIUS_STEPS)
    keys = _cells(balls.centres, _EVEN_CELL) * (int(radii.max()) + reach + 1) + radii
    chosen = chosen.take(np.argsort(keys.take(chosen), kind="stable"))  # a search is quicker in order
    own, keys = keys.take(chosen), np.sort(keys)
    first, end = np.searchsorted(keys, own - reach), np.searchsorted(keys, own + reach, "right")
    sums = np.concatenate([[0], np.cumsum(keys)])
    shifts = (sums.take(end) - sums.take(first)) / (end - first) - own
    return Balls(balls.centres.take(chosen, axis=1), ((radii.take(chosen) + shifts) / _RADIUS_STEPS).astype(np.float32))


def _cells(centres: np.ndarray, side: float | np.ndarray) -> np.ndarray:
    """A number for each centre's cell."""
    cells = np.zeros(centres.shape[1], np.int64)
    for places in centres:
        index = np.floor(places / side).astype(np.int32)
        index -= index.min()
        cells *= int(index.max()) + 1
        cells += index
    return cells
