"""Closed pores and total porosity, slab by slab."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components

from .slabs import Cancel, slabs

if TYPE_CHECKING:
    from ..result import Result

_NEIGHBOURS = np.array(sorted(product((-1, 0, 1), repeat=3), key=np.count_nonzero)[1:])  # the nearest first


class Pore(NamedTuple):
    volume_mm3: float
    diameter_mm: float  # of the sphere with that volume; in a single slice, of the disc with that area
    x_mm: float  # the centre, in LPS
    y_mm: float
    z_mm: float
    voxels: int


@dataclass(frozen=True)
class Porosity:
    pores: tuple[Pore, ...]  # the largest first
    pore_volume_mm3: float
    material_volume_mm3: float  # of all the other classes

    @property
    def percent(self) -> float:
        """The pores' share of the material and the pores together."""
        whole = self.pore_volume_mm3 + self.material_volume_mm3
        return 100 * self.pore_volume_mm3 / whole if whole else 0.0


class _Parts(NamedTuple):
    """The connected parts of the void in one slab and its two neighbouring slices, numbered from 1."""

    sums: np.ndarray  # for each: voxels, volume in 255ths, its moments along z, y and x, contacts with the outside
    below: np.ndarray  # the part of each void voxel in the two slices at the slab's lower face
    above: np.ndarray  # and at its upper face
    material: float


def find_pores(result: Result, key: int | str | None = None, *, cancel: Cancel = None) -> Porosity:
    """The pieces of a class, by default the darkest, that touch neither the volume's edge nor an unsegmented voxel.

    Voxels that share a corner are one piece. Volumes count the share of mixed voxels on both sides of a pore's wall.
    """
    void = result.find(key) if key is not None else min(result.classes, key=lambda each: (not each.voxels, each.mean))
    sums, links, count, material = [], [np.empty((2, 0), np.int64)], 0, 0.0
    previous = np.empty(0, np.int64)
    for start, stop in slabs(result.grid.shape, cancel):
        parts = _parts(result, void.label, start, stop)
        pairs = np.stack([previous, parts.below[: len(previous)] + (count - 1)])  # none below the first slab
        links.append(pairs[:, np.diff(pairs, prepend=-1).any(axis=0)])
        previous = parts.above + (count - 1)
        sums.append(parts.sums)
        count, material = count + len(parts.sums), material + parts.material
    voxel = result.grid.voxel_volume
    if not count:
        return Porosity((), 0.0, material * voxel)

    joined = np.concatenate(links, axis=1)
    graph = sparse.coo_matrix((np.ones(joined.shape[1]), tuple(joined)), (count, count))
    piece = connected_components(graph, directed=False)[1]
    totals = np.column_stack([np.bincount(piece, column) for column in np.concatenate(sums).T])
    totals = totals[(totals[:, 5] == 0) & (totals[:, 1] > 0)]
    volumes = totals[:, 1] * (voxel / 255)
    matrix = result.grid.index_to_lps
    centres = (totals[:, 4:1:-1] / totals[:, 1:2]) @ matrix[:3, :3].T + matrix[:3, 3]
    if 1 in result.grid.shape:
        diameters = np.sqrt(4 / np.pi * volumes / result.grid.spacing[result.grid.shape.index(1)])
    else:
        diameters = np.cbrt(6 / np.pi * volumes)
    columns = (volumes, diameters, *centres.T, totals[:, 0].astype(int))
    order = np.lexsort((*centres.T, -volumes))
    pores = tuple(map(Pore, *(column[order].tolist() for column in columns)))
    return Porosity(pores, float(volumes.sum()), material * voxel)


def _parts(result: Result, label: int, start: int, stop: int) -> _Parts:
    depth = result.grid.shape[0]
    first, end = max(start - 1, 0), min(stop + 1, depth)
    margins = np.array([(first - start + 1, stop + 1 - end), (1, 1), (1, 1)])
    labels = np.pad(result.labels_in(np.s_[first:end, :, :]), margins)
    # A picture is not open towards the slices that it lacks, so some other class stands in for them.
    for axis in np.flatnonzero(np.equal(result.grid.shape, 1)).tolist():
        np.moveaxis(labels, axis, 0)[[0, -1]] = label % 255 + 1
    void = labels == label
    part, count = ndimage.label(void, np.ones((3, 3, 3)))

    inner = (slice(1, -1),) * 3
    outside = labels == 0
    for axis in range(3):
        view = np.moveaxis(outside, axis, 0)
        view[1:-1] |= view[:-2] | view[2:]
    contacts = np.bincount(part[inner][outside[inner] & void[inner]], minlength=count + 1)

    # Whole 255ths add up exactly, so the table does not depend on where the slabs end.
    share = np.rint(255 * result.fraction(label, (slice(start, stop), slice(None), slice(None)))).astype(np.uint8)
    share *= labels[inner] > 0
    material = np.count_nonzero(labels[inner]) - int(share.sum(dtype=np.int64)) / 255
    closed = np.concatenate([[False], contacts[1:] == 0])
    sums = np.zeros((count + 1, 6))
    sums[:, 5] = contacts
    if closed.any():
        at = np.nonzero(closed[part[inner]] | (share > 0) & ~void[inner])
        owner = _nearest_part(part, np.ravel_multi_index(tuple(index + 1 for index in at), part.shape))
        weights = share[at].astype(float)
        columns = (void[inner][at], weights, weights * (at[0] + start), weights * at[1], weights * at[2])
        sums[:, :5] = np.column_stack([np.bincount(owner, column, count + 1) for column in columns])
    return _Parts(sums[1:], part[:2][void[:2]], part[-2:][void[-2:]], float(material))


def _nearest_part(part: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """The part that each voxel lies in or else touches, or 0."""
    owner = part.take(voxels)
    for offset in _NEIGHBOURS @ (part[0].size, part.shape[2], 1):
        waiting = np.flatnonzero(owner == 0)
        owner[waiting] = part.take(voxels[waiting] + offset)
    return owner
