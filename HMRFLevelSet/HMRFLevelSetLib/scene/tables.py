"""Tables and the histogram plot."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util import numpy_support

from ..worker.exchange import Message
from .geometry import RAS_TO_LPS, transformBetween
from .result_nodes import NodeWriter
from .wording import quantityAndUnit

POSITION = ("r_mm", "a_mm", "s_mm")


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
                numbers = np.asarray([np.nan if each is None else each for each in values])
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


def writeColumns(writer: NodeWriter, key: str, title: str, columns: Message) -> None:
    """One of the engine's tables. Its positions, in the volume's own LPS, become world RAS."""
    if "x_mm" in columns:
        own = RAS_TO_LPS * np.transpose([columns.pop(f"{axis}_mm") for axis in "xyz"])
        transform = transformBetween(writer.volume)
        positions = np.reshape([transform.TransformDoublePoint(*each) for each in own], (-1, 3))
        columns |= dict(zip(POSITION, positions.T, strict=True))
    _table(writer, key, title, {name: (_heading(name), values) for name, values in columns.items()})


def _heading(name: str) -> str:
    quantity, unit = quantityAndUnit(name)
    return f"{quantity} ({unit})" if unit else quantity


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
    chart.SetTitle(_("Histogram, with each segment in its colour"))
    chart.SetLegendVisibility(False)  # Slicer draws it over the curves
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
