"""Closed pores, and total, open and closed porosity, block by block."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components

from ..errors import InputError
from ..voxels.blocks import Block, whole, widened
from ..voxels.grid import Grid, Region, Voxels
from .contour import contour
from .solid import Allocate, Cancel, Solid, Workers, sweep
from .specimen import Specimen

if TYPE_CHECKING:
    from ..result import Result

_NEIGHBOURS = np.array(sorted(product((-1, 0, 1), repeat=3), key=np.count_nonzero)[1:])  # the nearest first
_CORE = (slice(1, -1),) * 3
_OPEN = 0  # the number of all the void that reaches the outside
_ROWS_AT_ONCE = 1 << 14
_SUMS = 7  # voxels; volume in 255ths, and its moments along z, y and x; the wall's area, and its flux of position


class Pore(NamedTuple):
    volume_mm3: float
    diameter_mm: float  # of the sphere with that volume; in a single slice, of the disc with that area
    x_mm: float  # the centre, in LPS
    y_mm: float
    z_mm: float
    voxels: int
    sphericity: float  # that sphere's area over the pore's (Wadell); in a single slice, the same of perimeters


@dataclass(frozen=True)
class Porosity:
    """The volumes and shares count all closed pores, also those too small to be listed."""

    pore_volume_mm3: float  # closed
    open_volume_mm3: float  # the rest of the void within the envelope
    material_volume_mm3: float  # of all the other classes
    _table: np.ndarray = field(repr=False, compare=False)  # a row for each listed pore
    _numbers: np.ndarray = field(repr=False, compare=False)  # each part's row, from 1; 0 if it has none
    _specimen: Specimen = field(repr=False, compare=False)

    @property
    def envelope_mm3(self) -> float:
        return self.material_volume_mm3 + self.pore_volume_mm3 + self.open_volume_mm3

    @property
    def closed_percent(self) -> float:
        return _percent(self.pore_volume_mm3, self.envelope_mm3)

    @property
    def open_percent(self) -> float:
        return _percent(self.open_volume_mm3, self.envelope_mm3)

    @property
    def total_percent(self) -> float:
        return self.open_percent + self.closed_percent

    @property
    def percent(self) -> float:
        """The closed pores' share of the material and themselves, which needs no envelope."""
        return _percent(self.pore_volume_mm3, self.pore_volume_mm3 + self.material_volume_mm3)

    @property
    def count(self) -> int:
        return len(self._table)

    @cached_property
    def pores(self) -> tuple[Pore, ...]:
        return tuple(self.rows())

    def rows(self) -> Iterator[Pore]:
        """The listed pores, the largest first."""
        for volume, diameter, x, y, z, voxels, sphericity in map(np.ndarray.tolist, self._table):
            yield Pore(volume, diameter, x, y, z, int(voxels), sphericity)

    def label_map(self, allocate: Allocate | None = None) -> Voxels:
        """Each listed pore's voxels hold its place in the list, from 1. Indexed z, y, x."""
        specimen, cores = self._specimen, sweep(whole(self._specimen.result.grid.shape))
        labels = (allocate or np.zeros)(specimen.result.grid.shape, np.uint16 if self.count < 1 << 16 else np.uint32)
        before = 0
        for core, (part, count) in zip(cores, specimen.workers.map(partial(_parts, specimen), cores), strict=True):
            if count:
                labels[core] = self._numbers.take(_counted_on(part[_CORE].clip(_OPEN), before))
            before += count
        return labels


