"""A solid's boundary in one block of cells. A cell is the cube between the centres of eight voxels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D

from ..voxels.grid import Grid, Region
from .mesh import Mesh
from .solid import Solid, crossing, sweep

_PARTS = 4  # noise gives three triangles a voxel, which take several times the memory of the engine's work


class Contour(NamedTuple):
    """Each vertex lies between two voxels. The mesh is in LPS millimetres."""

    mesh: Mesh
    voxels: np.ndarray  # n × 3: the lower of the two, as z, y, x
    along: np.ndarray  # n × 3: the step to the other


def cell_blocks(grid: Grid) -> list[Region]:
    """Cell i lies between voxels i and i + 1, and one more layer on each side reaches the volume's faces."""
    return sweep(tuple(slice(-1, n) for n in grid.shape), _PARTS)


def corners_of(cells: Region, grid: Grid) -> tuple[Region, list[tuple[int, int]]]:
    """The voxels at the corners of these cells, and how many more would lie before and after the volume."""
    pairs = list(zip(cells, grid.shape, strict=True))
    region = tuple(slice(max(part.start, 0), min(part.stop + 1, n)) for part, n in pairs)
    return region, [(max(-part.start, 0), max(part.stop + 1 - n, 0)) for part, n in pairs]


def contour(solid: Solid, cells: Region, closed: bool = True) -> Contour | None:
    """None if the boundary does not pass through these cells.

    Where the volume or the mask cuts the solid, a `closed` contour is capped at the last voxel's face. Any other
    leaves the cut open, and runs straight on to the volume's face.
    """
    region, margins = corners_of(cells, solid.grid)
    inside, depth = (np.pad(each, margins, "constant" if closed else "edge") for each in solid.read(region))
    if inside.all() or not inside.any():
        return None
    middles, triangles = _flying_edges(inside)
    voxels = middles.astype(np.int64)
    along = middles != voxels
    strides = np.array([inside[0].size, inside.shape[2], 1])
    here, there = (depth.take(each @ strides) for each in (voxels, voxels + along))
    voxels += [part.start for part in cells]
    places = voxels + along * crossing(here, there)[:, None]
    if not closed:
        places = places.clip(-0.5, np.subtract(solid.grid.shape, 0.5))
        triangles = triangles[((here > 0) & (there > 0))[triangles].all(axis=1)]
    matrix = solid.grid.index_to_lps
    vertices = np.einsum("ij,kj->ik", places, matrix[:3, 2::-1]) + matrix[:3, 3]
    return Contour(Mesh(vertices, triangles[:, ::-1] if np.linalg.det(matrix) < 0 else triangles), voxels, along)


def _flying_edges(inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points half-way between voxels, as z, y, x, and triangles."""
    image = vtkImageData()
    image.SetDimensions(*inside.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(inside.ravel().view(np.uint8)))
    edges = vtkFlyingEdges3D()
    edges.SetInputData(image)
    edges.SetValue(0, 0.5)
    edges.ComputeNormalsOff()
    edges.ComputeScalarsOff()
    edges.Update()
    points = vtk_to_numpy(edges.GetOutput().GetPoints().GetData())
    triangles = vtk_to_numpy(edges.GetOutput().GetPolys().GetConnectivityArray())
    return points[:, ::-1].copy(), triangles.reshape(-1, 3).astype(np.int64)
