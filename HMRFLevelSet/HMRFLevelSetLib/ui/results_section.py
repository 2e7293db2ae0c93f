"""The panel's Results section."""

from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from HMRFLevelSetLogic.files.staging import whole_file

from ..scene.result_nodes import ResultNodes
from .messages import showText


class ResultsSection:
    def __init__(self, ui: Any) -> None:
        self.ui = ui
        self._outputs: ResultNodes | None = None
        self._volume: Any = None
        self._tableKeys: list[str] = []
        self._tableKey = "volumes"
        self._shown: int | None = None
        ui.tableComboBox.connect("activated(int)", self._onTableChosen)
        ui.histogramButton.connect("clicked()", self._showHistogram)
        ui.editButton.connect("clicked()", self._openEditor)

    def show(self, segmentation: Any, volume: Any) -> None:
        ui = self.ui
        outputs = ResultNodes(segmentation) if segmentation is not None else None
        record = outputs.record if outputs else {}
        self._outputs, self._volume = outputs, volume
        ui.resultsSection.visible = bool(record)
        ui.show3DButton.setSegmentationNode(segmentation)
        if outputs is None or not record:
            self.showTable("volumes")
            return

        showText(ui.warningsLabel, "\n".join(_("Check: {warning}").format(warning=each) for each in outputs.warnings))
        notes = record.get("notes", [])
        if "pores" in record:
            text = _("Closed pores: {count}. Porosity: {percent}%.")
            notes.append(text.format(count=record["pores"], percent=f"{record['porosity_percent']:.3g}"))
        showText(ui.notesLabel, "\n".join(notes))
        ui.histogramButton.enabled = outputs["histogram"] is not None
        ui.reportButton.visible = outputs["report"] is not None

        titles = {"volumes": _("Volumes"), "pores": _("Pores"), "comparison": _("Comparison")}
        keys = [key for key in titles if outputs[key] is not None]
        if keys != self._tableKeys:
            self._tableKeys = keys
            ui.tableComboBox.clear()
            for key in keys:
                ui.tableComboBox.addItem(titles[key])
        ui.tableComboBox.visible = len(keys) > 1
        self.showTable(self._tableKey)

    def showTable(self, key: str) -> None:
        self._tableKey = key if key in self._tableKeys else "volumes"
        if self._tableKey in self._tableKeys:
            self.ui.tableComboBox.currentIndex = self._tableKeys.index(self._tableKey)
        table = self._node(self._tableKey)
        # Filling the view is slow for thousands of pores, and drops the user's selection.
        if (state := table and table.GetMTime()) != self._shown:
            self._shown = state
            self.ui.tableView.setMRMLTableNode(table)

    def saveReport(self) -> None:
        path = qt.QFileDialog.getSaveFileName(self.ui.reportButton, _("Save report"), "report.html", "HTML (*.html)")
        if path:
            with whole_file(Path(path)) as temporary:
                temporary.write_text(self._node("report").GetText(), encoding="utf-8")

    def _node(self, key: str) -> Any:
        return self._outputs[key] if self._outputs else None

    def _onTableChosen(self, index: int) -> None:
        self.showTable(self._tableKeys[index])

    def _showHistogram(self) -> None:
        manager, layouts = slicer.app.layoutManager(), slicer.vtkMRMLLayoutNode
        # In these, Slicer would put the plot in place of the 3D view.
        if manager and manager.layout in (layouts.SlicerLayoutInitialView, layouts.SlicerLayoutFourUpView):
            manager.setLayout(layouts.SlicerLayoutConventionalPlotView)
        slicer.modules.plots.logic().ShowChartInLayout(self._node("histogram"))

    def _openEditor(self) -> None:
        assert self._outputs is not None
        segmentation, volume = self._outputs.segmentation, self._volume
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.modules.segmenteditor.widgetRepresentation().self().editor
        editor.setSegmentationNode(segmentation)
        editor.setSourceVolumeNode(volume)
        shown = segmentation.GetDisplayNode().GetVisibleSegmentIDs()
        if shown and editor.currentSegmentID() not in shown:
            editor.setCurrentSegmentID(shown[0])