def find_pores(
    result: Result,
    key: int | str | None = None,
    *,
    least_diameter: float = 0.0,
    threads: int | None = None,
    cancel: Cancel = None,
) -> Porosity:
    """The pieces of a class, by default the darkest, that touch neither the volume's edge nor an unsegmented voxel.

    Voxels that share a corner are one piece. Volumes count the share of mixed voxels on both sides of a pore's wall.
    Pores under `least_diameter`, in millimetres, are not listed.
    """
    if not (math.isfinite(least_diameter) and least_diameter >= 0):
        raise InputError(f"the least pore diameter must be 0 or more millimetres, not {least_diameter}")
    specimen = Specimen(result, key, Workers(threads, cancel))
    table, piece = _pieces(specimen)
    table[piece[_OPEN]] = 0
    volume = float(table[:, 1].sum()) * (result.grid.voxel_volume / 255)
    closed = np.flatnonzero(table[:, 1])
    for rows in np.array_split(closed, 1 + len(closed) // _ROWS_AT_ONCE):  # in place: there may be millions
        table[rows] = _table(table[rows], result.grid)
    order = closed[np.lexsort((*(table[closed, column] for column in (2, 3, 4)), -table[closed, 0]))]
    order = order[table[order, 1] >= least_diameter]
    numbers = np.zeros(len(table), np.uint32)
    numbers[order] = np.arange(1, len(order) + 1)
    return Porosity(
        volume, max(specimen.void_mm3 - volume, 0.0), specimen.material_mm3, table[order], numbers[piece], specimen
    )


def _percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole else 0.0


def _counted_on(part: np.ndarray, before: int) -> np.ndarray:
    return np.where(part > _OPEN, part + np.int64(before), part)


def _pieces(specimen: Specimen) -> tuple[np.ndarray, np.ndarray]:
    """The sums of each piece, and the piece that each part of a block belongs to."""

    def measure(core: Region) -> tuple[np.ndarray, np.ndarray]:
        part, count = _parts(specimen, core)
        return part, _sums(specimen, core, part, count) if count else np.empty((0, _SUMS))

    grid = specimen.result.grid
    sums, links, count, cores = [np.zeros((1, _SUMS))], [np.empty((2, 0), np.int64)], 0, sweep(whole(grid.shape))
    seams: dict[tuple[int, ...], np.ndarray] = {}  # the parts in the two planes that a block shares with a later one
    for core, (part, more) in zip(cores, specimen.workers.map(measure, cores), strict=True):
        start = [each.start for each in core]
        for axis in range(3):
            planes = np.moveaxis(part, axis, 0)
            below, above = (_counted_on(each[each >= _OPEN], count) for each in (planes[:2], planes[-2:]))
            if start[axis]:
                pairs = np.stack([seams.pop((axis, *start)), below])
                links.append(np.unique(pairs[:, np.diff(pairs, prepend=_OPEN).any(axis=0)], axis=1))
            if core[axis].stop < grid.shape[axis]:
                seams[axis, *start[:axis], core[axis].stop, *start[axis + 1 :]] = above.astype(np.int32)
        sums.append(more)
        count += len(more)
    joined = np.concatenate(links, axis=1)
    graph = sparse.coo_matrix((np.ones(joined.shape[1]), tuple(joined)), (count + 1, count + 1))
    pieces, piece = connected_components(graph, directed=False)
    totals, ends = np.zeros((pieces, _SUMS)), np.cumsum([len(each) for each in sums])
    for own, more in zip(np.split(piece, ends[:-1]), sums, strict=True):
        np.add.at(totals, own, more)
    return totals, piece


def _parts(specimen: Specimen, core: Region) -> tuple[np.ndarray, int]:
    """The void in a block and one voxel round it: `_OPEN`, or numbered from 1 where it may be closed; else −1."""
    shape = specimen.result.grid.shape
    labels = specimen.result.labels_in(widened(core, 1, whole(shape)))
    margins = [(int(part.start == 0), int(part.stop == n)) for part, n in zip(core, shape, strict=True)]
    void = np.pad(labels == specimen.void, margins)
    outside = np.pad((labels == 0) & (labels != specimen.void), margins, constant_values=True)
    for axis in range(3):
        view = np.moveaxis(outside, axis, 0)
        # A picture is not open towards the slices that it lacks.
        view[[0, -1]] &= shape[axis] > 1
    for axis in range(3):
        view = np.moveaxis(outside, axis, 0)
        view[1:-1] |= view[:-2] | view[2:]
    part, count = ndimage.label(void, np.ones((3, 3, 3)))
    closed = np.ones(count + 1, bool)
    closed[0] = closed[part[_CORE][outside[_CORE] & void[_CORE]]] = False
    numbers = np.where(closed, np.cumsum(closed), _OPEN).astype(np.int32)
    numbers[0] = -1
    return numbers.take(part), int(np.count_nonzero(closed))


def _sums(specimen: Specimen, core: Region, part: np.ndarray, count: int) -> np.ndarray:
    share = specimen.void_share(core)
    at = np.nonzero((part[_CORE] > _OPEN) | (share > 0) & (part[_CORE] < _OPEN))
    owner = _nearest_part(part, np.ravel_multi_index(tuple(index + 1 for index in at), part.shape))
    weights = share[at].astype(float)
    moments = (weights * (index + each.start) for index, each in zip(at, core, strict=True))
    sums = [np.bincount(owner, column, count + 1) for column in (part[_CORE][at] > _OPEN, weights, *moments)]
    return np.column_stack([*sums, *_walls(specimen.result, core, part, count)])[1:]


def _nearest_part(part: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """The part that each voxel lies in or else touches."""
    owner = part.take(voxels)
    waiting = np.flatnonzero(owner < _OPEN)
    for offset in _NEIGHBOURS @ (part[0].size, part.shape[2], 1):
        owner[waiting] = found = part.take(voxels.take(waiting) + offset)
        waiting = waiting[found < _OPEN]
    return owner.clip(_OPEN)


def _walls(result: Result, core: Region, part: np.ndarray, count: int) -> np.ndarray:
    """For each part, the area of its wall in this block, and the flux of position through it, which gives a volume."""
    covered = tuple(slice(each.start - 1, each.stop + 1) for each in core)
    solid = Solid(result.grid, lambda region: (part[Block(region, covered).inner] > _OPEN, result.depth_in(region)))
    cells = tuple(slice(each.start or -1, each.stop) for each in core)
    if not (found := contour(solid, cells, closed=False)):
        return np.zeros((2, count + 1))
    corner, areas = found.mesh.triangles[:, 0], found.mesh.area_vectors()
    ends = (found.voxels[corner] + step for step in (0, found.along[corner]))
    first, last = [each.start for each in covered], np.subtract(result.grid.shape, 1)
    owner = np.maximum(*(part[tuple((end.clip(0, last) - first).T)] for end in ends))
    flux = np.einsum("ij,ij->i", found.mesh.vertices[corner] - result.grid.origin, areas)
    return np.stack([np.bincount(owner, each, count + 1) for each in (np.linalg.norm(areas, axis=1), flux)])


def _table(totals: np.ndarray, grid: Grid) -> np.ndarray:
    """The fields of `Pore`. Sphericity takes the volume within the same wall as the area, so it is never over 1."""
    voxels, shares, areas, fluxes = totals[:, [0, 1, 5, 6]].T
    volumes, matrix = shares * (grid.voxel_volume / 255), grid.index_to_lps
    centres = (totals[:, 4:1:-1] / shares[:, None]) @ matrix[:3, :3].T + matrix[:3, 3]
    if 1 in grid.shape:
        thickness = grid.spacing[grid.shape.index(1)]
        diameters, ideal = np.sqrt(4 / np.pi * volumes / thickness), np.sqrt(2 * np.pi * np.abs(fluxes) * thickness)
    else:
        diameters, ideal = np.cbrt(6 / np.pi * volumes), np.cbrt(4 * np.pi * fluxes**2)
    sphericities = np.divide(
        ideal, areas, out=np.full(len(areas), np.nan), where=(areas > 0) & (grid.shape.count(1) < 2)
    )
    return np.column_stack([volumes, diameters, centres, voxels, sphericities])
