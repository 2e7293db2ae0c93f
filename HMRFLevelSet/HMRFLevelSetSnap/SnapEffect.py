"""Snap to image. Slicer loads this file under its folder's name, so the folder holds no other Python."""

from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from HMRFLevelSetLib.scene.edits import AUTOMATIC_VOXELS, Snap
from HMRFLevelSetLib.ui.effect import PreviewEffect

_DISTANCE = "DistanceMm"


class SnapEffect(PreviewEffect):
    def __init__(self, scriptedEffect: Any) -> None:
        scriptedEffect.name = "Snap to image"
        scriptedEffect.title = _("Snap to image")
        scriptedEffect.perSegment = True
        self.path, self.mode = __file__, slicer.qSlicerSegmentEditorAbstractEffect.ModificationModeSet
        PreviewEffect.__init__(self, scriptedEffect)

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
        PreviewEffect.setupOptionsFrame(self)

    def setMRMLDefaults(self) -> None:
        self.scriptedEffect.setParameterDefault(_DISTANCE, 0.0)

    def updateGUIFromMRML(self) -> None:
        distance = self.scriptedEffect.doubleParameter(_DISTANCE)
        if distance != self.distanceSpinBox.value:
            wasBlocked = self.distanceSpinBox.blockSignals(True)
            self.distanceSpinBox.value = distance
            self.distanceSpinBox.blockSignals(wasBlocked)
        PreviewEffect.updateGUIFromMRML(self)

    def updateMRMLFromGUI(self) -> None:
        self.scriptedEffect.setParameter(_DISTANCE, self.distanceSpinBox.value)

    def deactivate(self) -> None:
        self.reset()

    def onApply(self) -> None:
        if self.scriptedEffect.confirmCurrentSegmentVisible():
            PreviewEffect.onApply(self)

    def options(self, editor: Any) -> tuple[Any, ...]:
        return editor.GetSelectedSegmentID(), self.scriptedEffect.doubleParameter(_DISTANCE)

    def newEdit(self) -> Snap:
        effect = self.scriptedEffect
        segmentID, distance = self.options(effect.parameterSetNode())
        return Snap(effect.sourceVolumeImageData(), segmentID, effect.selectedSegmentLabelmap(), distance)
