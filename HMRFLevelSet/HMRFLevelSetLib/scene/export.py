"""The sub-voxel surface of segments as they are now.

A run keeps each voxel's distance to the nearest boundary. A segment says on which side the voxel lies, so the surface
is the run's own where the segment is unchanged, and follows the voxels where it was edited.
"""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import vtk
from slicer.i18n import tr as _
from vtk.util import numpy_support

from HMRFLevelSetLogic import InputError

from ..worker.exchange import Message
from . import geometry, segments
from .result_nodes import ResultNodes


class SurfaceExport:
    def __init__(self, result: ResultNodes, segmentIDs: Sequence[str], path: Path) -> None:
        self._result, self._segmentIDs, self._path = result, segmentIDs, path

    @staticmethod
    def check(result: ResultNodes, segmentIDs: Sequence[str]) -> None:
        depth, segmentation = result["depth"], result.segmentation.GetSegmentation()
        if depth is None or depth.GetImageData() is None:
            raise InputError(_("This result holds no sub-voxel boundary. Click Apply to make it again."))
        if not any(segments.maskInLayer(segmentation.GetSegment(each)).any() for each in segmentIDs):
            raise InputError(_("There is nothing to export. Click the row of a segment that is not empty."))
        if not segments.fitGrid(segmentation, segmentIDs, depth):
            raise InputError(_("The segments were moved or resampled. Export them from the Segmentations module."))

    def message(self) -> Message:
        self.check(self._result, self._segmentIDs)
        depth = self._result["depth"]
        grid = geometry.gridOf(depth)
        inside = np.zeros(grid.shape, bool)
        for segment in map(self._result.segmentation.GetSegmentation().GetSegment, self._segmentIDs):
            layer = segments.layerOf(segment)
            voxels = geometry.resampled(geometry.voxelsOf(layer), geometry.labelmapToRas(layer), depth, depth)
            inside |= voxels == segment.GetLabelValue()
        return {
            "task": "surface",
            "inside": inside,
            "depth": geometry.voxelsOf(depth.GetImageData()),
            "grid": asdict(grid),
            "tolerance": self._result.record["surface_tolerance_mm"],
        }

    def write(self, answer: Message) -> Path:
        """In world LPS, as Slicer's own export writes it."""
        from HMRFLevelSetLogic.files.meshes import write_mesh
        from HMRFLevelSetLogic.measure.mesh import Mesh

        mesh, node = Mesh(**answer), self._result.segmentation
        if node.GetParentTransformNode() is not None:
            own, world = vtk.vtkPoints(), vtk.vtkPoints()
            own.SetData(numpy_support.numpy_to_vtk(mesh.vertices * geometry.RAS_TO_LPS, True))
            geometry.transformBetween(node).TransformPoints(own, world)
            mesh = mesh._replace(vertices=numpy_support.vtk_to_numpy(world.GetData()) * geometry.RAS_TO_LPS)
            if mesh.volume() < 0:  # a mirror turns it inside out
                mesh = mesh._replace(triangles=mesh.triangles[:, ::-1])
        write_mesh(self._path, mesh)
        return self._path
