"""What the module's Reload and Test button checks, in the user's own Slicer."""

from typing import Any
from unittest import TestCase

import numpy as np
import slicer

from HMRFLevelSetLogic import Settings

from .logic import SceneLogic
from .result_nodes import ResultNodes


def clearScene() -> None:
    slicer.mrmlScene.Clear()


def checkBlockingRun(test: TestCase, logic: SceneLogic) -> None:
    volume, phantom = _load()
    _check(test, logic.run(volume, Settings(classes=phantom.classes)), volume, phantom)


def checkBackgroundRun(test: TestCase, logic: SceneLogic) -> None:
    volume, phantom = _load()
    _check(test, logic.start(volume, Settings(classes=phantom.classes)).wait(), volume, phantom)


def _load() -> tuple[Any, Any]:
    """A new volume node with the shaded, noisy phantom, and the `Phantom` with its truth."""
    from HMRFLevelSetLogic.phantoms import demo

    phantom = demo()
    volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "HMRFPhantom")
    volume.SetSpacing(*phantom.spacing[::-1])
    slicer.util.updateVolumeFromArray(volume, phantom.scan)
    volume.CreateDefaultDisplayNodes()
    return volume, phantom


def _check(test: TestCase, outputs: ResultNodes, volume: Any, phantom: Any) -> None:
    segmentIDs = outputs.segmentation.GetSegmentation().GetSegmentIDs()
    test.assertEqual(len(segmentIDs), phantom.classes)
    for label, segmentID in enumerate(segmentIDs, 1):
        found = slicer.util.arrayFromSegmentBinaryLabelmap(outputs.segmentation, segmentID, volume) != 0
        truth = phantom.truth == label
        test.assertGreater(2 * np.sum(found & truth) / (found.sum() + truth.sum()), 0.9, f"Dice of class {label}")
    product = slicer.util.arrayFromVolume(outputs["corrected"]) * slicer.util.arrayFromVolume(outputs["bias"])
    np.testing.assert_allclose(product, phantom.scan, rtol=1e-4)
