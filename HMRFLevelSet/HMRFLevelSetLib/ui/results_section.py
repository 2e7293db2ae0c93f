"""The panel's Results section."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from HMRFLevelSetLogic.files.staging import whole_file
from HMRFLevelSetLogic.presets import PRESETS
from HMRFLevelSetLogic.settings import PARAMETERS

from ..scene import listings, segments
from ..scene.request import OUTPUTS
from ..scene.result_nodes import ResultNodes
from ..scene.wording import translated
from . import views
from .messages import showText

_ROWS_IN_VIEW, _COLUMNS_IN_VIEW = 6, 3


class ResultsSection:
    """`onFix` gets the change that a flag advises, when its button is clicked."""

    def __init__(self, ui: Any, onFix: Callable[[Mapping[str, Any]], None]) -> None:
        self.ui, self._onFix = ui, onFix
        self.fixButtons: list[Any] = []
        self._fixes: list[Mapping[str, Any]] = []
        self._result: ResultNodes | None = None
        self._volume: Any = None
        self._tableKeys: list[str] = []
        self._tableKey = "segments"
        self._listed: Any = None
        self._listing = listings.Listing((), ())
        ui.resultsTable.verticalHeader().visible = False
        ui.resultsTable.connect("cellClicked(int,int)", self._onRowClicked)
        ui.tableComboBox.connect("activated(int)", self._onTableChosen)
        ui.show3DButton.connect("toggled(bool)", self._onShow3D)
        ui.histogramButton.connect("clicked()", self._showHistogram)
        ui.editButton.connect("clicked()", self._openEditor)

    @property
    def result(self) -> ResultNodes:
        assert self._result is not None, "the section is hidden without a result"
        return self._result

    def show(self, result: ResultNodes | None, volume: Any, idle: bool) -> None:
        ui = self.ui
        self._result, self._volume = result, volume
        ui.resultsSection.visible = result is not None
        ui.show3DButton.setSegmentationNode(result and result.segmentation)
        if result is None:
            return
        record = result.record
        showText(ui.warningsLabel, "\n".join(_("Check: {warning}").format(warning=each) for each in result.warnings))
        self._showFixes([flag["fix"] for flag in record.get("warnings", []) if flag.get("fix")], idle)
        showText(ui.notesLabel, "\n".join(listings.summary(record) + record.get("notes", [])))
        ui.exportButton.enabled = idle
        ui.histogramButton.visible = result["histogram"] is not None
        ui.reportButton.visible = result["report"] is not None

        titles = {each.stem: translated(each.title) for each in OUTPUTS.values() if each.kind == "table"}
        titles = {"segments": _("Segments"), **titles, "comparison": _("Comparison")}
        keys = [key for key in titles if key == "segments" or result[key] is not None]
        if keys != self._tableKeys:
            self._tableKeys = keys
            ui.tableComboBox.clear()
            for key in keys:
                ui.tableComboBox.addItem(titles[key])
        ui.tableComboBox.visible = len(keys) > 1
        self.showTable(self._tableKey)

    def _showFixes(self, fixes: list[Mapping[str, Any]], idle: bool) -> None:
        self._fixes = [fix for index, fix in enumerate(fixes) if fix not in fixes[:index]]
        for index in range(len(self.fixButtons), len(self._fixes)):
            button = qt.QPushButton()
            button.connect("clicked()", self._fixer(index))
            self.ui.fixesFrame.layout().addWidget(button)
            self.fixButtons.append(button)
        self.ui.fixesFrame.visible = bool(fixes)
        for index, button in enumerate(self.fixButtons):
            button.visible, button.enabled = index < len(self._fixes), idle
        for button, fix in zip(self.fixButtons, self._fixes, strict=False):
            button.text = _("Apply again with {changes}").format(changes=", ".join(map(_describe, fix, fix.values())))

    def _fixer(self, index: int) -> Callable[[], None]:
        def slot() -> None:
            self.fixButtons[index].clearFocus()
            self._onFix(self._fixes[index])

        return slot

    def showTable(self, key: str) -> None:
        if self._result is None:
            return
        key = self._tableKey = key if key in self._tableKeys else "segments"
        self.ui.tableComboBox.currentIndex = self._tableKeys.index(key)
        table = self.result[key]
        # Counting voxels is slow on a large scan, and filling the table drops the user's selection.
        state = listings.segmentsState(self.result) if table is None else table.GetMTime()
        if state != self._listed:
            self._listed = state
            self._fill(listings.segmentListing(self.result) if table is None else listings.tableListing(table))

    def _fill(self, listing: listings.Listing) -> None:
        table, self._listing = self.ui.resultsTable, listing
        table.clear()
        table.rowCount, table.columnCount = len(listing.rows), len(listing.header)
        table.setHorizontalHeaderLabels(list(listing.header))
        for index, row in enumerate(listing.rows):
            for column, text in enumerate(row.cells):
                item = qt.QTableWidgetItem(text)
                if column:
                    item.setTextAlignment(qt.Qt.AlignRight | qt.Qt.AlignVCenter)
                elif row.color is not None:
                    item.setData(qt.Qt.DecorationRole, qt.QColor.fromRgbF(*row.color))
                table.setItem(index, column, item)
        fits = len(listing.header) <= _COLUMNS_IN_VIEW
        table.horizontalHeader().setSectionResizeMode(
            qt.QHeaderView.Stretch if fits else qt.QHeaderView.ResizeToContents
        )
        height = max(table.horizontalHeader().sizeHint.height(), table.verticalHeader().minimumSectionSize)
        table.verticalHeader().defaultSectionSize = height
        lines = 1 + min(len(listing.rows), _ROWS_IN_VIEW) + (0 if fits else 1)  # with the header and a scroll bar
        table.setFixedHeight(lines * height + 2 * table.frameWidth)

    def chosenSegments(self) -> list[str]:
        """Those of the selected rows, or else what the 3D view draws solid."""
        selected = sorted({item.row() for item in self.ui.resultsTable.selectedItems()})
        chosen = [self._listing.rows[row].segmentID for row in selected]
        return list(filter(None, chosen)) or segments.solidIn3D(self.result.segmentation)

    def saveReport(self) -> None:
        path = qt.QFileDialog.getSaveFileName(self.ui.reportButton, _("Save report"), "report.html", "HTML (*.html)")
        if path:
            with whole_file(Path(path)) as temporary:
                temporary.write_text(self.result["report"].GetText(), encoding="utf-8")

    def _onTableChosen(self, index: int) -> None:
        self.showTable(self._tableKeys[index])

    def _onRowClicked(self, index: int) -> None:
        row = self._listing.rows[index]
        if position := segments.pointInside(self.result.segmentation, row.segmentID) if row.segmentID else row.position:
            views.jumpTo(position)

    def _onShow3D(self, shown: bool) -> None:
        if shown:
            self._hideModels()
            views.center3D()

    def _hideModels(self) -> None:
        """They lie where the segments do, and would hide the user's edits."""
        for display in filter(None, (model.GetDisplayNode() for model in self.result.models())):
            display.SetVisibility(False)

    def _showHistogram(self) -> None:
        views.showChart(self.result["histogram"])

    def _openEditor(self) -> None:
        segmentation, volume = self.result.segmentation, self._volume
        wasIn3D = any(each.GetDisplayNode() and each.GetDisplayNode().GetVisibility() for each in self.result.models())
        if wasIn3D:
            self._hideModels()
            segmentation.CreateClosedSurfaceRepresentation()
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.modules.segmenteditor.widgetRepresentation().self().editor
        editor.setSegmentationNode(segmentation)
        editor.setSourceVolumeNode(volume)
        shown = segmentation.GetDisplayNode().GetVisibleSegmentIDs()
        if shown and editor.currentSegmentID() not in shown:
            editor.setCurrentSegmentID(shown[0])


def _describe(name: str, value: Any) -> str:
    if name == "preset":
        return _("the preset {title}").format(title=translated(PRESETS[value].title))
    if name == "classes" and value:
        return _("{count} classes").format(count=value)
    return f"{translated(PARAMETERS[name].label)}: {_('automatic') if value is None else value}"
