"""From a run's answer to nodes that lie exactly on the input."""

from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from ..worker.exchange import Message
from . import geometry, models, segments, tables
from .request import Request
from .result_nodes import NodeWriter, ResultNodes, fileBeside
from .wording import translated


def deliver(request: Request, answer: Message) -> ResultNodes:
    volume = request.volume
    node, keep, notes = _destination(request)
    segmentIDs = segments.replace(node, volume, answer, keep)
    classes = [
        each | {"name": node.GetSegmentation().GetSegment(segmentID).GetName()}
        for each, segmentID in zip(answer["classes"], segmentIDs, strict=True)
    ]

    for each in classes:
        if each["label"] == answer["surroundings"] and request.settings.anatomy == "none":
            notes.append(_("The segment {name} surrounds the subject, so it starts hidden.").format(name=each["name"]))

    result = ResultNodes(node)
    writer = NodeWriter(result, volume, request.inputs())
    tables.writeVolumes(writer, classes)
    tables.writeHistogram(writer, answer["histogram"], classes)
    _writeVolume(writer, "vtkMRMLLabelMapVolumeNode", "depth", _("sub-voxel depth"), answer["depth"])
    byLabel = {each["label"]: each | {"id": segmentID} for each, segmentID in zip(classes, segmentIDs, strict=True)}
    for output in answer["outputs"]:
        owner = byLabel.get(output["label"])
        if output["value"] is not None:
            _writeOutput(writer, output, owner)
        elif owner:
            text = _("{name} is empty, so it has no {output}.")
            notes.append(text.format(name=owner["name"], output=translated(output["stem"])))
    writer.finish(removeOthers=True)
    models.colorByThickness(result.models())
    result.record = answer["record"] | {"notes": notes}
    return result


def _writeOutput(writer: NodeWriter, output: Message, owner: Message | None) -> None:
    key, value = output["key"], output.pop("value")  # freed as soon as the scene has its copy
    title = f"{owner['name']} {translated(output['stem'])}" if owner else translated(output["title"]).lower()
    match output["kind"]:
        case "volume":
            _writeVolume(writer, "vtkMRMLScalarVolumeNode", key, title, value).CreateDefaultDisplayNodes()
        case "labelmap":
            _writeVolume(writer, "vtkMRMLLabelMapVolumeNode", key, title, value).CreateDefaultDisplayNodes()
        case "surface" | "points":
            assert owner is not None
            models.writeModel(writer, key, title, value, owner["id"])
        case "table":
            tables.writeColumns(writer, key, title, value)
        case "page":
            page = writer.node("vtkMRMLTextNode", key, title)
            page.SetForceCreateStorageNode(slicer.vtkMRMLTextNode.CreateStorageNodeAlways)
            page.SetText(value, vtk.VTK_ENCODING_UTF_8)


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


def _writeVolume(writer: NodeWriter, className: str, key: str, title: str, voxels: np.ndarray) -> Any:
    node = writer.node(className, key, title)
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(geometry.indexToRas(writer.volume)))
    slicer.util.updateVolumeFromArray(node, voxels)
    return node
