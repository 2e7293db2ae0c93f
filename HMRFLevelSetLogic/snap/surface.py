"""A region's boundary as voxel faces, gathered into small patches that face one way."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse, spatial

from ..voxels.blocks import Runner
from ..voxels.lattice import Lattice, pick

_PATCH = 3.5  # a patch's side, in the finest voxels
_POOL = 4.0  # the standard deviation, in the finest voxels, of the weights with which patches are pooled
_FACING = 0.45  # the same for the difference of their unit normals, so that the two sides of a wall stay apart
_NEIGHBOURS = 16  # patches in each pool; further ones have next to no weight
_LEAF = 40  # points in a leaf of the tree; in six dimensions, smaller leaves only slow the search
_TIE = np.float32(6)  # the least slope across a face, where a flat one has 96: a thin sheet's normals point out


@dataclass(frozen=True)
class Surface:
    """Faces are in order of their patch. Vectors are axes × faces, in voxels, along the lattice's axes."""

    lattice: Lattice
    reach: float  # how far the boundary may move, in the finest voxels
    inside: np.ndarray  # the region, flat
    inner: np.ndarray  # each face's voxel inside the region
    outward: np.ndarray  # the step from that voxel across the face
    centres: np.ndarray
    normals: np.ndarray
    sizes: np.ndarray  # each patch's number of faces
    ranges: np.ndarray  # each patch's reach, in voxels along its normal
    pool: sparse.csr_matrix  # patches × patches: a weighted mean over each one's neighbours
    pooled_faces: np.ndarray  # the effective number of faces in that mean

    @classmethod
    def of(cls, region: np.ndarray, lattice: Lattice, reach: float, runner: Runner) -> Surface | None:
        """None if no face can move. A face across slices that are thicker than the reach cannot."""
        inside = _framed(region, lattice)
        spacing, steps = np.array(lattice.spacing, np.float32)[:, None], np.array(lattice.steps)
        inner, outward = _faces(inside, lattice, reach)
        if not len(inner):
            return None
        runner.progress(0.05)
        normals = _slopes(inside, inner, inner + steps @ outward, lattice) * (spacing <= reach)
        normals += outward * np.maximum(_TIE - normals * outward, 0)
        normals /= np.linalg.norm(normals, axis=0)
        centres = np.array(np.unravel_index(inner, lattice.shape), np.float32)[lattice.axes] + outward / np.float32(2)
        runner.progress(0.15)
        keys = _patch_keys(centres * spacing, normals)
        order = np.argsort(keys)
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        sizes = np.diff(firsts, append=len(order))
        inner, outward, centres, normals = (pick(each, order) for each in (inner, outward, centres, normals))
        places, facing = (np.add.reduceat(each, firsts, axis=1) / sizes for each in (centres * spacing, normals))
        ranges = reach * np.linalg.norm(facing, axis=0) / np.linalg.norm(facing * spacing, axis=0)
        runner.progress(0.2)
        pooling = _pooling(np.concatenate([places / _POOL, facing / _FACING]).T, sizes, runner)
        return cls(lattice, reach, inside, inner, outward, centres, normals, sizes, ranges, *pooling)


def _framed(values: np.ndarray, lattice: Lattice) -> np.ndarray:
    """Flat, with the outermost voxels repeated in the frame: the scan's end is no boundary."""
    return np.pad(values, [(int(axis in lattice.axes),) * 2 for axis in range(3)], "edge").ravel()


def _faces(inside: np.ndarray, lattice: Lattice, reach: float) -> tuple[np.ndarray, np.ndarray]:
    inner, outward = [], []
    for axis, step in enumerate(lattice.steps):
        if lattice.spacing[axis] <= reach:
            lower = np.flatnonzero(inside[:-step] != inside[step:])
            lower = lower[lattice.usable[lower] & lattice.usable[lower + step]]
            inner.append(np.where(inside[lower], lower, lower + step))
            outward.append(np.zeros((len(lattice.steps), len(lower)), np.int16))
            outward[-1][axis] = np.where(inside[lower], 1, -1)
    return np.concatenate(inner), np.concatenate(outward, axis=1)


def _slopes(inside: np.ndarray, inner: np.ndarray, outer: np.ndarray, lattice: Lattice) -> np.ndarray:
    """The fall along each axis of the region blurred by a binomial kernel, summed over a face's two voxels."""
    blurred = inside.view(np.uint8) * np.uint8(64 // 4 ** len(lattice.steps))
    pairs = np.empty_like(blurred)
    for step in lattice.steps:
        np.add(blurred[step:], blurred[:-step], out=pairs[step:])
        np.add(pairs[step:-step], pairs[2 * step :], out=blurred[step:-step])
    blurred = _framed(lattice.unflatten(blurred), lattice)
    behind, ahead = (
        np.array([pick(blurred, inner + way * step) + pick(blurred, outer + way * step) for step in lattice.steps])
        for way in (-1, 1)
    )
    return np.subtract(behind, ahead, dtype=np.float32)


def _patch_keys(places: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Equal for faces in one cell whose normals lean to the same one of the six directions."""
    middle = (places.min(axis=1, keepdims=True) + places.max(axis=1, keepdims=True)) / 2
    cells = np.rint((places - middle) / _PATCH).astype(np.int32)
    cells -= cells.min(axis=1, keepdims=True)
    leaning = np.concatenate([normals, -normals]).argmax(axis=0)
    return np.ravel_multi_index((*cells, leaning), (*(cells.max(axis=1) + 1), 6))


def _pooling(features: np.ndarray, sizes: np.ndarray, runner: Runner) -> tuple[sparse.csr_matrix, np.ndarray]:
    tree, count = spatial.KDTree(features, _LEAF), min(_NEIGHBOURS, len(sizes))
    tasks = [(part, range(1, count + 1)) for part in np.array_split(features, len(sizes) // 10_000 + 1)]
    apart, others = (np.concatenate(each) for each in zip(*runner.map(tree.query, tasks, 0.4), strict=True))
    weights = np.exp(-(apart**2) / 2) * sizes[others]
    weights /= weights.sum(axis=1, keepdims=True)
    rows = np.arange(0, weights.size + 1, count)
    pool = sparse.csr_matrix((weights.ravel().astype(np.float32), others.ravel(), rows), shape=(len(sizes),) * 2)
    return pool, 1 / np.sum(weights**2 / sizes[others], axis=1)
