"""What Snap and Grow do with labelmaps, apart from their widgets.

Each sends the worker only the part of the source volume that it needs, and turns the answer into `Change`s. Images are
`vtkOrientedImageData` on the Segment Editor's grid.
"""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from HMRFLevelSetLogic import InputError
from HMRFLevelSetLogic.voxels.blocks import bounds

from ..worker.exchange import Message
from . import geometry, segments
from .result_nodes import removeNode

AUTOMATIC_VOXELS = 3  # no distance in millimetres suits both micro-CT and a clinical scan
_CONTEXT = 6  # voxels past the distance, from which the intensity outside is learnt
_YELLOW = (1.0, 0.85, 0.0)


class Change(NamedTuple):
    segmentID: str
    labelmap: Any  # for the Segment Editor to apply
    shown: Any  # in the preview; None for a background, which would cover the rest
    color: Sequence[float]


class _Part:
    """A box of the source volume, from the x, y, z index `first` to `last`, and cut off at the editor's edge."""

    def __init__(self, source: Any, first: Any, last: Any) -> None:
        self.first = np.maximum(first, source.GetExtent()[::2])
        self.last = np.minimum(last, source.GetExtent()[1::2])
        if (self.last < self.first).any():  # VTK aborts on such an extent
            raise _outside()
        self._toRas = geometry.matrixFrom(source.GetImageToWorldMatrix)
        self.image = slicer.vtkOrientedImageData()  # without voxels
        self.image.SetExtent(np.transpose([self.first, self.last]).ravel().tolist())
        self.image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(self._toRas))

    def cut(self, image: Any) -> np.ndarray:
        pad = vtk.vtkImageConstantPad()
        pad.SetInputData(image)
        pad.SetOutputWholeExtent(self.image.GetExtent())
        pad.Update()
        return geometry.voxelsOf(pad.GetOutput())

    def merged(self, node: Any, segmentIDs: Sequence[str]) -> np.ndarray:
        """The segments numbered from 1."""
        names, labelmap = vtk.vtkStringArray(), slicer.vtkOrientedImageData()
        for each in segmentIDs:
            names.InsertNextValue(each)
        node.GenerateMergedLabelmapForAllSegments(
            labelmap, slicer.vtkSegmentation.EXTENT_UNION_OF_SEGMENTS, self.image, names
        )
        return self.cut(labelmap)

    def labelmap(self, mask: np.ndarray, box: tuple[slice, ...] = np.s_[0:, 0:, 0:]) -> Any:
        first = self.first + [part.start for part in box[::-1]]
        return geometry.labelmapOf(mask[box], self._toRas, tuple(first.tolist()))


def _corners(box: tuple[slice, ...]) -> np.ndarray:
    """The x, y, z indices of its first and last voxels."""
    return np.transpose([(part.start, part.stop - 1) for part in box[::-1]])


