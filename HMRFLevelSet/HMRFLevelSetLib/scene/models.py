"""Surfaces and point clouds as model nodes, and their colouring by thickness."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util import numpy_support

from ..worker.exchange import Message
from .geometry import RAS_TO_LPS
from .result_nodes import NodeWriter

_THICKNESS = "Thickness"


def writeModel(writer: NodeWriter, key: str, title: str, mesh: Message, segmentID: str) -> None:
    """A surface, or a point cloud if the mesh has no triangles. It is drawn as its segment is."""
    from HMRFLevelSetLogic.measure.mesh import Mesh

    points = mesh["points"] * RAS_TO_LPS
    shape = Mesh(points, mesh.get("triangles", np.empty((0, 3), int))).to_vtk()
    shape.GetPointData().SetNormals(_array("Normals", mesh["normals"] * RAS_TO_LPS))
    if "thickness" in mesh:
        shape.GetPointData().AddArray(_array(_THICKNESS, mesh["thickness"]))
    if "triangles" not in mesh:
        vertices = vtk.vtkCellArray()
        vertices.SetData(1, numpy_support.numpy_to_vtk(np.arange(len(points)), True, vtk.VTK_ID_TYPE))
        shape.SetVerts(vertices)
    node = writer.node("vtkMRMLModelNode", key, title)
    node.SetAndObservePolyData(shape)
    node.CreateDefaultDisplayNodes()
    display, asSegment = node.GetDisplayNode(), writer.segmentation.GetDisplayNode()
    display.SetColor(*writer.segmentation.GetSegmentation().GetSegment(segmentID).GetColor())
    display.SetVisibility(asSegment.GetSegmentVisibility(segmentID))
    display.SetVisibility2D("triangles" in mesh)
    display.SetVisibility3D(asSegment.GetSegmentVisibility3D(segmentID))
    display.SetOpacity(asSegment.GetSegmentOpacity3D(segmentID))


def _array(name: str, values: np.ndarray) -> Any:
    array = numpy_support.numpy_to_vtk(values, True, vtk.VTK_FLOAT)
    array.SetName(name)
    return array


def colorByThickness(models: Sequence[Any]) -> None:
    """The models that have a thickness share one scale, from red for thin, and one legend. Others lose theirs."""
    colors = slicer.vtkSlicerColorLogic
    for model in models:
        model.GetDisplayNode().SetScalarVisibility(False)
        if legend := colors.GetColorLegendDisplayNode(model):
            slicer.mrmlScene.RemoveNode(legend)
    measured = [model for model in models if model.GetPolyData().GetPointData().HasArray(_THICKNESS)]
    if not measured:
        return
    shown = [model for model in measured if model.GetDisplayNode().GetVisibility()] or measured
    thickest = max(float(slicer.util.arrayFromModelPointData(model, _THICKNESS).max()) for model in shown)
    for display in (model.GetDisplayNode() for model in measured):
        display.SetActiveScalar(_THICKNESS, vtk.vtkAssignAttribute.POINT_DATA)
        display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeRainbow")
        display.SetScalarRangeFlag(display.UseManualScalarRange)
        display.SetScalarRange(0, thickest)
        display.SetScalarVisibility(True)
    legend = colors.AddDefaultColorLegendDisplayNode(shown[0])
    legend.SetTitleText(_("Thickness (mm)"))
    legend.SetLabelFormat("%.3g")
