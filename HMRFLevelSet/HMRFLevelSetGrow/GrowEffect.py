"""Grow from strokes. Slicer loads this file under its folder's name, so the folder holds no other Python."""

from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from HMRFLevelSetLib.scene.edits import Grow
from HMRFLevelSetLib.scene.segments import isShownIn3D
from HMRFLevelSetLib.ui.effect import PreviewEffect

_SETTLING_MS = 30  # one stroke is several events, and the editor is mid-change during each


class GrowEffect(PreviewEffect):
    """The preview outlives the effect's turn, so that the user can paint corrections and watch it follow."""

    def __init__(self, scriptedEffect: Any) -> None:
        scriptedEffect.name = "Grow from strokes"
        scriptedEffect.title = _("Grow from strokes")
        scriptedEffect.perSegment = False
        self.path, self.mode = __file__, slicer.qSlicerSegmentEditorAbstractEffect.ModificationModeAdd
        PreviewEffect.__init__(self, scriptedEffect)
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.interval = _SETTLING_MS
        self._timer.connect("timeout()", self._update)

    def helpText(self) -> str:
        return "<html>" + _(
            "Grow each visible segment from a few strokes<br>. "
            "Paint a stroke across each object, in a segment of its own. For a better result, paint a ring round "
            "them in one more segment. Click Preview, paint corrections and watch it follow, then come back here "
            "and click Apply. Hide finished segments, or they grow too. Strokes are kept, and masking settings hold.<p>"
        )

    def cleanup(self) -> None:
        PreviewEffect.cleanup(self)
        self._timer.disconnect("timeout()", self._update)  # the connection would keep the effect alive

    def options(self, editor: Any) -> tuple[Any, ...]:
        display = editor.GetSegmentationNode().GetDisplayNode()
        intensities = editor.GetSourceVolumeIntensityMask() and editor.GetSourceVolumeIntensityMaskRange()
        return display and display.GetVisibleSegmentIDs(), editor.GetMaskMode(), editor.GetMaskSegmentID(), intensities

    def newEdit(self) -> Grow:
        return Grow(self.scriptedEffect.sourceVolumeImageData(), self.scriptedEffect.parameterSetNode())

    def previewsIn3D(self, segmentation: Any) -> bool:
        return isShownIn3D(segmentation)

    def onOutdated(self) -> None:
        self.dropChanges()
        self._timer.start()

    def dropChanges(self) -> None:
        self._timer.stop()
        PreviewEffect.dropChanges(self)

    def _update(self) -> None:
        self.compute(applyWhenDone=False)
