"""A triangle mesh as two arrays."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np


class Mesh(NamedTuple):
    vertices: np.ndarray  # n × 3, LPS millimetres
    triangles: np.ndarray  # m × 3 vertex numbers, anticlockwise seen from outside

    def area_vectors(self) -> np.ndarray:
        """Each triangle's outward normal, as long as the triangle's area."""
        a, b, c = (self.vertices.take(corner, axis=0) for corner in self.triangles.T)
        return np.cross(b - a, c - a) / 2

    def normals(self) -> np.ndarray:
        """The outward unit normal at each vertex: the mean over its triangles, by their areas."""
        corners = self.triangles.ravel()
        sums = [np.bincount(corners, np.repeat(part, 3), len(self.vertices)) for part in self.area_vectors().T]
        return unit(np.stack(sums, axis=1))

    def area(self) -> float:
        return float(np.linalg.norm(self.area_vectors(), axis=1).sum())

    def volume(self) -> float:
        """The enclosed volume in mm³, by the divergence theorem."""
        return float(np.vdot(self.vertices[self.triangles[:, 0]] - self.vertices[:1], self.area_vectors())) / 3

    def to_vtk(self) -> Any:
        """A `vtkPolyData` copy, still in LPS."""
        from vtkmodules.util.numpy_support import numpy_to_vtk
        from vtkmodules.vtkCommonCore import VTK_ID_TYPE, vtkPoints
        from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

        points, cells, surface = vtkPoints(), vtkCellArray(), vtkPolyData()
        points.SetData(numpy_to_vtk(self.vertices, deep=True))
        offsets = np.arange(0, self.triangles.size + 1, 3)
        cells.SetData(*(numpy_to_vtk(each, True, VTK_ID_TYPE) for each in (offsets, self.triangles.ravel())))
        surface.SetPoints(points)
        surface.SetPolys(cells)
        return surface


def unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return vectors / np.maximum(lengths, 1e-300)[:, None]
