"""Snap to image. Slicer loads this file under its folder's name, so the folder holds no other Python."""

from pathlib import Path
from typing import Any

import qt
import slicer
from SegmentEditorEffects import AbstractScriptedSegmentEditorEffect
from slicer.i18n import tr as _
from slicer.util import VTKObservationMixin

from HMRFLevelSetLib.scene.background import BackgroundTask
from HMRFLevelSetLib.scene.snapping import AUTOMATIC_VOXELS, Preview, Snap
from HMRFLevelSetLib.ui.messages import describeError, showProgress, showText
from HMRFLevelSetLogic import InputError

_DISTANCE = "DistanceMm"


class SegmentEditorEffect(AbstractScriptedSegmentEditorEffect):
    def __init__(self, scriptedEffect: Any) -> None:
        scriptedEffect.name = "Snap to image"
        scriptedEffect.title = _("Snap to image")
        scriptedEffect.perSegment = True
        scriptedEffect.showEffectCursorInSliceView = False
        AbstractScriptedSegmentEditorEffect.__init__(self, scriptedEffect)
        self.task: BackgroundTask | None = None
        self.preview: Preview | None = None
        self._subject: tuple[Any, ...] = ()  # what the task or the preview is of
        self._applyWhenDone = False
        self._observers = VTKObservationMixin()

    def clone(self) -> Any:
        import qSlicerSegmentationsEditorEffectsPythonQt as effects

        clone = effects.qSlicerSegmentEditorScriptedEffect(None)
        clone.setPythonSource(Path(__file__).as_posix())
        return clone

    def icon(self) -> Any:
        return qt.QIcon(str(Path(__file__).with_suffix(".png")))

    def helpText(self) -> str:
        return "<html>" + _(
            "Move the selected segment's boundary onto the nearest edge in the source volume<br>. "
            "Start from a rough painting or another tool's result. The boundary moves no further than the distance. "
            "Masking settings are applied on Apply, and the preview does not show them.<p>"
        )

    def setupOptionsFrame(self) -> None:
        self.distanceSpinBox = qt.QDoubleSpinBox()
        self.distanceSpinBox.decimals = 3
        self.distanceSpinBox.minimum = 0.0
        self.distanceSpinBox.specialValueText = _("automatic ({count} voxels)").format(count=AUTOMATIC_VOXELS)
        self.distanceSpinBox.maximum = 100.0
        self.distanceSpinBox.suffix = " " + _("mm")
        self.distanceSpinBox.toolTip = _("How far the boundary may move. At least one voxel, or 0 for automatic.")
        self.distanceSpinBox.connect("valueChanged(double)", self.updateMRMLFromGUI)
        self.scriptedEffect.addLabeledOptionsWidget(_("Distance:"), self.distanceSpinBox)

        row = qt.QHBoxLayout()
        self.previewButton = self._addButton(row, _("Preview"), _("Outline the result in yellow."), self.onPreview)
        self.cancelButton = self._addButton(row, _("Cancel"), _("Stop, and remove the preview."), self.reset)
        self.applyButton = self._addButton(row, _("Apply"), _("Change the selected segment."), self.onApply)
        self.scriptedEffect.addOptionsWidget(row)
        self.progressBar = qt.QProgressBar()
        self.scriptedEffect.addOptionsWidget(self.progressBar)
        self.messageLabel = qt.QLabel()
        self.messageLabel.wordWrap = True
        self.messageLabel.textFormat = qt.Qt.PlainText
        self.scriptedEffect.addOptionsWidget(self.messageLabel)
        self._showState()

    def _addButton(self, row: Any, text: str, toolTip: str, slot: Any) -> Any:
        button = qt.QPushButton(text)
        button.toolTip = toolTip
        button.connect("clicked()", slot)
        row.addWidget(button)
        return button

    def setMRMLDefaults(self) -> None:
        self.scriptedEffect.setParameterDefault(_DISTANCE, 0.0)

    def updateGUIFromMRML(self) -> None:
        distance = self.scriptedEffect.doubleParameter(_DISTANCE)
        if distance != self.distanceSpinBox.value:
            wasBlocked = self.distanceSpinBox.blockSignals(True)
            self.distanceSpinBox.value = distance
            self.distanceSpinBox.blockSignals(wasBlocked)
        self._resetIfStale()

    def updateMRMLFromGUI(self) -> None:
        self.scriptedEffect.setParameter(_DISTANCE, self.distanceSpinBox.value)

    def deactivate(self) -> None:
        self.reset()

    def cleanup(self) -> None:
        self.reset()

    def referenceGeometryChanged(self) -> None:
        self._resetIfStale()

    def onPreview(self) -> None:
        self._start(applyWhenDone=False)

    def onApply(self) -> None:
        if not self.scriptedEffect.confirmCurrentSegmentVisible():
            return
        if self.preview is not None:
            self._apply(self.preview.labelmap)
        elif self.task is not None:
            self._applyWhenDone = True
        else:
            self._start(applyWhenDone=True)

    def reset(self) -> None:
        """Drops the task and the preview."""
        task, preview = self.task, self.preview
        self.task, self.preview, self._subject = None, None, ()
        self._observers.removeObservers()
        if task is not None:
            task.cancel()
        if preview is not None:
            preview.remove()
        if task is not None or preview is not None:
            self._showState()

    def _currentSubject(self) -> tuple[Any, ...]:
        editor = self.scriptedEffect.parameterSetNode()
        segmentation = editor.GetSegmentationNode() if editor is not None else None
        if segmentation is None:
            return ()
        grid = segmentation.GetSegmentation().GetConversionParameter(
            slicer.vtkSegmentationConverter.GetReferenceImageGeometryParameterName()
        )
        distance = self.scriptedEffect.doubleParameter(_DISTANCE)
        return segmentation, editor.GetSourceVolumeNode(), editor.GetSelectedSegmentID(), grid, distance

    def _resetIfStale(self) -> None:
        if self._subject and self._subject != self._currentSubject():
            self.reset()

    def _onEditorModified(self, editor: Any, event: str) -> None:
        self._resetIfStale()

    def _onInputModified(self, caller: Any, event: str) -> None:
        """Applying a result for an older state of the segment would throw the newer edits away."""
        self.reset()

    def _start(self, applyWhenDone: bool) -> None:
        self.reset()
        effect = self.scriptedEffect
        try:
            snap = Snap(
                effect.sourceVolumeImageData(), effect.selectedSegmentLabelmap(), effect.doubleParameter(_DISTANCE)
            )
            self._subject, self._applyWhenDone = self._currentSubject(), applyWhenDone
            segmentation, volume = self._subject[:2]
            self.task = BackgroundTask(snap.message(), snap.labelmap, [segmentation, volume], self._onTaskChange)
        except (InputError, OSError, MemoryError, RuntimeError) as error:
            self._showState(describeError(error))
            return
        editor, watch = effect.parameterSetNode(), self._observers.addObserver
        watch(editor, "ModifiedEvent", self._onEditorModified)
        watch(segmentation, slicer.vtkSegmentation.SourceRepresentationModified, self._onInputModified)
        watch(segmentation, slicer.vtkSegmentation.SegmentModified, self._onInputModified)
        watch(slicer.mrmlScene, slicer.vtkMRMLScene.StartCloseEvent, self._onInputModified)
        self._showState()

    def _onTaskChange(self, task: BackgroundTask) -> None:
        if task is not self.task:
            return
        if task.running:
            showProgress(self.progressBar, task)
        elif task.error is not None:
            self.reset()
            self._showState(describeError(task.error))
        elif self._applyWhenDone:
            self._apply(task.result)
        else:
            self.task, self.preview = None, Preview(task.result, self._subject[0])
            self._showState()

    def _apply(self, labelmap: Any) -> None:
        self.reset()
        self.scriptedEffect.saveStateForUndo()
        self.scriptedEffect.modifySelectedSegmentByLabelmap(
            labelmap, slicer.qSlicerSegmentEditorAbstractEffect.ModificationModeSet
        )

    def _showState(self, message: str = "") -> None:
        self.previewButton.enabled = self.task is None and self.preview is None
        self.cancelButton.enabled = not self.previewButton.enabled
        showProgress(self.progressBar, self.task)
        showText(self.messageLabel, message)
