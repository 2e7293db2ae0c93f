"""Local thickness: the diameter of the largest ball that fits in a solid and holds the voxel.

The definition is Hildebrand and Rüegsegger's (1997). Small balls are found on the scan's grid. The larger ones are
those of the solid less a shell, which is smooth enough for a grid half as fine, and so on. So a block needs only a
thin margin, and the time does not grow with the thickness. Lengths are in the finest voxel side.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import product

import numpy as np

from ..voxels.blocks import Block, bounds, extent, whole, widened
from ..voxels.grid import Grid, Region, Voxels
from ..voxels.slabs import Computed
from .balls import Balls, evened, ridge_balls, thinned
from .distance import boundary_distance
from .painting import painted
from .solid import Allocate, Solid, Workers, finest_side, sweep

_SHELL = 3.0  # it swells the smallest pore to three voxels of the next grid
_LARGEST = 6.5  # radius on one grid; without the shell it is still near two voxels of the next
_OVERLAP = 0.5  # of the radii of two grids, so that no ball falls between them
_LONGEST_STEP = 24  # thicker slices than this would only widen the margins
_SLACK, _RELATIVE_SLACK = 0.25, 0.01  # added to a ball's reach, to cover the grooves that thinning leaves
_DEPTH_STEPS = 256
# Diameters are stored as 16-bit floats, whose bits are in the order of their values.
_DIAMETERS = np.arange(np.float16(np.inf).view(np.uint16), dtype=np.uint16).view(np.float16).astype(np.float32)


@dataclass(frozen=True)
class Thickness:
    """The figures are over the solid's voxels, and NaN if it has none or no boundary."""

    mean_mm: float
    sd_mm: float
    max_mm: float
    map: Voxels = field(repr=False)  # z, y, x; millimetres, and 0 outside the solid
    grid: Grid = field(repr=False)

    def at(self, vertices: np.ndarray) -> np.ndarray:
        """The thickness under each vertex of the solid's surface. This reads the whole map."""
        matrix = np.linalg.inv(self.grid.index_to_lps)[2::-1]
        corner = np.floor(vertices @ matrix[:, :3].T + matrix[:, 3]).astype(np.int64)
        values, found = self.map[whole(self.grid.shape)], np.zeros(len(vertices), np.float32)
        for step in product((0, 1), repeat=3):
            voxels = np.ravel_multi_index(tuple((corner + step).T), values.shape, mode="clip")
            np.maximum(found, values.take(voxels), out=found)
        return found


def local_thickness(solid: Solid, allocate: Allocate, workers: Workers) -> Thickness:
    grid = solid.grid
    unit = finest_side(grid)
    spacing = tuple(side / unit if n > 1 else 1.0 for side, n in zip(grid.spacing, grid.shape, strict=True))
    stored = allocate(grid.shape, np.uint16)
    balls = _balls(solid._replace(grid=Grid(grid.shape, spacing)), allocate, workers)
    tasks = (task for each in balls for task in _tiles(each, spacing, grid.shape))
    speck = np.float16(0)  # stays 0 for a solid without a boundary
    for region, diameters in workers.map(lambda task: (task[-1], painted(*task)), tasks):
        stored[region], speck = np.maximum(stored[region], diameters), np.float16(1)

    def finish(core: Region) -> tuple[Region, np.ndarray, np.ndarray]:
        inside = solid.read(core)[0]
        diameters = _filled(stored[core] * inside, inside, speck.view(np.uint16))
        return core, diameters, np.bincount(diameters[inside], minlength=len(_DIAMETERS))

    counts = np.zeros(len(_DIAMETERS))
    for region, diameters, more in workers.map(finish, sweep(whole(grid.shape))):
        stored[region] = diameters
        counts += more
    sizes = _DIAMETERS * np.float32(unit)
    voxels = Computed(grid.shape, lambda region: sizes.take(stored[region]))
    if not counts[1:].any():
        return Thickness(math.nan, math.nan, math.nan, voxels, grid)
    mean = float(np.average(sizes[1:], weights=counts[1:]))
    sd = math.sqrt(np.average(np.square(sizes[1:] - mean), weights=counts[1:]))
    return Thickness(mean, sd, float(sizes[counts > 0].max()), voxels, grid)


