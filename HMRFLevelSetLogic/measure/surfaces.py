"""Closed surfaces and point clouds from the zero level of a class's level set, slab by slab."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D

from ..errors import InputError
from .decimation import decimate
from .mesh import Mesh, unit
from .slabs import Cancel, slabs

if TYPE_CHECKING:
    from ..result import Result

DECIMATED_TRIANGLES = 1 << 18  # at a time


class Piece(NamedTuple):
    """One slab's part of a surface. Its vertices from `own` on are also the first ones of the next piece."""

    mesh: Mesh
    own: int
    offset: int  # the number, in the whole surface, of its first vertex


def surface(result: Result, key: int | str, *, tolerance: float = 0.0, cancel: Cancel = None) -> Mesh:
    """The closed, outward-facing surface of a class, in LPS millimetres. An empty class gives an empty mesh.

    A `tolerance` in millimetres removes triangles for as long as the surface stays that close to the full one.
    """
    return _joined(list(surface_pieces(result, key, tolerance, cancel)))


def surface_pieces(result: Result, key: int | str, tolerance: float = 0.0, cancel: Cancel = None) -> Iterator[Piece]:
    if not (math.isfinite(tolerance) and tolerance >= 0):
        raise InputError(f"the surface tolerance must be 0 or more millimetres, not {tolerance}")
    pieces = _full_pieces(result, result.find(key).label, cancel)
    return _decimated(pieces, tolerance, cancel) if tolerance else pieces


def _joined(pieces: Sequence[Piece]) -> Mesh:
    if not pieces:
        return Mesh(np.empty((0, 3)), np.empty((0, 3), np.int64))
    vertices = [mesh.vertices[:own] for mesh, own, _ in pieces[:-1]] + [pieces[-1].mesh.vertices]
    triangles = [mesh.triangles + (offset - pieces[0].offset) for mesh, _, offset in pieces]
    return Mesh(np.concatenate(vertices), np.concatenate(triangles))


def _decimated(pieces: Iterator[Piece], tolerance: float, cancel: Cancel) -> Iterator[Piece]:
    """Seams keep all their vertices, so slabs are first joined into as few pieces as memory allows."""
    below = offset = 0
    while group := _take(pieces, DECIMATED_TRIANGLES):
        mesh, above = _joined(group), len(group[-1].mesh.vertices) - group[-1].own
        seam = np.ones(len(mesh.vertices), bool)
        seam[below : len(seam) - above] = False
        mesh = decimate(mesh, tolerance, seam, cancel)
        own = len(mesh.vertices) - above
        yield Piece(mesh, own, offset)
        below, offset = above, offset + own


def _take(pieces: Iterator[Piece], triangles: int) -> list[Piece]:
    taken = []
    while triangles > 0 and (piece := next(pieces, None)):
        taken.append(piece)
        triangles -= len(piece.mesh.triangles)
    return taken


def _full_pieces(result: Result, label: int, cancel: Cancel) -> Iterator[Piece]:
    depth, height, width = result.grid.shape
    matrix = result.grid.index_to_lps
    mirrored = np.linalg.det(matrix) < 0
    offset = 0
    # One layer of cells lies between each two slices, and one more beyond either end closes the surface.
    for start, stop in slabs((depth + 1, height, width), cancel):
        points, triangles = _contour(result, label, start - 1, stop - 1)
        if not len(points):
            continue
        below, above = (_in_slice(points, z) for z in (start - 1, stop - 1))
        between = np.flatnonzero((points[:, 2] > start - 1) & (points[:, 2] < stop - 1))
        order = np.concatenate([below, between, above])
        number = np.empty_like(order)
        number[order] = np.arange(len(order))
        vertices = np.einsum("ij,kj->ik", points.take(order, axis=0), matrix[:3, :3]) + matrix[:3, 3]
        mesh = Mesh(vertices, number[triangles[:, ::-1] if mirrored else triangles])
        own = len(mesh.vertices) - len(above)
        yield Piece(mesh, own, offset)
        offset += own


def point_pieces(result: Result, key: int | str, cancel: Cancel = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The surface's vertices and their outward unit normals, a slab at a time."""
    carried = np.empty((0, 3))
    for mesh, own, _ in surface_pieces(result, key, cancel=cancel):
        sums = mesh.vertex_area_vectors()
        sums[: len(carried)] += carried
        carried = sums[own:]
        yield mesh.vertices[:own], unit(sums[:own])


def _in_slice(points: np.ndarray, z: int) -> np.ndarray:
    """The points in a slice, in an order that the slabs on its two sides agree on."""
    found = np.flatnonzero(points[:, 2] == z)
    return found[np.lexsort(points[found, :2].T)]


def _contour(result: Result, label: int, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
    """Points as x, y, z indices, and triangles, between two slices. Either may lie just outside the volume."""
    depth, height, width = result.grid.shape
    slices = slice(max(first, 0), min(last + 1, depth))
    labels = result.labels_in(np.s_[slices, :, :])
    present = (labels == label).any(axis=0)
    if not present.any():
        return np.empty((0, 3)), np.empty((0, 3), np.int64)
    rows, columns = (_span(present.any(axis=axis)) for axis in (1, 0))
    margins = ((slices.start - first, last + 1 - slices.stop), (1, 1), (1, 1))
    segmented = np.pad(labels[:, rows, columns] > 0, margins)
    level_set = np.pad(result.level_set(label, (slices, rows, columns)), margins)
    np.copyto(level_set, -1, where=~segmented)

    image = vtkImageData()
    image.SetDimensions(*level_set.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(level_set.ravel()))
    edges = vtkFlyingEdges3D()
    edges.SetInputData(image)
    edges.SetValue(0, 0.0)
    edges.ComputeNormalsOff()
    edges.ComputeScalarsOff()
    edges.Update()
    points = vtk_to_numpy(edges.GetOutput().GetPoints().GetData())
    triangles = vtk_to_numpy(edges.GetOutput().GetPolys().GetConnectivityArray()).reshape(-1, 3)

    # Each point lies between two voxels. Placing it again, in double precision, makes it independent of the slab.
    corner = points.astype(np.int64)
    along = points != corner
    strides = np.array([1, level_set.shape[2], level_set[0].size])
    near, far = corner @ strides, (corner + along) @ strides
    here, there = (level_set.take(voxel).astype(float) for voxel in (near, far))
    # Against the volume's edge or the mask's, the part ends at its last voxel's face.
    share = np.where(segmented.take(near) & segmented.take(far), here / (here - there), 0.5)
    corner += (columns.start - 1, rows.start - 1, first)
    return corner + along * share[:, None], triangles.copy()


def _span(present: np.ndarray) -> slice:
    """From one before the first true value to one after the last."""
    found = np.flatnonzero(present)
    return slice(max(int(found[0]) - 1, 0), int(found[-1]) + 2)
