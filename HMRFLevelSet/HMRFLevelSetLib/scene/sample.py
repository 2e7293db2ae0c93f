"""A generated scan for the Sample Data module, so that nothing has to be downloaded."""

from typing import Any

import slicer
from slicer.i18n import tr as _

NAME = "HMRFPhantom"


def register(thumbnailPath: str) -> None:
    import SampleData

    SampleData.SampleDataLogic.registerCustomSampleDataSource(
        category=_("HMRF Level Set"),
        sampleName=NAME,
        uris="",
        nodeNames=NAME,
        thumbnailFileName=thumbnailPath,
        customDownloader=_show,
    )


def _show(source: Any) -> None:
    slicer.util.setSliceViewerLayers(background=load()[0], fit=True)


def load() -> tuple[Any, Any]:
    """A new volume node with the shaded, noisy phantom, and the `Phantom` with its truth."""
    from HMRFLevelSetLogic.phantoms import demo

    phantom = demo()
    volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", slicer.mrmlScene.GenerateUniqueName(NAME))
    volume.SetSpacing(*phantom.spacing[::-1])
    slicer.util.updateVolumeFromArray(volume, phantom.scan)
    volume.CreateDefaultDisplayNodes()
    return volume, phantom
