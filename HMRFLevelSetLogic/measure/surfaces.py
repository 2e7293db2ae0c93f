"""Closed surfaces and point clouds from the zero level of a class's level set, a piece at a time."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..errors import InputError
from ..voxels.blocks import widened
from ..voxels.grid import Grid, Region
from .contour import cell_blocks, contour
from .decimation import decimate
from .mesh import Mesh
from .solid import Cancel, Solid, Workers

if TYPE_CHECKING:
    from ..result import Result

PIECE_TRIANGLES = 1 << 18  # blocks are joined up to this size, because the vertices on seams cannot be removed
_MODEL_TOLERANCE = 0.25  # of the finest voxel side; about one layer of a print
_CELLS_ROUND_AN_EDGE = 4


class Piece(NamedTuple):
    """A part of a surface. The vertices that are `new`, piece after piece, are those of the whole."""

    mesh: Mesh
    numbers: np.ndarray  # of its vertices in the whole surface
    new: np.ndarray

    def addition(self) -> tuple[np.ndarray, np.ndarray]:
        """What it adds to the whole surface's vertices and triangles."""
        return self.mesh.vertices.compress(self.new, axis=0), self.numbers.take(self.mesh.triangles)


class _Seam(NamedTuple):
    """The vertices that a part of a surface shares with the rest."""

    edges: np.ndarray  # ascending numbers of the grid's edges that they lie on
    vertices: np.ndarray
    cells: np.ndarray  # how many of the cells round each edge are in the part


_Patch = tuple[Mesh, _Seam]


def surface(
    result: Result, key: int | str, *, tolerance: float = 0.0, threads: int | None = None, cancel: Cancel = None
) -> Mesh:
    """The closed, outward-facing surface of a class, in LPS millimetres. An empty class gives an empty mesh.

    A `tolerance` in millimetres removes triangles for as long as the surface stays that close to the full one.
    """
    solid = Solid.of_class(result, result.find(key).label)
    return _joined(surface_pieces(solid, tolerance, Workers(threads, cancel)))


def surface_of(inside: np.ndarray, depth: np.ndarray, grid: Grid, *, tolerance: float = 0.0) -> Mesh:
    """`surface` from a mask and `Result.depth_in`. Beside a voxel whose depth is 0, it is that voxel's face."""
    return _joined(surface_pieces(Solid.of_arrays(inside.astype(bool, copy=False), depth, grid), tolerance, Workers()))


def default_tolerance(result: Result) -> float:
    """Models from clinical CT are for viewing and printing, and are lightened. Others may be measured, and are not."""
    return _MODEL_TOLERANCE * min(result.grid.spacing) if result.settings.anatomy in ("ct-bone", "ct-body") else 0.0


def surface_pieces(solid: Solid, tolerance: float, workers: Workers) -> Iterator[Piece]:
    if not (math.isfinite(tolerance) and tolerance >= 0):
        raise InputError(f"the surface tolerance must be 0 or more millimetres, not {tolerance}")
    patches = _gathered(filter(None, workers.map(partial(_patch, solid), cell_blocks(solid.grid))))
    if tolerance:
        patches = workers.map(partial(_decimated, tolerance), patches)
    return map(_Stitcher().add, patches)


def point_pieces(
    result: Result, key: int | str, cancel: Cancel = None, threads: int | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The surface's vertices and their outward unit normals, a block at a time."""
    solid = Solid.of_class(result, result.find(key).label)

    def points(cells: Region) -> tuple[np.ndarray, np.ndarray] | None:
        # A normal needs all the cells round its vertex.
        if not (found := contour(solid, widened(cells, 1, tuple(slice(-1, n) for n in solid.grid.shape)))):
            return None
        first, end = np.array([(part.start, part.stop) for part in cells]).T
        own = ((found.voxels >= first) & (found.voxels < end)).all(axis=1)
        return (found.mesh.vertices[own], found.mesh.normals()[own]) if own.any() else None

    return filter(None, Workers(threads, cancel).map(points, cell_blocks(solid.grid)))


class _Stitcher:
    """Numbers the vertices of successive patches. It remembers a vertex until all the cells round it have come."""

    def __init__(self) -> None:
        self.count = 0
        self.seam = _Seam(*np.empty((3, 0), np.int64))

    def add(self, patch: _Patch) -> Piece:
        (mesh, seam), earlier = patch, self.seam
        at = np.searchsorted(earlier.edges, seam.edges)
        met = np.searchsorted(earlier.edges, seam.edges, "right") > at
        new = np.ones(len(mesh.vertices), bool)
        new[seam.vertices[met]] = False
        numbers = np.cumsum(new) + (self.count - 1)
        numbers[seam.vertices[met]] = earlier.vertices[at[met]]
        self.count += int(np.count_nonzero(new))

        earlier.cells[at[met]] += seam.cells[met]
        added = seam._replace(vertices=numbers[seam.vertices])
        merged = _Seam(*(np.insert(old, at[~met], more[~met]) for old, more in zip(earlier, added, strict=True)))
        self.seam = _Seam(*(each[merged.cells < _CELLS_ROUND_AN_EDGE] for each in merged))
        return Piece(mesh, numbers, new)


def _patch(solid: Solid, cells: Region) -> _Patch | None:
    if not (found := contour(solid, cells)):
        return None
    on_faces = np.zeros(len(found.voxels), np.int64)
    for part, index, along in zip(cells, found.voxels.T, found.along.T, strict=True):
        on_faces += ((index == part.start) | (index == part.stop)) & ~along
    shared = np.flatnonzero(on_faces)
    voxels = np.ravel_multi_index(tuple(found.voxels[shared].T + 1), tuple(n + 2 for n in solid.grid.shape))
    edges = 3 * voxels + found.along[shared].argmax(axis=1)
    order = np.argsort(edges)
    return found.mesh, _Seam(edges[order], shared[order], _CELLS_ROUND_AN_EDGE >> on_faces[shared[order]])


def _gathered(patches: Iterator[_Patch]) -> Iterator[_Patch]:
    while True:
        stitcher, pieces, triangles = _Stitcher(), [], 0
        while triangles < PIECE_TRIANGLES and (patch := next(patches, None)):
            pieces.append(stitcher.add(patch))
            triangles += len(patch[0].triangles)
        if not pieces:
            return
        yield _joined(pieces), stitcher.seam


def _decimated(tolerance: float, patch: _Patch) -> _Patch:
    mesh, seam = patch
    mesh, numbers = decimate(mesh, tolerance, seam.vertices)
    return mesh, seam._replace(vertices=numbers[seam.vertices])


def _joined(pieces: Iterable[Piece]) -> Mesh:
    nothing = Mesh(np.empty((0, 3)), np.empty((0, 3), np.int64))
    return Mesh(*map(np.concatenate, zip(nothing, *(piece.addition() for piece in pieces), strict=True)))
