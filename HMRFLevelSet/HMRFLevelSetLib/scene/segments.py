"""Reading segmentations, and putting a result into one without losing the user's work."""

import json
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from HMRFLevelSetLogic import InputError
from HMRFLevelSetLogic.voxels.blocks import bounds

from ..worker.exchange import Message
from . import geometry

_LABELMAP = slicer.vtkSegmentationConverter.GetSegmentationBinaryLabelmapRepresentationName()
_SURFACE = slicer.vtkSegmentationConverter.GetSegmentationClosedSurfaceRepresentationName()
_GEOMETRY = slicer.vtkSegmentationConverter.GetReferenceImageGeometryParameterName()
_TERMINOLOGY = slicer.vtkSegment.GetTerminologyEntryTagName()
# The fingerprints of a run's segments, by ID. It is on the node, because a segment's tags go with it when copied.
_AS_MADE = "HMRFLevelSet.AsMade"
# In 3D, these tissues of an anatomy would hide the bones, the lungs or the brain. A ray through a
# real trunk crosses dozens of faint surfaces.
_FAINT, _FAINT_OPACITY, _FLUID = ("fat", "soft tissue"), 0.025, "CSF"


def _tag(segment: Any, name: str) -> str:
    value = vtk.reference("")
    segment.GetTag(name, value)
    return str(value)


def onGrid(node: Any, volume: Any, segmentIDs: Sequence[str] | None = None) -> Message:
    """Segments on the volume's grid: `layers`, and for each of `segments` its identity, `layer` and `value`."""
    segmentation = node.GetSegmentation()
    if not segmentation.GetNumberOfSegments():
        raise InputError(_("{name} has no segments.").format(name=node.GetName()))
    if not segmentation.ContainsRepresentation(_LABELMAP):
        segmentation = slicer.vtkSegmentation()
        segmentation.DeepCopy(node.GetSegmentation())
        segmentation.SetConversionParameter(_GEOMETRY, slicer.vtkSegmentationConverter.SerializeImageGeometry(
            slicer.util.vtkMatrixFromArray(geometry.matrixFrom(volume.GetIJKToRASMatrix)), volume.GetImageData()
        ))  # fmt: skip
        segmentation.CreateRepresentation(_LABELMAP)
    labelmaps: list[Any] = []
    segments = []
    for segmentID in segmentIDs or segmentation.GetSegmentIDs():
        segment = segmentation.GetSegment(segmentID)
        if segment is None:
            raise InputError(_("{name} has no segment {id}.").format(name=node.GetName(), id=segmentID))
        labelmap = segment.GetRepresentation(_LABELMAP)
        if labelmap not in labelmaps:
            labelmaps.append(labelmap)
        identity = {"name": segment.GetName(), "color": segment.GetColor(), "terminology": _tag(segment, _TERMINOLOGY)}
        segments.append({**identity, "layer": labelmaps.index(labelmap), "value": segment.GetLabelValue()})
    layers = [
        geometry.resampled(geometry.voxelsOf(each), geometry.labelmapToRas(each), node, volume) for each in labelmaps
    ]
    return {"layers": layers, "segments": segments}


def layerOf(segment: Any) -> Any:
    """The layer that holds the segment. It is empty for a segment that is only a surface."""
    return segment.GetRepresentation(_LABELMAP) or slicer.vtkOrientedImageData()


def maskInLayer(segment: Any) -> np.ndarray:
    return geometry.voxelsOf(layerOf(segment)) == segment.GetLabelValue()


def pointInside(node: Any, segmentID: str) -> Sequence[float] | None:
    """In world RAS, the deepest voxel of the segment's largest slice. A centroid may lie outside the segment."""
    from scipy import ndimage

    segment = node.GetSegmentation().GetSegment(segmentID)
    mask = maskInLayer(segment)
    if not mask.any():
        return None
    z = int(np.argmax([np.count_nonzero(each) for each in mask]))
    depth = ndimage.distance_transform_edt(np.pad(mask[z], 1))[1:-1, 1:-1]
    y, x = np.unravel_index(depth.argmax(), depth.shape)
    own = geometry.labelmapToRas(layerOf(segment)) @ (x, y, z, 1)
    return geometry.transformBetween(node).TransformDoublePoint(*own[:3])


def madeByRun(node: Any) -> list[str]:
    """The IDs that the last run gave its classes, in their order."""
    return list(json.loads(node.GetAttribute(_AS_MADE) or "{}"))


def isShownIn3D(node: Any) -> bool:
    return bool(
        node.GetSegmentation().GetNumberOfSegments() and node.GetSegmentation().ContainsRepresentation(_SURFACE)
    )


def solidIn3D(node: Any) -> list[str]:
    """The IDs of the segments that the 3D view draws, and not faintly."""
    display = node.GetDisplayNode()
    shown = filter(display.GetSegmentVisibility, node.GetSegmentation().GetSegmentIDs())
    return [each for each in shown if display.GetSegmentVisibility3D(each) and display.GetSegmentOpacity3D(each) >= 0.5]