def _balls(solid: Solid, allocate: Allocate, workers: Workers) -> Iterator[Balls]:
    """The balls of each block of each grid, from the finest on."""
    scale, shells, least, deeper = 1.0, 0.0, 0.0, True
    while deeper and max(solid.grid.shape) > 1:
        shape, spacing = np.array(solid.grid.shape), np.array(solid.grid.spacing)
        strides = np.where(spacing < math.sqrt(2), 2, 1)  # thick slices wait until the other axes have caught up
        coarse = Grid(tuple((-(-shape // strides)).tolist()), tuple((spacing * strides / 2).tolist()))
        peeled, deeper = allocate(coarse.shape, np.int16), False
        search = partial(_search, solid, strides, scale > 1)
        for balls, region, depths in filter(None, workers.map(search, sweep(whole(solid.grid.shape)))):
            peeled[region] = depths
            deeper |= bool((depths > _DEPTH_STEPS * (_LARGEST - _SHELL) / 2).any())
            if len((balls := balls.only(np.flatnonzero(balls.radii > least))).radii):
                balls = evened(balls, thinned(balls, scale, shells))
                yield Balls(scale * balls.centres, scale * balls.radii + shells)
        least = (_LARGEST - _OVERLAP - _SHELL) / 2
        scale, shells = 2 * scale, shells + scale * _SHELL
        solid = Solid(coarse, partial(_signed, peeled))


def _signed(depths: Voxels, region: Region) -> tuple[np.ndarray, np.ndarray]:
    values = depths[region]
    return values > 0, np.maximum(np.abs(values), 1)


def _search(solid: Solid, strides: np.ndarray, peeled: bool, core: Region) -> tuple[Balls, Region, np.ndarray] | None:
    """A block's balls, and the signed depth of the solid less its shell, with the region of that on the next grid."""
    shape, spacing = solid.grid.shape, solid.grid.spacing
    # A ridge needs its neighbours' distances too.
    limit = _LARGEST + min(max(1, *spacing), _LONGEST_STEP)
    outer = tuple(
        slice(max(part.start - margin, 0), min(part.stop + margin, n))
        for part, n, margin in zip(core, shape, (math.ceil(limit / side) + 1 for side in spacing), strict=True)
    )
    inside, depth = solid.read(outer)
    if not (held := bounds(inside)):
        return None
    # Beyond one voxel from the solid, nothing is asked on this grid or the next.
    held = tuple(slice(part.start + to.start, part.stop + to.start) for part, to in zip(held, outer, strict=True))
    core = widened(held, 1, core)
    if min(extent(core)) < 1:
        return None
    box = widened(held, 2, outer)
    inside, depth = (each[Block(box, outer).inner] for each in (inside, depth))
    near = Block(widened(core, 1, box), box).inner
    distance = boundary_distance(inside, depth, spacing, limit, near)
    if peeled:  # the finer grid knew the short distances better
        known = depth[near] < _DEPTH_STEPS * (_LARGEST + 1 - _SHELL) - 1
        np.copyto(distance, np.copysign(depth[near] / np.float32(2 * _DEPTH_STEPS), distance), where=known)

    # Mirrored at the volume's faces, a distance that rises towards one has a ridge there.
    margins = [(int(part.start == 0), int(part.stop == n)) for part, n in zip(core, shape, strict=True)]
    distance = np.pad(distance, margins, "reflect")
    balls = ridge_balls(distance, spacing, _LARGEST)
    balls.centres[:] += [[part.start * side] for part, side in zip(core, spacing, strict=True)]

    pairs = list(zip(core, strides.tolist(), strict=True))
    kept = distance[tuple(slice(1 + -part.start % stride, -1, stride) for part, stride in pairs)]
    region = tuple(slice(-(-part.start // stride), -(-part.stop // stride)) for part, stride in pairs)
    return balls, region, np.rint((kept - _SHELL) * _DEPTH_STEPS).astype(np.int16)


def _tiles(
    balls: Balls, spacing: tuple[float, ...], shape: tuple[int, ...]
) -> Iterator[tuple[Balls, np.ndarray, tuple[float, ...], Region]]:
    """The arguments of `painted` for each block that the balls reach."""
    diameters = np.minimum(2 * balls.radii, _DIAMETERS[-1]).astype(np.float16).view(np.uint16)
    balls = balls._replace(radii=balls.radii * (1 + _RELATIVE_SLACK) + _SLACK)
    low, high = ((balls.centres + sign * balls.radii) / np.c_[list(spacing)] for sign in (-1, 1))
    box = tuple(
        slice(max(math.floor(first), 0), min(math.ceil(last) + 1, n))
        for first, last, n in zip(low.min(axis=1), high.max(axis=1), shape, strict=True)
    )
    for tile in sweep(box):
        first, end = np.array([(part.start, part.stop) for part in tile]).T[..., None]
        if len(reach := np.flatnonzero(((high >= first) & (low < end)).all(axis=0))):
            yield balls.only(reach), diameters[reach], spacing, tile


def _filled(diameters: np.ndarray, inside: np.ndarray, speck: np.uint16) -> np.ndarray:
    """A voxel that no ball reached, as in a blunt corner, takes the thickness of its neighbours, or else `speck`."""
    waiting, steps = np.flatnonzero(inside & (diameters == 0)), np.c_[np.eye(3, dtype=int), -np.eye(3, dtype=int)]
    places = np.array(np.unravel_index(waiting, inside.shape))[:, None] + steps[..., None]
    neighbours = np.ravel_multi_index(tuple(places), inside.shape, mode="clip")
    while (found := diameters.take(neighbours).max(axis=0)).any():
        diameters.put(waiting, found)
        waiting, neighbours = waiting[found == 0], neighbours[:, found == 0]
    diameters.put(waiting, speck)
    return diameters
