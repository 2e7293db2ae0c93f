"""Slicer's slice, 3D and plot views."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer

from ..scene.result_nodes import isOutput


def selectionNode() -> Any:
    """Its active volume is the one that Slicer last put in the slice views, as it does with each one that it loads."""
    return slicer.mrmlScene.GetNodeByID("vtkMRMLSelectionNodeSingleton")


def shownScan() -> Any:
    """The active volume, or None if that is a label map, a vector volume or a run's output."""
    active = slicer.mrmlScene.GetNodeByID(selectionNode().GetActiveVolumeID() or "")
    isScan = active is not None and active.GetClassName() == "vtkMRMLScalarVolumeNode" and not isOutput(active)
    return active if isScan else None


def showScan(volume: Any) -> None:
    views = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    if not any(view.GetBackgroundVolumeID() == volume.GetID() for view in views):
        slicer.util.setSliceViewerLayers(background=volume, fit=True)


def jumpTo(position: Sequence[float]) -> None:
    slicer.modules.markups.logic().JumpSlicesToLocation(*position, True)


def center3D() -> None:
    manager = slicer.app.layoutManager()
    for index in range(manager.threeDViewCount if manager else 0):
        view = manager.threeDWidget(index).threeDView()
        camera = view.cameraNode().GetCamera()
        backward, up = camera.GetViewPlaneNormal(), camera.GetViewUp()
        view.resetFocalPoint()  # turns the camera where it stands, which tilts a scan that lies far from the origin
        camera.SetPosition(np.add(camera.GetFocalPoint(), backward))
        camera.SetViewUp(up)
        view.resetCamera(False, True, True)  # the position and the distance


def showChart(chart: Any) -> None:
    manager, layouts = slicer.app.layoutManager(), slicer.vtkMRMLLayoutNode
    # In these, Slicer would put the plot in place of the 3D view.
    if manager and manager.layout in (layouts.SlicerLayoutInitialView, layouts.SlicerLayoutFourUpView):
        manager.setLayout(layouts.SlicerLayoutConventionalPlotView)
    slicer.modules.plots.logic().ShowChartInLayout(chart)
