"""The envelope of a sample: all that a large ball cannot reach as it rolls over the outside.

That is a morphological closing. The ball's radius is the sample's radius of gyration, so it bridges pores, follows the
overall shape, and passes round specks. Only centres on a coarse grid are tried, each with the largest radius that
fits there, so the envelope still touches the sample below the voxel. Squared distances separate by axis.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..result import DEPTH_STEPS
from ..voxels.blocks import Block, bounds, extent, whole, widened
from ..voxels.grid import Region
from .solid import Solid, Workers, finest_side, sweep

_STEPS = 10  # between centres, in one radius
_REACH = 1 + 1 / _STEPS  # no ball need be larger, in radii
_LONGEST = 8  # the most radii along the sample and its specks, which bounds the number of centres
_GOES_ON = 1 / 8  # how far the sample is taken to go on where a mask cuts it, in radii; it keeps balls out of pores
F = np.float32


class Envelope(NamedTuple):
    """Places are in radii of the ball, along the array's axes."""

    box: Region  # the envelope lies within it
    voxels: Sequence[np.ndarray]  # their places along each axis
    centres: Sequence[np.ndarray]
    powers: np.ndarray  # at each centre, minus the squared radius; infinite where no ball can come
    radius: float  # in the finest voxel side

    def depth(self, region: Region) -> np.ndarray:
        """The distance to the envelope's surface in voxels, positive inside. It is exact only near the surface."""
        depth = np.full(extent(region), -np.inf, F)
        part = widened(region, 0, self.box)
        if min(extent(part)) > 0:
            costs = [_costs(places[cut], at) for places, cut, at in zip(self.voxels, part, self.centres, strict=True)]
            depth[Block(part, region).inner] = _least_sums(self.powers, costs) * F(self.radius / 2)
        return depth


def envelope_of(material: Solid, workers: Workers) -> Envelope:
    grid = material.grid
    cores = sweep(whole(grid.shape))
    profiles = [np.zeros(n) for n in grid.shape]
    for core, inside in workers.map(lambda core: (core, material.read(core)[0]), cores):
        for axis, others in enumerate(((1, 2), (0, 2), (0, 1))):
            profiles[axis][core[axis]] += inside.sum(axis=others, dtype=np.int32)
    if not profiles[0].any():
        return Envelope((slice(0, 0),) * 3, (), (), np.empty(0), 1.0)

    box = tuple(slice(int(each.min()), int(each.max()) + 1) for each in map(np.flatnonzero, profiles))
    box = widened(box, 1, whole(grid.shape))
    places = [np.arange(n) * side / finest_side(grid) for n, side in zip(grid.shape, grid.spacing, strict=True)]
    lengths = [np.ptp(each[part]) for each, part in zip(places, box, strict=True)]
    gyration = math.sqrt(sum(np.cov(at, aweights=mass, ddof=0) for at, mass in zip(places, profiles, strict=True)))
    radius = max(gyration, max(lengths) / _LONGEST, 1.0)
    voxels = [(each - each[part].mean()) / radius for each, part in zip(places, box, strict=True)]
    halves = (math.ceil((length / radius / 2 + _REACH) * _STEPS) if length else 0 for length in lengths)
    centres = [np.arange(-half, half + 1) / _STEPS for half in halves]

    def clearance(core: Region) -> np.ndarray | float:
        return _clearance(material, core, voxels, centres, radius)

    squares = np.full([len(each) for each in centres], _REACH**2, F)
    for found in workers.map(clearance, cores):
        np.minimum(squares, found, out=squares)
    # Midway between its centres, a layer of balls falls short of a flat face by this much.
    return Envelope(
        box, voxels, centres, np.where(_from_outside(squares >= 1), -squares - F(0.5 / _STEPS**2), np.inf), radius
    )


def _clearance(
    material: Solid, core: Region, voxels: Sequence[np.ndarray], centres: Sequence[np.ndarray], radius: float
) -> np.ndarray | float:
    """The squared distance from each centre to the material in one block."""
    outer = widened(core, 1, whole(material.grid.shape))
    inside, depth = material.read(outer)
    if not (box := bounds(inside)):
        return np.inf
    # A voxel stands for a ball as large as its depth. Seen from one radius away, that takes twice its depth off.
    reach = np.minimum(depth, DEPTH_STEPS) * F(1 / DEPTH_STEPS / radius)
    if not depth.all():
        reach[ndimage.maximum_filter(depth == 0, 3)] = _GOES_ON
    costs = []
    for places, at, part, cut in zip(voxels, centres, outer, box, strict=True):
        own = places[part][cut]
        costs.append(_costs(at, own))
        # Where the volume cuts the sample, the section goes straight on.
        costs[-1][np.ix_(at < places[0], own == places[0])] = costs[-1][np.ix_(at > places[-1], own == places[-1])] = 0
    return _least_sums(np.where(inside[box], -2 * reach[box], np.inf), costs)


def _from_outside(free: np.ndarray) -> np.ndarray:
    """The free centres that a ball can roll to from afar."""
    margins = [(int(n > 1),) * 2 for n in free.shape]
    pieces = ndimage.label(np.pad(free, margins, constant_values=True), np.ones((3, 3, 3)))[0]
    return (pieces == pieces[0, 0, 0])[tuple(slice(1, -1) if n > 1 else slice(1) for n in free.shape)]


def _costs(to: np.ndarray, of: np.ndarray) -> np.ndarray:
    apart = np.subtract(to[:, None], of, dtype=F)
    return np.square(apart, out=apart)


def _least_sums(values: np.ndarray, costs: Sequence[np.ndarray]) -> np.ndarray:
    """At each (i, j, k), the least values[l, m, n] + costs[0][i, l] + costs[1][j, m] + costs[2][k, n] within reach."""
    for cost in costs:
        near = cost < _REACH**2 + 2 * _GOES_ON
        lines = np.ascontiguousarray(values).reshape(len(values), -1)
        least = np.full((len(cost), lines.shape[1]), np.inf, F)
        useful = lines.min(axis=1) < np.inf
        for row in np.flatnonzero((near & useful).any(axis=1)):
            first, last = np.flatnonzero(near[row] & useful)[[0, -1]]
            (lines[first : last + 1] + cost[row, first : last + 1, None]).min(axis=0, out=least[row])
        values = least.T.reshape(*values.shape[1:], len(cost))
    return values
