"""The pieces of the void: found as parts of each block, and joined across the blocks' seams."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components

from ..voxels.blocks import Block, whole, widened
from ..voxels.grid import Region
from .contour import contour
from .solid import Solid, sweep
from .specimen import Specimen

if TYPE_CHECKING:
    from ..result import Result

CORE = (slice(1, -1),) * 3
OPEN = 0  # the number of all the void that reaches the outside
_NEIGHBOURS = np.array(sorted(product((-1, 0, 1), repeat=3), key=np.count_nonzero)[1:])  # the nearest first
_PARTS_AT_ONCE = 1 << 16
_SUMS = 7  # voxels; volume in 255ths, and its moments along z, y and x; the wall's area, and its flux of position


class Stretch(NamedTuple):
    """Some blocks in a row. Its members are the pieces that the stretch before left unfinished, then its own parts."""

    cores: list[Region]
    inherited: int  # how many members are such pieces; the open void is always the first
    piece: np.ndarray  # of each member
    sums: np.ndarray  # of each piece
    unfinished: np.ndarray  # whether each piece is open, or may go on in a later block


def stretches(specimen: Specimen) -> Iterator[Stretch]:
    """Each holds few enough parts to bound the memory, however many the volume has."""

    def measure(core: Region) -> tuple[np.ndarray, np.ndarray]:
        part, count = parts_of(specimen, core)
        return part, _sums(specimen, core, part, count) if count else np.empty((0, _SUMS))

    shape = specimen.result.grid.shape
    sums, links, last, first, cores = [np.zeros((1, _SUMS))], list[np.ndarray](), OPEN, 0, sweep(whole(shape))
    seams: dict[tuple[int, ...], np.ndarray] = {}  # the members in the two planes that a block shares with a later one
    for done, (core, (part, more)) in enumerate(zip(cores, specimen.workers.map(measure, cores), strict=True), 1):
        start = [each.start for each in core]
        for axis in range(3):
            planes = np.moveaxis(part, axis, 0)
            below, above = (counted_on(each[each >= OPEN], last) for each in (planes[:2], planes[-2:]))
            if start[axis]:
                pairs = np.stack([seams.pop((axis, *start)), below])
                links.append(np.unique(pairs[:, np.diff(pairs, prepend=OPEN).any(axis=0)], axis=1))
            if core[axis].stop < shape[axis]:
                seams[axis, *start[:axis], core[axis].stop, *start[axis + 1 :]] = above
        sums.append(more)
        last += len(more)
        if done == len(cores) or last > _PARTS_AT_ONCE + 2 * len(sums[0]):
            piece, totals = _joined(sums, links)
            unfinished = np.arange(len(totals)) == OPEN
            for members in seams.values():
                unfinished[piece.take(members)] = True
            renumbered = (np.cumsum(unfinished, dtype=np.int32) - 1).take(piece)
            for members in seams.values():
                members[:] = renumbered.take(members)
            stretch = Stretch(cores[first:done], len(sums[0]), piece, totals, unfinished)
            sums, links, last, first = [totals[unfinished]], [], int(unfinished.sum()) - 1, done
            yield stretch


def counted_on(part: np.ndarray, before: int) -> np.ndarray:
    return np.where(part > OPEN, part + before, part)


def _joined(sums: list[np.ndarray], links: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The piece of each member, in the order of their first members, and the sums of each piece."""
    members, pairs = np.concatenate(sums), np.concatenate([np.empty((2, 0), np.int32), *links], axis=1)
    graph = sparse.coo_matrix((np.ones(pairs.shape[1]), tuple(pairs)), (len(members),) * 2)
    piece = connected_components(graph, directed=False)[1]
    return piece, np.column_stack([np.bincount(piece, column) for column in members.T])


def parts_of(specimen: Specimen, core: Region) -> tuple[np.ndarray, int]:
    """The void in a block and one voxel round it: `OPEN`, or numbered from 1 where it may be closed; else −1."""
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
    closed[0] = closed[part[CORE][outside[CORE] & void[CORE]]] = False
    numbers = np.where(closed, np.cumsum(closed), OPEN).astype(np.int32)
    numbers[0] = -1
    return numbers.take(part), int(np.count_nonzero(closed))


def _sums(specimen: Specimen, core: Region, part: np.ndarray, count: int) -> np.ndarray:
    share = specimen.void_share(core)
    at = np.nonzero((part[CORE] > OPEN) | (share > 0) & (part[CORE] < OPEN))
    owner = _nearest_part(part, np.ravel_multi_index(tuple(index + 1 for index in at), part.shape))
    weights = share[at].astype(float)
    moments = (weights * (index + each.start) for index, each in zip(at, core, strict=True))
    sums = [np.bincount(owner, column, count + 1) for column in (part[CORE][at] > OPEN, weights, *moments)]
    return np.column_stack([*sums, *_walls(specimen.result, core, part, count)])[1:]


def _nearest_part(part: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """The part that each voxel lies in or else touches."""
    owner = part.take(voxels)
    waiting = np.flatnonzero(owner < OPEN)
    for offset in _NEIGHBOURS @ (part[0].size, part.shape[2], 1):
        owner[waiting] = found = part.take(voxels.take(waiting) + offset)
        waiting = waiting[found < OPEN]
    return owner.clip(OPEN)


def _walls(result: Result, core: Region, part: np.ndarray, count: int) -> np.ndarray:
    """For each part, the area of its wall in this block, and the flux of position through it, which gives a volume."""
    covered = tuple(slice(each.start - 1, each.stop + 1) for each in core)
    solid = Solid(result.grid, lambda region: (part[Block(region, covered).inner] > OPEN, result.depth_in(region)))
    cells = tuple(slice(each.start or -1, each.stop) for each in core)
    if not (found := contour(solid, cells, closed=False)):
        return np.zeros((2, count + 1))
    corner, areas = found.mesh.triangles[:, 0], found.mesh.area_vectors()
    ends = (found.voxels[corner] + step for step in (0, found.along[corner]))
    first, last = [each.start for each in covered], np.subtract(result.grid.shape, 1)
    owner = np.maximum(*(part[tuple((end.clip(0, last) - first).T)] for end in ends))
    flux = np.einsum("ij,ij->i", found.mesh.vertices[corner] - result.grid.origin, areas)
    return np.stack([np.bincount(owner, each, count + 1) for each in (np.linalg.norm(areas, axis=1), flux)])