def _fingerprint(segment: Any) -> str:
    """Changes with any edit to the segment, but not with the cropping and renumbering that saving does."""
    mask = maskInLayer(segment)
    mask = mask[bounds(mask) or np.s_[:0, :0, :0]]
    status = slicer.vtkSlicerSegmentationsModuleLogic.GetSegmentStatus(segment)
    color = [round(255 * round(part, 5)) for part in segment.GetColor()]
    details = repr((segment.GetName(), color, status, _tag(segment, _TERMINOLOGY), mask.shape)).encode()
    return f"{zlib.crc32(np.packbits(mask).tobytes(), zlib.crc32(details)):08x}"


def usersSegments(node: Any) -> list[str]:
    """The IDs of the segments that the user made or changed."""
    segmentation = node.GetSegmentation()
    if segmentation.GetSourceRepresentationName() != _LABELMAP:
        return list(segmentation.GetSegmentIDs())

    asMade = json.loads(node.GetAttribute(_AS_MADE) or "{}")
    return [
        each
        for each in segmentation.GetSegmentIDs()
        if each not in asMade or asMade[each] != _fingerprint(segmentation.GetSegment(each))
    ]


def liesOn(node: Any, volume: Any) -> bool:
    """Whether it can take the volume's grid and transform without moving, resampling or cutting a segment."""
    segmentation = node.GetSegmentation()
    sameTransform = node.GetTransformNodeID() == volume.GetTransformNodeID()
    return sameTransform and fitGrid(segmentation, segmentation.GetSegmentIDs(), volume)


def fitGrid(segmentation: Any, segmentIDs: Sequence[str], volume: Any) -> bool:
    """Whether the segments are made of the volume's voxels, before the transforms of both."""
    if segmentation.GetSourceRepresentationName() != _LABELMAP:
        return False
    fromRas = np.linalg.inv(geometry.indexToRas(volume))
    for segment in map(segmentation.GetSegment, segmentIDs):
        labelmap = layerOf(segment)
        if box := bounds(maskInLayer(segment)):
            # Whole steps along the volume's axes, in either direction: Slicer flips left-handed volumes as it loads.
            matrix = (fromRas @ geometry.labelmapToRas(labelmap))[:3]
            steps = np.abs(matrix[:, :3].round()).sum(axis=0)
            if not (np.allclose(matrix, matrix.round(), rtol=0, atol=1e-3) and (steps == 1).all()):
                return False
            corners = np.array([*((part.start, part.stop - 1) for part in box[::-1]), (1, 1)])
            indices = (matrix @ corners).round().T
            if (indices < 0).any() or (indices >= volume.GetImageData().GetDimensions()).any():
                return False
    return True


def replace(node: Any, volume: Any, answer: Message, keep: Sequence[str]) -> list[str]:
    """Puts the classes in place of all segments but `keep`, on a layer of their own. Returns the new IDs."""
    segmentation = node.GetSegmentation()
    # Models lie where the segments do, and the two would flicker through each other.
    shownIn3D = isShownIn3D(node) and not any(each["kind"] == "surface" for each in answer["outputs"])
    keptLayers = [segmentation.GetSegment(each).GetRepresentation(_LABELMAP) for each in keep]
    keptNames = {segmentation.GetSegment(each).GetName() for each in keep}
    for segmentID in set(segmentation.GetSegmentIDs()) - set(keep):
        segment = segmentation.GetSegment(segmentID)
        if segment.GetRepresentation(_LABELMAP) not in keptLayers:
            # Slicer would otherwise erase the segment from its layer, voxel by voxel, before dropping the layer.
            segment.AddRepresentation(_LABELMAP, slicer.vtkOrientedImageData())
        segmentation.RemoveSegment(segmentID)

    segmentation.SetSourceRepresentationName(_LABELMAP)
    if not shownIn3D:
        segmentation.RemoveRepresentation(_SURFACE)
    node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    node.CreateDefaultDisplayNodes()
    layer = geometry.labelmapOf(answer["labels"], geometry.indexToRas(volume))
    display, asMade = node.GetDisplayNode(), {}
    for each in answer["classes"]:
        segment = slicer.vtkSegment()
        name = each["name"]
        segment.SetName(_("{name} (rerun)").format(name=name) if name in keptNames else name)
        segment.SetColor(*each["color"])
        segment.SetLabelValue(each["label"])
        segment.AddRepresentation(_LABELMAP, layer)
        if each["terminology"]:
            segment.SetTag(_TERMINOLOGY, each["terminology"])
        segmentation.AddSegment(segment)
        segmentID = segmentation.GetSegmentIdBySegment(segment)
        asMade[segmentID] = _fingerprint(segment)
        display.SetSegmentVisibility(segmentID, each["label"] != answer["surroundings"])
        if answer["record"]["settings"]["anatomy"] != "none":
            display.SetSegmentVisibility3D(segmentID, name != _FLUID)
            display.SetSegmentOpacity3D(segmentID, _FAINT_OPACITY if name in _FAINT else 1.0)
    node.SetAttribute(_AS_MADE, json.dumps(asMade))
    if shownIn3D:
        node.CreateClosedSurfaceRepresentation()
    return list(asMade)
