"""What to segment, as nodes, and its translation into arrays on the volume's grid."""

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from HMRFLevelSetLogic import InputError, Settings
from HMRFLevelSetLogic.run import outputs as table
from HMRFLevelSetLogic.settings import MAX_CLASSES
from HMRFLevelSetLogic.voxels.machine import available_memory, describe_bytes

from ..worker.exchange import Message
from ..worker.tasks import maskOf
from . import geometry, segments

# The labels are always there, as segments, and the slice views are the preview.
OUTPUTS = {name: each for name, each in table.OUTPUTS.items() if name != "labels" and each.kind != "picture"}
_NEEDS = {"thickness": "surfaces", "pore-labels": "pores"}  # to colour, and to number by
_USUAL_CLASSES = 5  # for the memory estimate, when the number is still to be found


@dataclass
class Request:
    """The nodes may lie on any grid and under any transform."""

    volume: Any
    settings: Settings = field(default_factory=Settings)
    region: Any = None  # a markups ROI, or a segmentation
    regionSegmentID: str = ""  # empty for all the segments of `region`
    seeds: Any = None  # a segmentation with one painted segment for each class
    start: Any = None  # a segmentation that starts the level set
    priors: Sequence[Any] = ()  # one probability volume for each class, in label order
    channels: Sequence[Any] = ()  # more volumes of the same subject
    outputs: Sequence[str] | None = None  # any of `OUTPUTS`; None for the anatomy's defaults
    segmentation: Any = None  # where the segments go; None for a new node

    def inputs(self) -> list[Any]:
        nodes = self.volume, self.region, self.seeds, self.start, *self.priors, *self.channels
        return [node for node in nodes if node is not None]

    def message(self) -> Message:
        """The task for `tasks.segmentScan`. Raises `InputError` for one that cannot be done."""
        outputs = defaultOutputs(self.settings.anatomy) if self.outputs is None else list(self.outputs)
        for name in set(outputs) - set(OUTPUTS):
            raise InputError(
                _("There is no output {name}. Choose from {all}.").format(name=name, all=", ".join(OUTPUTS))
            )
        outputs += [_NEEDS[name] for name in outputs if name in _NEEDS]
        scan = scanOf(self.volume)
        self._requireMemory(scan, outputs)
        steering: Message = {
            "channels": [self._onGrid(each, outside=math.nan) for each in self.channels],
            "priors": [self._onGrid(each, outside=0) for each in self.priors],
        }
        identities: list[Message] = []
        if self.settings.anatomy == "none":
            identities = [{"name": each.GetName()} for each in self.priors]
        if self.region is not None:
            steering["mask"] = self._mask()
        if self.seeds is not None:
            steering["seeds"], identities = self._labels(self.seeds)
        painted: list[Message] = []
        if self.start is not None:
            steering["start"], painted = self._labels(self.start)
        return {
            "task": "segment",
            "title": self.volume.GetName(),
            "scan": scan,
            "grid": asdict(geometry.gridOf(self.volume)),
            "settings": self.settings.applicable(),
            "steering": steering,
            "identities": identities,
            "startIdentities": painted if not identities and self.settings.anatomy == "none" else [],
            "outputs": outputs,
        }

    def _requireMemory(self, scan: np.ndarray, outputs: Sequence[str]) -> None:
        from HMRFLevelSetLogic.engine.footprint import memory_needed

        classes = self.settings.classes or _USUAL_CLASSES
        counts = {name: classes if each.per_class else 1 for name, each in OUTPUTS.items() if each.kind == "volume"}
        # Each float volume exists twice while it is copied into the scene, and so does the byte of depth.
        volumes = len(self.priors) + 2 * sum(counts.get(name, 0) for name in outputs)
        needed = memory_needed(scan.shape, scan.dtype, 1 + len(self.channels), anatomy=self.settings.anatomy)
        needed += (4 * volumes + 2) * scan.size
        if needed > (available := available_memory()):
            text = _(
                "{name} needs {needed} of memory, and {available} is free. "
                "Crop it with the Crop Volume module, or ask for fewer outputs."
            )
            sizes = {"needed": describe_bytes(needed), "available": describe_bytes(available)}
            raise InputError(text.format(name=self.volume.GetName(), **sizes))

    def _onGrid(self, node: Any, outside: float) -> np.ndarray:
        voxels = scanOf(node)
        return geometry.resampled(voxels, geometry.indexToRas(node), node, self.volume, smooth=True, outside=outside)

    def _mask(self) -> np.ndarray:
        if self.region.IsA("vtkMRMLMarkupsROINode"):
            mask = geometry.boxOnGrid(self.region, self.volume) != 0
        else:
            found = segments.onGrid(self.region, self.volume, [self.regionSegmentID] if self.regionSegmentID else None)
            mask = maskOf(found, found["segments"][0])
            for each in found["segments"][1:]:
                mask |= maskOf(found, each)
        if not mask.any():
            raise InputError(_("The region {name} is empty or outside the volume.").format(name=self.region.GetName()))
        return mask

    def _labels(self, node: Any) -> tuple[np.ndarray, list[Message]]:
        """The segments that are not empty, numbered from 1, and their identities. Later ones win an overlap."""
        found = segments.onGrid(node, self.volume)
        labels = np.zeros(found["layers"][0].shape, np.uint8)
        identities = []
        for each in found["segments"]:
            if (mask := maskOf(found, each)).any():
                identities.append({key: each[key] for key in ("name", "color", "terminology") if each[key]})
                if len(identities) > MAX_CLASSES:
                    text = _("{name} has more than {most} segments.")
                    raise InputError(text.format(name=node.GetName(), most=MAX_CLASSES))
                labels[mask] = len(identities)
        if not identities:
            raise InputError(_("Nothing is painted in {name} inside the volume.").format(name=node.GetName()))
        return labels, identities


def defaultOutputs(anatomy: str) -> list[str]:
    return [name for name in table.default_outputs(anatomy) if name in OUTPUTS]


def scanOf(volume: Any) -> np.ndarray:
    """A view of a scalar volume's voxels."""
    if volume is None:
        raise InputError(_("Choose a volume."))
    image = volume.GetImageData()
    scalars = image.GetPointData().GetScalars() if image is not None else None
    if scalars is None or not 0 < scalars.GetNumberOfTuples() == image.GetNumberOfPoints():
        raise InputError(_("{name} has no voxels.").format(name=volume.GetName()))
    if image.GetNumberOfScalarComponents() != 1:
        text = _("{name} has several values in each voxel. Convert it with the Vector to Scalar Volume module.")
        raise InputError(text.format(name=volume.GetName()))
    return geometry.voxelsOf(image)


def inNameOrder(nodes: Sequence[Any]) -> list[Any]:
    """Sorted as people count, with "map 2" before "map 10"."""
    return sorted(nodes, key=lambda node: re.sub(r"\d+", lambda n: n[0].zfill(20), node.GetName().casefold()))
