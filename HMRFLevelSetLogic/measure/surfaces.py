"""Closed surfaces and point clouds from the zero level of a class's level set, slab by slab."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D

from ..errors import InputError
from .mesh import Mesh, unit
from .slabs import Cancel, slabs

if TYPE_CHECKING:
    from ..result import Result


class Piece(NamedTuple):
    """One slab's part of a surface. Its vertices from `own` on are also the first ones of the next piece."""

    mesh: Mesh
    own: int
    offset: int  # the number, in the whole surface, of its first vertex


def surface(result: Result, key: int | str, *, tolerance: float = 0.0, cancel: Cancel = None) -> Mesh:
    """The closed, outward-facing surface of a class, in LPS millimetres. An empty class gives an empty mesh.

    A `tolerance` in millimetres removes triangles for as long as the surface stays that close to the full one.
    """
    vertices, triangles = [np.empty((0, 3))], [np.empty((0, 3), np.int64)]
    for mesh, own, offset in surface_pieces(result, key, tolerance, cancel):
        vertices.append(mesh.vertices[:own])
        triangles.append(mesh.triangles + offset)
    return Mesh(np.concatenate(vertices), np.concatenate(triangles))


def surface_pieces(result: Result, key: int | str, tolerance: float = 0.0, cancel: Cancel = None) -> Iterator[Piece]:
    label = result.find(key).label
    if not (math.isfinite(tolerance) and tolerance >= 0):
        raise InputError(f"the surface tolerance must be 0 or more millimetres, not {tolerance}")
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
        if tolerance:
            from .decimation import decimate

            seam = np.ones(len(order), bool)
            seam[len(below) : len(order) - len(above)] = False
            mesh = decimate(mesh, tolerance, seam, cancel)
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
    labels = result.maps.labels[slices, :, :]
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
