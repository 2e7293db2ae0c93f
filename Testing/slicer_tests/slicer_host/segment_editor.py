"""Stand-ins for the Segment Editor's Qt side, over its real logic: masking, overwriting and undo are Slicer's own."""

import sys
from pathlib import Path

import slicer
from PySide6 import QtCore, QtWidgets

from .pythonqt import stored, wrap
from .scripted import load_source

REGISTERED = {}


class qSlicerSegmentEditorAbstractEffect(QtCore.QObject):
    ModificationModeSet = slicer.vtkSlicerSegmentEditorLogic.ModificationModeSet
    ModificationModeAdd = slicer.vtkSlicerSegmentEditorLogic.ModificationModeAdd
    name = stored(str, "name", "")
    title = stored(str, "title", "")
    perSegment = stored(bool, "perSegment", True)
    showEffectCursorInSliceView = stored(bool, "showEffectCursorInSliceView", True)

    def __init__(self, parent):
        super().__init__(parent)
        self._logic = None
        self._frame = QtWidgets.QFrame()
        self._form = QtWidgets.QFormLayout(self._frame)

    def addOptionsWidget(self, widget):
        self._form.addRow(widget)

    def addLabeledOptionsWidget(self, label, widget):
        self._form.addRow(label, widget)

    def parameterSetNode(self):
        return self._logic and self._logic.GetSegmentEditorNode()

    def doubleParameter(self, name):
        return float(self.parameterSetNode().GetAttribute(f"{self.name}.{name}"))

    def setParameter(self, name, value):
        node = self.parameterSetNode()
        node.DisableModifiedEventOn()
        node.SetAttribute(f"{self.name}.{name}", f"{value:g}")
        node.DisableModifiedEventOff()
        node.InvokeCustomModifiedEvent(node.EffectParameterModified)

    def setParameterDefault(self, name, value):
        if self.parameterSetNode().GetAttribute(f"{self.name}.{name}") is None:
            self.setParameter(name, value)

    def confirmCurrentSegmentVisible(self):
        """For a hidden segment the application opens a modal dialog. This user clicks Cancel."""
        node = self.parameterSetNode()
        return int(node.GetSegmentationNode().GetDisplayNode().GetSegmentVisibility(node.GetSelectedSegmentID()))

    def sourceVolumeImageData(self):
        return self._logic.GetAlignedSourceVolume() if self._logic.UpdateAlignedSourceVolume() else None

    def selectedSegmentLabelmap(self):
        return self._logic.GetSelectedSegmentLabelmap() if self._logic.UpdateSelectedSegmentLabelmap() else None

    def saveStateForUndo(self):
        self._logic.SaveStateForUndo()

    def modifySegmentByLabelmap(self, node, segmentID, labelmap, mode):
        self._logic.ModifySegmentByLabelmap(node, segmentID, labelmap, mode, self.perSegment, False)


class qSlicerSegmentEditorScriptedEffect(qSlicerSegmentEditorAbstractEffect):
    def setPythonSource(self, path):
        folder, name = Path(path).parent.name, Path(path).stem
        module = sys.modules[folder] if hasattr(sys.modules.get(folder), name) else load_source(folder, path)
        self._python = getattr(module, name)(wrap(self))
        return True

    def self(self):
        return self._python


class AbstractScriptedSegmentEditorEffect:
    def __init__(self, scriptedEffect):
        self.scriptedEffect = scriptedEffect

    def register(self):
        REGISTERED[self.scriptedEffect.name] = self


class qMRMLSegmentEditorWidget(QtWidgets.QWidget):
    def __init__(self, application_logic):
        super().__init__()
        self._node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentEditorNode")
        self._logic = slicer.vtkSlicerSegmentEditorLogic()
        self._logic.SetMRMLScene(slicer.mrmlScene)
        self._logic.SetMRMLApplicationLogic(application_logic)
        self._logic.SetSegmentEditorNode(self._node)
        self._logic.SetSegmentationHistory(slicer.vtkSegmentationHistory())
        QtWidgets.QVBoxLayout(self)

    def setSegmentationNode(self, node):
        self._logic.SetSegmentationNode(node)
        if not self.currentSegmentID():  # the editor picks the first, hidden or not
            self.setCurrentSegmentID(node.GetSegmentation().GetNthSegmentID(0))

    def currentSegmentID(self):
        return self._logic.GetCurrentSegmentID()

    def setSourceVolumeNode(self, node):
        self._logic.SetSourceVolumeNode(node)

    def setCurrentSegmentID(self, segmentID):
        self._logic.SetCurrentSegmentID(segmentID)

    def undo(self):
        self._logic.Undo()

    def _paint(self, segmentID, labelmap):
        """One stroke of the Paint effect."""
        self._logic.SaveStateForUndo()
        node, add = self._node.GetSegmentationNode(), self._logic.ModificationModeAdd
        self._logic.ModifySegmentByLabelmap(node, segmentID, labelmap, add, True, False)

    def _activate(self, name):
        """Clones the registered effect and calls it as the editor does. Returns the Python effect."""
        clone = object.__getattribute__(REGISTERED[name].clone(), "_real")
        clone._logic, effect = self._logic, clone.self()
        effect.setupOptionsFrame()
        getattr(effect, "setMRMLDefaults", lambda: None)()
        self._node.AddObserver(self._node.EffectParameterModified, lambda *_: effect.updateGUIFromMRML())
        effect.updateGUIFromMRML()
        self.layout().addWidget(clone._frame)
        self.show()
        return effect
