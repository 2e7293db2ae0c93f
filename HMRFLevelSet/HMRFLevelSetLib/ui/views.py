"""Slicer's slice, 3D and plot views."""

from collections.abc import Sequence
from typing import Any

import slicer


def selectionNode() -> Any:
    """Its active volume is the one that Slicer last put in the slice views, as it does with each one that it loads."""
    return slicer.mrmlScene.GetNodeByID("vtkMRMLSelectionNodeSingleton")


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
        view.resetFocalPoint()
        view.resetCamera(False, True, True)  # the position and the distance, and not the direction


def showChart(chart: Any) -> None:
    manager, layouts = slicer.app.layoutManager(), slicer.vtkMRMLLayoutNode
    # In these, Slicer would put the plot in place of the 3D view.
    if manager and manager.layout in (layouts.SlicerLayoutInitialView, layouts.SlicerLayoutFourUpView):
        manager.setLayout(layouts.SlicerLayoutConventionalPlotView)
    slicer.modules.plots.logic().ShowChartInLayout(chart)