def _spanned(box: tuple[slice, ...], place: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The first and last indices that a box of another grid covers. `place` maps its x, y, z, 1 to ours."""
    faces = ((part.start - 0.5, part.stop - 0.5) for part in box[::-1])
    points = np.round([place(np.array((*corner, 1)))[:3] for corner in product(*faces)], 3)
    return np.ceil(points.min(axis=0)).astype(int), np.floor(points.max(axis=0)).astype(int)


def _outside() -> InputError:
    return InputError(_("The painting lies outside the source volume. Paint inside it."))


def _requireSource(source: Any) -> None:
    if source is None or not source.GetNumberOfPoints():
        raise InputError(_("Choose a source volume."))


class Snap:
    """Moves one segment's boundary. A `distance` of 0 is automatic."""

    def __init__(self, source: Any, segmentID: str, segment: Any, distance: float) -> None:
        _requireSource(source)
        box = None if segment is None else bounds(geometry.voxelsOf(segment) != 0)
        if box is None:
            raise InputError(_("The segment is empty. Paint it roughly first."))
        distance = distance or AUTOMATIC_VOXELS * min(source.GetSpacing())
        reach = distance + _CONTEXT * max(source.GetSpacing())
        margin = [math.ceil(reach / step) for step in source.GetSpacing()]
        # The part holds the whole segment, because applying sets the segment to what lies in it.
        first, last = _corners(box) + segment.GetExtent()[::2]
        self._part = _Part(source, first - margin, last + margin)
        self._source, self._segmentID, self._segment, self._distance = source, segmentID, segment, distance

    def message(self) -> Message:
        return {
            "task": "snap",
            "scan": self._part.cut(self._source),
            "region": self._part.cut(self._segment) != 0,
            "spacing": self._source.GetSpacing()[::-1],
            "distance": self._distance,
        }

    def changes(self, answer: Message) -> list[Change]:
        if not answer["region"].any():
            raise InputError(_("Nothing would be left of the segment. Paint it closer to the structure."))
        labelmap = self._part.labelmap(answer["region"])
        return [Change(self._segmentID, labelmap, labelmap, _YELLOW)]


class Grow:
    """Grows every visible segment from its strokes. The changes only add, and never where another has a stroke."""

    def __init__(self, source: Any, editor: Any) -> None:
        from HMRFLevelSetLogic.grow import stroke_box

        _requireSource(source)
        self._editor, self._node = editor, editor.GetSegmentationNode()
        self._segmentIDs = list(self._node.GetDisplayNode().GetVisibleSegmentIDs())
        self._spacing = source.GetSpacing()[::-1]
        toSource = np.linalg.inv(geometry.matrixFrom(source.GetImageToWorldMatrix))
        scan, (first, last) = _Part(source, *self._scanned(toSource)), self._painted(toSource)
        painted = _Part(source, np.maximum(first, scan.first), np.minimum(last, scan.last))
        seeds = painted.merged(self._node, self._segmentIDs)
        if not seeds.any():
            raise _outside()
        corner, shape = (painted.first - scan.first)[::-1].tolist(), scan.image.GetDimensions()[::-1]
        self._part = _Part(source, *_corners(stroke_box(seeds, self._spacing, corner=corner, shape=shape)) + scan.first)
        self._seeds, self._scan = self._part.merged(self._node, self._segmentIDs), self._part.cut(source)

    def _scanned(self, toSource: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the source volume has values. The editor pads it with zeros as far as any segment reaches."""
        volume = self._editor.GetSourceVolumeNode()
        toRas, between = geometry.indexToRas(volume), geometry.transformBetween(volume, self._node)
        whole = tuple(slice(0, size) for size in volume.GetImageData().GetDimensions()[::-1])
        return _spanned(whole, lambda index: toSource @ (*between.TransformDoublePoint(*(toRas @ index)[:3]), 1))

    def _painted(self, toSource: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ends: list[np.ndarray] = []
        for segment in map(self._node.GetSegmentation().GetSegment, self._segmentIDs):
            if box := bounds(segments.maskInLayer(segment)):
                ends += _spanned(box, (toSource @ geometry.labelmapToRas(segments.layerOf(segment))).dot)
        if not ends:
            raise InputError(_("There are no strokes. Paint one across the object, in a visible segment."))
        return np.min(ends, axis=0), np.max(ends, axis=0)

    def message(self) -> Message:
        return {"task": "grow", "scan": self._scan, "seeds": self._seeds, "spacing": self._spacing}

    def changes(self, answer: Message) -> list[Change]:
        labels, segmentation = answer["labels"], self._node.GetSegmentation()
        corners = np.bincount(labels[np.ix_(*[[0, -1]] * 3)].ravel())
        background = corners.argmax() if corners.max() > 4 else 0  # as Slicer's Grow from seeds tells it
        free = (self._seeds == 0) & self._editable()
        changes = []
        for label, segmentID in enumerate(self._segmentIDs, 1):
            own = labels == label
            if box := bounds(own):
                added, shown = own & free, None
                if label == background:
                    added &= self._part.merged(self._node, segmentation.GetSegmentIDs()) == 0  # hidden segments stay
                else:
                    shown = self._part.labelmap(added | (self._seeds == label), box)
                color = segmentation.GetSegment(segmentID).GetColor()
                changes.append(Change(segmentID, self._part.labelmap(added, box), shown, color))
        return changes

    def _editable(self) -> np.ndarray:
        """Where the masking settings allow changes."""
        editor, locked = self._editor, slicer.vtkOrientedImageData()
        self._node.GenerateEditMask(locked, editor.GetMaskMode(), self._part.image, "", editor.GetMaskSegmentID() or "")
        editable = self._part.cut(locked) == 0
        if editor.GetSourceVolumeIntensityMask():
            low, high = editor.GetSourceVolumeIntensityMaskRange()
            editable &= (low <= self._scan) & (self._scan <= high)
        return editable


class Preview:
    """Outlines over the views, in a node that no selector lists and no scene file holds."""

    def __init__(self, changes: Sequence[Change], segmentation: Any, name: str, in3D: bool) -> None:
        self._node = node = slicer.vtkMRMLSegmentationNode()
        node.SetName(name)
        node.SetHideFromEditors(True)
        node.SetSaveWithScene(False)
        # Complete before it joins the scene: Slicer logs an error for each later change to a hidden segmentation.
        for change in changes:
            if change.shown is not None:
                node.AddSegmentFromBinaryLabelmapRepresentation(change.shown, name, list(change.color))
        if in3D:
            node.CreateClosedSurfaceRepresentation()
        display = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationDisplayNode")
        display.SetSaveWithScene(False)
        display.SetOpacity2DFill(0.15)
        display.SetOpacity3D(0.6)
        display.SetSliceIntersectionThickness(2)
        node.SetScene(slicer.mrmlScene)  # resolves the references now, and not as one more change on joining
        node.SetAndObserveDisplayNodeID(display.GetID())
        node.SetAndObserveTransformNodeID(segmentation.GetTransformNodeID())
        slicer.mrmlScene.AddNode(node)

    def remove(self) -> None:
        if slicer.mrmlScene.IsNodePresent(self._node):
            removeNode(self._node)
