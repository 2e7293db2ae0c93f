"""From a run's answer to nodes that lie exactly on the input."""

from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util import numpy_support

from ..worker.exchange import Message
from . import geometry, segments, tables
from .request import Request
from .result_nodes import NodeWriter, ResultNodes, fileBeside


def deliver(request: Request, answer: Message) -> ResultNodes:
    volume = request.volume
    node, keep, notes = _destination(request)
    segmentIDs = segments.replace(node, volume, answer, keep)
    classes = [
        each | {"name": node.GetSegmentation().GetSegment(segmentID).GetName()}
        for each, segmentID in zip(answer["classes"], segmentIDs, strict=True)
    ]

    for each in classes:
        if each["label"] == answer["surroundings"]:
            notes.append(_("The segment {name} surrounds the subject, so it starts hidden.").format(name=each["name"]))

    outputs = ResultNodes(node)
    writer = NodeWriter(outputs, volume, request.inputs())
    tables.writeVolumes(writer, classes)
    tables.writeHistogram(writer, answer["histogram"], classes)
    for key, title in (("bias", _("bias field")), ("corrected", _("corrected"))):
        if answer.get(key) is not None:
            _writeVolume(writer, key, title, answer.pop(key))
    for output, key, title in (
        ("fractions", "fraction", _("fraction")),
        ("probabilities", "probability", _("probability")),
    ):
        for each, voxels in zip(classes, answer.pop(output, ()), strict=False):
            _writeVolume(writer, f"{key}_{each['label']}", f"{each['name']} {title}", voxels)
    for output, key, title in (("surfaces", "surface", _("surface")), ("points", "points", _("points"))):
        for each, mesh in zip(classes, answer.get(output, ()), strict=False):
            if mesh is None:
                notes.append(_("{name} is empty, so it has no {output}.").format(name=each["name"], output=title))
                continue
            display = _writeModel(writer, f"{key}_{each['label']}", f"{each['name']} {title}", mesh)
            display.SetColor(*each["color"])
            display.SetVisibility(each["label"] != answer["surroundings"])
    record = answer["record"] | {"notes": notes}
    if "pores" in answer:
        tables.writePores(writer, answer["pores"]["rows"])
        record |= {"pores": len(answer["pores"]["rows"]), "porosity_percent": answer["pores"]["percent"]}
    if "report" in answer:
        report = writer.node("vtkMRMLTextNode", "report", _("report"))
        report.SetForceCreateStorageNode(slicer.vtkMRMLTextNode.CreateStorageNodeAlways)
        report.SetText(answer["report"], vtk.VTK_ENCODING_UTF_8)
    writer.finish(removeOthers=True)
    outputs.record = record
    return outputs


def _destination(request: Request) -> tuple[Any, list[str], list[str]]:
    """The segmentation to write to, the segments to keep in it, and what to tell the user."""
    node, notes = request.segmentation, []
    if node is not None and slicer.mrmlScene.IsNodePresent(node):
        keep = segments.usersSegments(node)
        if node in request.inputs():
            notes.append(_("{name} is an input, so the result is in a new segmentation.").format(name=node.GetName()))
        elif keep and not segments.liesOn(node, request.volume):
            text = _("{name} holds your segments on another grid, so the result is in a new segmentation.")
            notes.append(text.format(name=node.GetName()))
        else:
            if keep:
                names = ", ".join(node.GetSegmentation().GetSegment(each).GetName() for each in keep)
                notes.append(_("Kept the segments that you made or edited: {names}.").format(names=names))
            return node, keep, notes
    name = slicer.mrmlScene.GenerateUniqueName(_("{name} segmentation").format(name=request.volume.GetName()))
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    fileBeside(node, request.volume)
    return node, [], notes


def _writeVolume(writer: NodeWriter, key: str, title: str, voxels: np.ndarray) -> None:
    node = writer.node("vtkMRMLScalarVolumeNode", key, title)
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(geometry.indexToRas(writer.volume)))
    slicer.util.updateVolumeFromArray(node, voxels)
    node.CreateDefaultDisplayNodes()


def _writeModel(writer: NodeWriter, key: str, title: str, mesh: Message) -> Any:
    """A surface, or a point cloud if the mesh has no triangles. Returns the display node."""
    from HMRFLevelSetLogic.measure.mesh import Mesh

    points = mesh["points"] * geometry.RAS_TO_LPS
    shape = Mesh(points, mesh.get("triangles", np.empty((0, 3), int))).to_vtk()
    shape.GetPointData().SetNormals(
        numpy_support.numpy_to_vtk(mesh["normals"] * geometry.RAS_TO_LPS, True, vtk.VTK_FLOAT)
    )
    shape.GetPointData().GetNormals().SetName("Normals")
    if "triangles" not in mesh:
        vertices = vtk.vtkCellArray()
        vertices.SetData(1, numpy_support.numpy_to_vtk(np.arange(len(points)), True, vtk.VTK_ID_TYPE))
        shape.SetVerts(vertices)
    node = writer.node("vtkMRMLModelNode", key, title)
    node.SetAndObservePolyData(shape)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetVisibility2D("triangles" in mesh)
    return node.GetDisplayNode()
