"""What Snap and Grow share as Segment Editor effects: computing in the background, a preview, and Apply."""

from pathlib import Path
from typing import Any

import qt
import slicer
from SegmentEditorEffects import AbstractScriptedSegmentEditorEffect
from slicer.i18n import tr as _
from slicer.util import VTKObservationMixin

from ..scene.background import BackgroundTask
from ..scene.edits import Change, Grow, Preview, Snap
from .messages import SHOWN_ERRORS, describeError, showProgress, showText


class PreviewEffect(AbstractScriptedSegmentEditorEffect):
    """Changes computed for an older state of the segments are never applied: they would undo the newer edits."""

    path: str  # of the subclass's file, with its icon beside it
    mode: int  # how the changes modify a segment

    def __init__(self, scriptedEffect: Any) -> None:
        scriptedEffect.showEffectCursorInSliceView = False
        AbstractScriptedSegmentEditorEffect.__init__(self, scriptedEffect)
        self.task: BackgroundTask | None = None
        self.preview: Preview | None = None
        self._changes: list[Change] | None = None  # only while they are up to date
        self._subject: tuple[Any, ...] = ()  # the segmentation, the volume and the grid; empty while idle
        self._options: tuple[Any, ...] = ()
        self._applyWhenDone = False
        self._observers = VTKObservationMixin()

    def newEdit(self) -> Snap | Grow:
        raise NotImplementedError

    def options(self, editor: Any) -> tuple[Any, ...]:
        """What the changes depend on, besides the voxels."""
        raise NotImplementedError

    def onOutdated(self) -> None:
        """A segment or an option has changed."""
        self.reset()

    def previewsIn3D(self, segmentation: Any) -> bool:
        return False

    def clone(self) -> Any:
        import qSlicerSegmentationsEditorEffectsPythonQt as effects

        clone = effects.qSlicerSegmentEditorScriptedEffect(None)
        clone.setPythonSource(Path(self.path).as_posix())
        return clone

    def icon(self) -> Any:
        return qt.QIcon(str(Path(self.path).with_suffix(".png")))

    def setupOptionsFrame(self) -> None:
        row = qt.QHBoxLayout()
        self.previewButton = self._addButton(row, _("Preview"), _("Outline the result."), self.onPreview)
        self.cancelButton = self._addButton(row, _("Cancel"), _("Stop, and remove the preview."), self.reset)
        self.applyButton = self._addButton(row, _("Apply"), _("Keep the result, as one step of Undo."), self.onApply)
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

    def updateGUIFromMRML(self) -> None:
        self._compareWithEditor()

    def referenceGeometryChanged(self) -> None:
        self._compareWithEditor()

    def cleanup(self) -> None:
        self.reset()

    def onPreview(self) -> None:
        self.previewButton.clearFocus()  # disabling it would pass the focus on
        self.compute(applyWhenDone=False)

    def onApply(self) -> None:
        if self._changes is not None:
            self._apply(self._changes)
        elif self.task is not None:
            self._applyWhenDone = True
        else:
            self.compute(applyWhenDone=True)

    def reset(self) -> None:
        """Drops the task and the preview, and stops watching."""
        wasBusy, self._subject = bool(self._subject), ()
        self._observers.removeObservers()
        self.dropChanges()
        self._showPreview(None)
        if wasBusy:
            self._showState()

    def dropChanges(self) -> None:
        task, self.task, self._changes = self.task, None, None
        if task is not None:
            task.cancel()

    def compute(self, applyWhenDone: bool) -> None:
        """The last preview stays until the next is ready."""
        self.dropChanges()
        try:
            edit = self.newEdit()
            subject = self._currentSubject()
            self.task = BackgroundTask(edit.message(), edit.changes, subject[:2], self._onTaskChange)
        except SHOWN_ERRORS as error:
            self._fail(error)
            return
        editor = self.scriptedEffect.parameterSetNode()
        if not self._subject:
            self._watch(editor, subject[0])
        self._subject, self._options, self._applyWhenDone = subject, self.options(editor), applyWhenDone
        self._showState()

    def _fail(self, error: Exception) -> None:
        self.dropChanges()
        self._showPreview(None)
        self._showState(describeError(error))

    def _watch(self, editor: Any, segmentation: Any) -> None:
        watch, events = self._observers.addObserver, slicer.vtkSegmentation
        watch(editor, "ModifiedEvent", self._onEditorModified)
        watch(segmentation, segmentation.DisplayModifiedEvent, self._onEditorModified)
        for event in (events.SourceRepresentationModified, events.SegmentModified, events.SegmentRemoved):
            watch(segmentation, event, self._onSegmentsModified)
        watch(slicer.mrmlScene, slicer.vtkMRMLScene.StartCloseEvent, self._onSceneClose)

    def _currentSubject(self) -> tuple[Any, ...]:
        editor = self.scriptedEffect.parameterSetNode()
        segmentation = editor.GetSegmentationNode() if editor is not None else None
        if segmentation is None:
            return ()
        grid = segmentation.GetSegmentation().GetConversionParameter(
            slicer.vtkSegmentationConverter.GetReferenceImageGeometryParameterName()
        )
        return segmentation, editor.GetSourceVolumeNode(), grid

    def _compareWithEditor(self) -> None:
        if self._subject and self._subject != self._currentSubject():
            self.reset()
        elif self._subject and self._options != self.options(self.scriptedEffect.parameterSetNode()):
            self.onOutdated()

    def _onEditorModified(self, caller: Any, event: str) -> None:
        self._compareWithEditor()

    def _onSegmentsModified(self, caller: Any, event: str) -> None:
        self.onOutdated()

    def _onSceneClose(self, caller: Any, event: str) -> None:
        self.reset()

    def _onTaskChange(self, task: BackgroundTask) -> None:
        if task is not self.task:
            return
        if task.running:
            showProgress(self.progressBar, task)
        elif task.error is not None:
            self._fail(task.error)
        elif self._applyWhenDone:
            self._apply(task.result)
        else:
            self.task, self._changes = None, task.result
            self._showPreview(task.result)
            self._showState()

    def _apply(self, changes: list[Change]) -> None:
        segmentation = self._subject[0]
        self.reset()
        self.scriptedEffect.saveStateForUndo()
        for change in changes:
            self.scriptedEffect.modifySegmentByLabelmap(segmentation, change.segmentID, change.labelmap, self.mode)
        # Last, because masking can depend on what is visible.
        for change in changes:
            if change.shown is None:
                segmentation.GetDisplayNode().SetSegmentVisibility(change.segmentID, False)

    def _showPreview(self, changes: list[Change] | None) -> None:
        last, self.preview = self.preview, None
        if last is not None:
            last.remove()
        if changes is not None:
            name, segmentation = _("{effect} preview").format(effect=self.scriptedEffect.title), self._subject[0]
            self.preview = Preview(changes, segmentation, name, self.previewsIn3D(segmentation))

    def _showState(self, message: str = "") -> None:
        self.previewButton.enabled = self.task is None and self.preview is None
        self.cancelButton.enabled = bool(self._subject)
        showProgress(self.progressBar, self.task)
        showText(self.messageLabel, message)
