"""The module's panel. The parameter node holds the state: widgets write to it, and `refresh` shows it."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import qt
import slicer
import vtk
from slicer.i18n import tr as _
from slicer.util import VTKObservationMixin

from HMRFLevelSetLogic import InputError
from HMRFLevelSetLogic.files.settings_file import load_preset_and_settings, save_settings
from HMRFLevelSetLogic.presets import PRESETS

from ..scene.background import BackgroundTask
from ..scene.export import SurfaceExport
from ..scene.parameters import LIST_ROLES, NODE_ROLES, Parameters
from ..scene.result_nodes import showResultsOf
from ..scene.wording import translated
from . import views
from .messages import SHOWN_ERRORS, describeError, showProgress, showText
from .results_section import ResultsSection
from .settings_section import SettingsSection

_SEGMENT_EVENTS = (
    slicer.vtkSegmentation.SegmentAdded,
    slicer.vtkSegmentation.SegmentRemoved,
    slicer.vtkSegmentation.SegmentModified,
    slicer.vtkSegmentation.SourceRepresentationModified,
)


class Panel(VTKObservationMixin):
    def __init__(self, formPath: str, logic: Any) -> None:
        super().__init__()
        self.logic = logic
        self.widget = slicer.util.loadUI(formPath)
        self.ui = ui = slicer.util.childWidgetVariables(self.widget)
        self.results = ResultsSection(ui, lambda fix: self._slot(self._applyWith, fix)())
        self.settings = SettingsSection(ui, self._setter, self._slot(self._onOutputsChosen))
        self.task: BackgroundTask | None = None
        self._entered = self._refreshing = self._refilling = False
        self._message = ""
        self._regionSegmentIDs: list[str] = []
        self._suggestion: tuple[Any, str | None] = (None, None)

        self.selectors = {role: getattr(ui, f"{role}Selector") for role in NODE_ROLES + LIST_ROLES}
        for role, selector in self.selectors.items():
            selector.setMRMLScene(slicer.mrmlScene)
            signal = "checkedNodesChanged()" if role in LIST_ROLES else "currentNodeChanged(vtkMRMLNode*)"
            selector.connect(signal, self._slot(self._onNodesChosen, role))
        for preset in PRESETS.values():
            ui.presetComboBox.addItem(translated(preset.title))

        ui.presetComboBox.connect("activated(int)", self._slot(self._onPresetChosen))
        ui.regionSegmentComboBox.connect("activated(int)", self._slot(self._onRegionSegmentChosen))
        ui.resetButton.connect("clicked()", self._slot(self._onPresetChosen))
        ui.loadButton.connect("clicked()", self._slot(self._loadSettings))
        ui.saveButton.connect("clicked()", self._slot(self._saveSettings))
        ui.applyButton.connect("clicked()", self._slot(self._apply))
        ui.compareButton.connect("clicked()", self._slot(self._compare))
        ui.exportButton.connect("clicked()", self._slot(self._export))
        ui.reportButton.connect("clicked()", self._slot(self.results.saveReport))
        ui.cancelButton.connect("clicked()", self._cancel)

    @property
    def parameters(self) -> Parameters:
        return Parameters(self.logic.getParameterNode())

    def enter(self) -> None:
        scene = slicer.mrmlScene
        self.removeObservers()
        # Ahead of the selectors, which would jump to a neighbouring node and make that the user's choice.
        self.addObserver(scene, scene.NodeAboutToBeRemovedEvent, self._onNodeAboutToBeRemoved, priority=100.0)
        self.addObserver(scene, scene.EndBatchProcessEvent, self._onChange, priority=-100.0)
        # The selectors refill themselves on these, once batch processing is over, and signal that as a new choice.
        for event in (scene.EndImportEvent, scene.EndCloseEvent):
            self.addObserver(scene, event, self._beforeRefill, priority=100.0)
            self.addObserver(scene, event, self._afterRefill, priority=-100.0)
        self._entered, self._refilling = True, False
        self.refresh()

    def exit(self) -> None:
        self._entered = False
        self.removeObservers()

    def cleanup(self) -> None:
        self.exit()
        self._cancel()

    def _isLive(self) -> bool:
        return self._entered and not (self._refreshing or self._refilling or slicer.mrmlScene.IsBatchProcessing())

    def _slot(self, action: Callable[..., None], *arguments: Any) -> Callable[[], None]:
        """A slot that only reacts to the user, and shows what goes wrong in the panel."""

        def slot() -> None:
            if self._isLive():
                self._message = ""
                try:
                    action(*arguments)
                except SHOWN_ERRORS as error:
                    self._message = describeError(error)
                self.refresh()

        return slot

    def _setter(self, name: str) -> Callable[[Any], None]:
        return lambda value: self._slot(self.parameters.setValue, name, value)()

    def _onChange(self, caller: Any, event: str) -> None:
        self.refresh()

    def _beforeRefill(self, scene: Any, event: str) -> None:
        self._refilling = True

    def _afterRefill(self, scene: Any, event: str) -> None:
        self._refilling = False

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onNodeAboutToBeRemoved(self, scene: Any, event: str, node: Any) -> None:
        if self._isLive():
            parameters = self.parameters
            for role in set(self.selectors) - {"volume"}:
                if node in (chosen := parameters.references(role)):
                    parameters.setReferences(role, [each for each in chosen if each is not node])

    def _onNodesChosen(self, role: str) -> None:
        selector, parameters = self.selectors[role], self.parameters
        nodes = selector.checkedNodes() if role in LIST_ROLES else [selector.currentNode()]
        if [node for node in nodes if node is not None] == parameters.references(role):
            return
        if role == "volume":
            self._chooseVolume(parameters, nodes[0])
            if nodes[0] is not None and nodes[0].GetImageData() is not None:  # Slicer shows one that is still loading
                views.showScan(nodes[0])
        else:
            parameters.choose(role, nodes)

    def _chooseVolume(self, parameters: Parameters, volume: Any) -> None:
        """The user's preset and settings carry over to a scan of the same kind, and not to another kind."""
        last, suggested = self._suggestion[1], self._suggested(volume)
        if (result := parameters.result) and "choices" not in result.record:  # made by a script, or by 0.1.0
            Parameters.remember(result, parameters.choices(), parameters.references("channels"))
        with slicer.util.NodeModify(parameters.node):
            if last and suggested not in (None, last):
                parameters.usePreset(str(suggested), chosen=False)
            parameters.choose("volume", [volume])
        showResultsOf(volume)

    def _followLoadedVolume(self, parameters: Parameters) -> None:
        """Once a scan has its result, the next that Slicer shows is the next to segment."""
        active = views.shownScan()
        if active is None or active is (last := parameters.reference("lastActive")):
            return
        parameters.setReferences("lastActive", [active])
        inUse = [node for role in ("volume", *LIST_ROLES) for node in parameters.references(role)]
        if last is not None and parameters.result is not None and active not in inUse:
            self._chooseVolume(parameters, active)

    def _onPresetChosen(self) -> None:
        self.parameters.usePreset(list(PRESETS)[self.ui.presetComboBox.currentIndex])

    def _onRegionSegmentChosen(self) -> None:
        self.parameters.set(regionSegmentID=self._regionSegmentIDs[self.ui.regionSegmentComboBox.currentIndex])

    def _onOutputsChosen(self) -> None:
        self.parameters.set(outputs=self.settings.tickedOutputs())

    def _loadSettings(self) -> None:
        if path := qt.QFileDialog.getOpenFileName(self.widget, _("Load settings"), "", "JSON (*.json)"):
            preset, settings = load_preset_and_settings(path)
            self.parameters.usePreset(preset or "general", settings)

    def _saveSettings(self) -> None:
        settings = self.parameters.settings()
        if path := qt.QFileDialog.getSaveFileName(self.widget, _("Save settings"), "settings.json", "JSON (*.json)"):
            save_settings(path, settings, self.parameters.preset)

    def _apply(self) -> None:
        parameters = self.parameters
        volume, options, choices = parameters.reference("volume"), parameters.options(), parameters.choices()

        def onChange(task: BackgroundTask) -> None:
            if task.result is not None:
                Parameters.remember(task.result, choices, options.get("channels", []))
                self._showResult(task.result, volume)
            self._onTaskChange(task)

        self.task = self.logic.start(volume, parameters.settings(), onChange=onChange, **options)
        self.ui.applyButton.clearFocus()  # disabling it would pass the focus on to Classes

    def _applyWith(self, fix: Mapping[str, Any]) -> None:
        self.parameters.change(fix)
        self._apply()

    def _showResult(self, result: Any, volume: Any) -> None:
        current = self.parameters.reference("volume")
        showResultsOf(current)
        if current is volume:  # unless the user has gone on to another scan
            self.parameters.setReferences("segmentation", [result.segmentation])
            views.showScan(volume)
            if result.models():
                views.center3D()

    def _export(self) -> None:
        result, segmentIDs = self.results.result, self.results.chosenSegments()
        SurfaceExport.check(result, segmentIDs)
        names = ", ".join(result.segmentation.GetSegmentation().GetSegment(each).GetName() for each in segmentIDs)
        fileName = re.sub(r"[^\w ,.-]", "_", f"{(result.volume or result.segmentation).GetName()} {names}")[:120]
        title = _("Export {names}").format(names=names)
        if not (path := qt.QFileDialog.getSaveFileName(self.widget, title, fileName + ".stl", "STL (*.stl)")):
            return
        if not path.lower().endswith(".stl"):  # not every system's dialog adds the ending
            path += ".stl"
            if Path(path).exists():
                raise InputError(_("{path} exists. Type its whole name to replace it.").format(path=path))

        def onChange(task: BackgroundTask) -> None:
            self._onTaskChange(task, _("Saved {names} as {path}").format(names=names, path=path))

        self.task = self.logic.startExport(result.segmentation, segmentIDs, path, onChange=onChange)
        self.ui.exportButton.clearFocus()

    def _compare(self) -> None:
        def onChange(task: BackgroundTask) -> None:
            self._onTaskChange(task)
            if task.result is not None:
                self.results.showTable("comparison")

        nodes = map(self.parameters.reference, ("segmentation", "reference", "volume"))
        self.task = self.logic.startComparison(*nodes, onChange=onChange)
        self.ui.compareButton.clearFocus()

    def _cancel(self) -> None:
        if self.task is not None:
            self.task.cancel()

    def _onTaskChange(self, task: BackgroundTask, success: str = "") -> None:
        if task.running:
            showProgress(self.ui.progressBar, task)
        else:
            self.task, self._message = None, describeError(task.error) if task.error else success
            self.refresh()

    def refresh(self) -> None:
        if not self._isLive():
            return
        self._refreshing = True
        try:
            parameters = self.parameters
            self._showNodes(parameters)
            self._showPreset(parameters)
            self.settings.show(parameters)
            self._showRun(parameters)
            self.results.show(parameters.result, parameters.reference("volume"), idle=self.task is None)
            self._watch(parameters)
        finally:
            self._refreshing = False

    def _watch(self, parameters: Parameters) -> None:
        nodes = parameters.node, views.selectionNode(), *parameters.references("volume")
        wanted = [(node, vtk.vtkCommand.ModifiedEvent) for node in nodes]
        # A run replaces the segments one by one, and each change would have them all counted again.
        segmentations = parameters.references("region") + ([] if self.task else parameters.references("segmentation"))
        wanted += [(node, event) for node in segmentations for event in _SEGMENT_EVENTS]
        watched = [(node, event) for node, event, *_rest in self.Observations if node is not slicer.mrmlScene]
        for node, event in set(watched) - set(wanted):
            self.removeObserver(node, event, self._onChange)
        for node, event in set(wanted) - set(watched):
            self.addObserver(node, event, self._onChange)

    def _showNodes(self, parameters: Parameters) -> None:
        ui = self.ui
        if parameters.reference("volume") is None and ui.volumeSelector.currentNode() is not None:
            self._chooseVolume(parameters, views.shownScan() or ui.volumeSelector.currentNode())
        self._followLoadedVolume(parameters)
        for role in NODE_ROLES:
            self.selectors[role].setCurrentNode(parameters.reference(role))
        for role in LIST_ROLES:
            selector, chosen = self.selectors[role], set(parameters.references(role))
            for node in chosen.symmetric_difference(selector.checkedNodes()):
                selector.setCheckState(node, qt.Qt.Checked if node in chosen else qt.Qt.Unchecked)

        region = parameters.reference("region")
        hasSegments = region is not None and bool(region.IsA("vtkMRMLSegmentationNode"))
        ui.regionSegmentLabel.visible = ui.regionSegmentComboBox.visible = hasSegments
        if hasSegments:
            segmentation, chosenID = region.GetSegmentation(), parameters.get("regionSegmentID", "")
            names = {"": _("All segments")}
            names |= {each: segmentation.GetSegment(each).GetName() for each in segmentation.GetSegmentIDs()}
            names.setdefault(chosenID, _("(deleted)"))
            self._regionSegmentIDs = list(names)
            ui.regionSegmentComboBox.clear()
            for name in names.values():
                ui.regionSegmentComboBox.addItem(name)
            ui.regionSegmentComboBox.currentIndex = self._regionSegmentIDs.index(chosenID)

    def _suggested(self, volume: Any) -> str | None:
        state = volume.GetMTime() if volume is not None else None  # no two nodes share one
        if state != self._suggestion[0]:
            try:
                self._suggestion = state, self.logic.suggestPreset(volume)
            except InputError:  # Apply says why
                self._suggestion = state, None
        return self._suggestion[1]

    def _showPreset(self, parameters: Parameters) -> None:
        suggested = self._suggested(parameters.reference("volume"))
        if suggested not in (None, parameters.preset) and not parameters.chosen and parameters.result is None:
            parameters.usePreset(str(suggested), chosen=False)
        self.ui.presetComboBox.currentIndex = list(PRESETS).index(parameters.preset)
        lines = [translated(PRESETS[parameters.preset].help)]
        if suggested not in (None, "general", parameters.preset):
            lines.append(_("Suggested for this volume: {preset}.").format(preset=translated(PRESETS[suggested].title)))
        self.ui.presetHintLabel.text = "\n".join(lines)

    def _showRun(self, parameters: Parameters) -> None:
        ui, problem = self.ui, ""
        try:
            parameters.settings()
        except InputError as error:
            problem = describeError(error)
        ready = self.task is None and parameters.reference("volume") is not None
        ui.applyButton.enabled = ready and not problem
        ui.compareButton.enabled = ready and parameters.reference("reference") is not None
        ui.cancelButton.visible = self.task is not None
        showProgress(ui.progressBar, self.task)
        showText(ui.messageLabel, problem or self._message)
