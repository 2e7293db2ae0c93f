"""Tables and the histogram plot."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util import numpy_support

from ..worker.exchange import Message
from .geometry import RAS_TO_LPS
from .result_nodes import NodeWriter


def _table(writer: NodeWriter, key: str, title: str, columns: Mapping[str, tuple[str, Any]]) -> Any:
    """`columns` maps a name, which scripts rely on, to a translated title and the values."""
    node = writer.node("vtkMRMLTableNode", key, title)
    with slicer.util.NodeModify(node):
        node.RemoveAllColumns()
        for name, (heading, values) in columns.items():
            if len(values) and isinstance(values[0], str):
                column = vtk.vtkStringArray()
                for text in values:
                    column.InsertNextValue(text)
            else:
                numbers = np.asarray(values)
                kind = vtk.VTK_LONG_LONG if numbers.dtype.kind == "i" else vtk.VTK_DOUBLE
                column = numpy_support.numpy_to_vtk(numbers, True, kind)
            column.SetName(name)
            node.AddColumn(column)
            node.SetColumnTitle(name, heading)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.SetLocked(True)
    return node


def _column(rows: Sequence[Message], key: str) -> list[Any]:
    return [row[key] for row in rows]


def writeVolumes(writer: NodeWriter, classes: Sequence[Message]) -> None:
    columns = {
        "name": (_("Segment"), _column(classes, "name")),
        "volume_ml": (_("Volume (mL)"), np.divide(_column(classes, "volume_mm3"), 1000)),
        "fraction_volume_ml": (_("By fractions (mL)"), np.divide(_column(classes, "fraction_volume_mm3"), 1000)),
        "volume_mm3": (_("Volume (mm³)"), _column(classes, "volume_mm3")),
        "voxels": (_("Voxels"), _column(classes, "voxels")),
        "mean": (_("Mean"), _column(classes, "mean")),
        "sd": (_("SD"), _column(classes, "sd")),
    }
    _table(writer, "volumes", _("volumes"), columns)


def writePores(writer: NodeWriter, pores: Sequence[Message]) -> None:
    toWorld = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(writer.volume.GetParentTransformNode(), None, toWorld)
    own = (RAS_TO_LPS * (pore["x_mm"], pore["y_mm"], pore["z_mm"]) for pore in pores)
    centres = np.reshape([toWorld.TransformDoublePoint(*centre) for centre in own], (-1, 3))
    columns = {
        "volume_mm3": (_("Volume (mm³)"), _column(pores, "volume_mm3")),
        "diameter_mm": (_("Diameter (mm)"), _column(pores, "diameter_mm")),
        "r_mm": (_("R (mm)"), centres[:, 0]),
        "a_mm": (_("A (mm)"), centres[:, 1]),
        "s_mm": (_("S (mm)"), centres[:, 2]),
        "voxels": (_("Voxels"), _column(pores, "voxels")),
    }
    _table(writer, "pores", _("pores"), columns)


def writeComparison(writer: NodeWriter, rows: Sequence[Message]) -> Any:
    headings = {
        "reference": _("Reference"),
        "segment": _("Segment"),
        "dice": _("Dice"),
        "mean_surface_distance_mm": _("Mean distance (mm)"),
        "surface_distance_95_mm": _("95% distance (mm)"),
        "volume_error_percent": _("Volume error (%)"),
        "precision": _("Precision"),
        "recall": _("Recall"),
        "accuracy": _("Accuracy"),
    }
    columns = {name: (heading, _column(rows, name)) for name, heading in headings.items()}
    return _table(writer, "comparison", _("comparison"), columns)


def writeHistogram(writer: NodeWriter, histogram: Message, classes: Sequence[Message]) -> None:
    curves = [("voxels", _("all voxels"), histogram["counts"], (0.45, 0.45, 0.45))]
    for each, fitted in zip(classes, histogram["fitted"], strict=True):
        # Darker than the segment, because bone and white matter would vanish on the white plot.
        curves.append((f"class_{each['label']}", each["name"], fitted, np.multiply(each["color"], 0.85)))
    columns = {"intensity": (_("Intensity"), histogram["centres"])}
    columns |= {name: (title, np.asarray(values, float)) for name, title, values, color in curves}
    table = _table(writer, "histogram_table", _("histogram values"), columns)

    chart = writer.node("vtkMRMLPlotChartNode", "histogram", _("histogram"))
    chart.RemoveAllPlotSeriesNodeIDs()
    chart.SetTitle(_("Histogram and fitted classes"))
    chart.SetXAxisTitle(_("Corrected intensity"))
    chart.SetYAxisTitle(_("Voxels"))
    for name, title, _values, color in curves:
        series = writer.node("vtkMRMLPlotSeriesNode", f"histogram_{name}", title)
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetXColumnName("intensity")
        series.SetYColumnName(name)
        series.SetPlotType(slicer.vtkMRMLPlotSeriesNode.PlotTypeScatter)
        series.SetMarkerStyle(slicer.vtkMRMLPlotSeriesNode.MarkerStyleNone)
        series.SetColor(*color)
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
