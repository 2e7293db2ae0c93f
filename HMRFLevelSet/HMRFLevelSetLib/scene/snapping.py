"""The Snap to image effect's work on labelmaps, apart from its widgets."""

import math
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from HMRFLevelSetLogic import InputError

from ..worker.exchange import Message
from . import geometry
from .result_nodes import removeNode

AUTOMATIC_VOXELS = 3  # no distance in millimetres suits both micro-CT and a clinical scan
_CONTEXT = 6  # voxels past the distance, from which the intensity outside is learnt


def _within(image: Any, extent: list[int]) -> np.ndarray:
    pad = vtk.vtkImageConstantPad()
    pad.SetInputData(image)
    pad.SetOutputWholeExtent(extent)
    pad.Update()
    return geometry.voxelsOf(pad.GetOutput())


class Snap:
    """The part of the source volume around one segment. Both are `vtkOrientedImageData` on the editor's grid.

    A `distance` of 0 is automatic.
    """

    def __init__(self, source: Any, segment: Any, distance: float) -> None:
        if source is None or not source.GetNumberOfPoints():
            raise InputError(_("Choose a source volume."))
        box = None if segment is None else geometry.boundingBox(geometry.voxelsOf(segment) != 0)
        if box is None:
            raise InputError(_("The segment is empty. Paint it roughly first."))
        distance = distance or AUTOMATIC_VOXELS * min(source.GetSpacing())
        reach = distance + _CONTEXT * max(source.GetSpacing())
        # The extent holds the whole segment, because applying sets the segment to what lies in it.
        self._extent: list[int] = []
        for axis, (part, step) in enumerate(zip(box[::-1], source.GetSpacing(), strict=True)):
            first, margin = segment.GetExtent()[2 * axis], math.ceil(reach / step)
            low, high = source.GetExtent()[2 * axis : 2 * axis + 2]
            self._extent += [max(low, first + part.start - margin), min(high, first + part.stop - 1 + margin)]
        self._source, self._segment, self._distance = source, segment, distance
        self._toRas = geometry.matrixFrom(source.GetImageToWorldMatrix)

    def message(self) -> Message:
        return {
            "task": "snap",
            "scan": _within(self._source, self._extent),
            "region": _within(self._segment, self._extent) != 0,
            "spacing": self._source.GetSpacing()[::-1],
            "distance": self._distance,
        }

    def labelmap(self, answer: Message) -> Any:
        if not answer["region"].any():
            raise InputError(_("Nothing would be left of the segment. Paint it closer to the structure."))
        return geometry.labelmapOf(answer["region"], self._toRas, tuple(self._extent[::2]))


class Preview:
    """An outline over the slice views, in a node that no selector lists and no scene file holds."""

    def __init__(self, labelmap: Any, segmentation: Any) -> None:
        self.labelmap = labelmap
        self._node = node = slicer.vtkMRMLSegmentationNode()
        node.SetName(_("Snap to image preview"))
        node.SetHideFromEditors(True)
        node.SetSaveWithScene(False)
        # Complete before it joins the scene: Slicer logs an error for each later change to a hidden segmentation.
        node.AddSegmentFromBinaryLabelmapRepresentation(labelmap, node.GetName(), [1.0, 0.85, 0.0])
        display = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationDisplayNode")
        display.SetSaveWithScene(False)
        display.SetOpacity2DFill(0.15)
        display.SetSliceIntersectionThickness(2)
        node.SetScene(slicer.mrmlScene)  # resolves the references now, and not as one more change on joining
        node.SetAndObserveDisplayNodeID(display.GetID())
        node.SetAndObserveTransformNodeID(segmentation.GetTransformNodeID())
        slicer.mrmlScene.AddNode(node)

    def remove(self) -> None:
        if slicer.mrmlScene.IsNodePresent(self._node):
            removeNode(self._node)
