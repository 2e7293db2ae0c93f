"""The scene and its logics, and stand-ins for the application and its module manager."""

import sys
import tempfile
import time
import types
from pathlib import Path

import slicer
import vtk
from PySide6 import QtCore, QtWidgets

from . import pythonqt, scripted, segment_editor, widgets
from .cli_runner import cli_logic
from .pythonqt import stored, wrap

_LOGICS = {
    "colors": slicer.vtkSlicerColorLogic,
    "volumes": slicer.vtkSlicerVolumesLogic,
    "terminologies": slicer.vtkSlicerTerminologiesModuleLogic,
    "segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    "markups": slicer.vtkSlicerMarkupsLogic,
    "plots": slicer.vtkSlicerPlotsLogic,
}


class qSlicerAbstractCoreModule(QtCore.QObject):
    path = stored(str, "path", "")

    def __init__(self, logic=None, widget=None):
        super().__init__()
        self._logic, self._widget = logic, widget

    def logic(self):
        return self._logic


class qSlicerAbstractModule(qSlicerAbstractCoreModule):
    def widgetRepresentation(self):
        return self._widget


class qSlicerScriptedLoadableModule(qSlicerAbstractModule):
    title = stored(str, "title", "")
    helpText = stored(str, "helpText", "")
    acknowledgementText = stored(str, "acknowledgementText", "")
    categories = stored("QStringList", "categories", [])
    dependencies = stored("QStringList", "dependencies", [])
    contributors = stored("QStringList", "contributors", [])


class qSlicerScriptedLoadableModuleWidget(QtWidgets.QWidget):
    isEntered = stored(bool, "isEntered", False)

    def self(self):
        return self._python

    def enter(self):
        self._isEntered = True
        self._python.enter()

    def exit(self):
        self._isEntered = False
        self._python.exit()

    def reload(self):
        """Sets up a new Python widget, and does not enter it."""
        self._python = self._kind(wrap(self))
        self._python.setup()


class qMRMLThreeDView(QtCore.QObject):
    """Slicer's own camera node, looking from the front at a box round the scene's segmentations and models."""

    def __init__(self):
        super().__init__()
        self._camera = slicer.vtkMRMLCameraNode()
        self._camera.SetPosition(0, 500, 0)
        self._camera.SetViewUp(0, 0, 1)

    def cameraNode(self):
        return self._camera

    def resetFocalPoint(self):
        """As CTK does it: the camera turns, and does not move."""
        bounds, camera = self._renderer().ComputeVisiblePropBounds(), self._camera.GetCamera()
        camera.SetFocalPoint([(low + high) / 2 for low, high in zip(bounds[::2], bounds[1::2], strict=True)])
        camera.OrthogonalizeViewUp()

    def resetCamera(self, rotation, translation, distance):
        self._camera.Reset(rotation, translation, distance, self._renderer())

    def _renderer(self):
        renderer = vtk.vtkRenderer()
        for node in slicer.mrmlScene.GetNodes():
            if node.IsA("vtkMRMLSegmentationNode") or node.IsA("vtkMRMLModelNode"):
                bounds, box = [0.0] * 6, vtk.vtkCubeAxesActor()
                node.GetRASBounds(bounds)
                box.SetBounds(bounds)
                renderer.AddActor(box)
        return renderer


class qMRMLThreeDWidget(QtCore.QObject):
    def __init__(self):
        super().__init__()
        self._view = qMRMLThreeDView()

    def threeDView(self):
        return self._view


class qSlicerLayoutManager(QtCore.QObject):
    """The layout is that of the scene's layout node, which Slicer's own logics change too."""

    layout = QtCore.Property(int, lambda self: self._node().GetViewArrangement())
    threeDViewCount = QtCore.Property(int, lambda self: 1)

    def __init__(self):
        super().__init__()
        self._threeD = qMRMLThreeDWidget()

    def threeDWidget(self, index):
        return [self._threeD][index]

    def setLayout(self, layout):
        self._node().SetViewArrangement(layout)

    def mrmlSliceLogics(self):
        return vtk.vtkCollection()

    def _node(self):
        scene = slicer.mrmlScene
        return scene.GetFirstNodeByClass("vtkMRMLLayoutNode") or scene.AddNewNodeByClass("vtkMRMLLayoutNode")


class qSlicerModuleFactoryManager(QtCore.QObject):
    def __init__(self, host):
        super().__init__()
        self._host, self._files = host, {}

    def registerModule(self, file):
        if file.isFile():
            self._files[file.baseName()] = Path(file.filePath())

    def isRegistered(self, name):
        return name in self._files

    def isLoaded(self, name):
        return hasattr(slicer.modules, name.lower())

    def loadModules(self, names):
        for name in names:
            self._host.load_file(self._files[name])
        return True


class qSlicerModuleManager(QtCore.QObject):
    def __init__(self, host):
        super().__init__()
        self._factory = qSlicerModuleFactoryManager(host)

    def factoryManager(self):
        return self._factory

    def module(self, name):
        return getattr(slicer.modules, name.lower())


class qSlicerModuleSelectorToolBar(QtCore.QObject):
    def selectModule(self, name):
        self._selected = name


class qSlicerMainWindow(QtCore.QObject):
    def __init__(self):
        super().__init__(objectName="qSlicerMainWindow")
        self._selector = qSlicerModuleSelectorToolBar()

    def moduleSelector(self):
        return self._selector


class qSlicerCommandOptions(QtCore.QObject):
    runPythonAndExit = stored(bool, "runPythonAndExit", False)


class qSlicerApplication(QtCore.QObject):
    temporaryPath = stored(str, "temporaryPath", "")

    def __init__(self, host):
        super().__init__()
        self._host, self._manager = host, qSlicerModuleManager(host)
        self._window, self._options = qSlicerMainWindow(), qSlicerCommandOptions()
        self._layouts = qSlicerLayoutManager()

    def moduleManager(self):
        return self._manager

    def layoutManager(self):
        return self._layouts

    def topLevelWidgets(self):
        return [self._window]

    def commandOptions(self):
        return self._options

    def exit(self, status):
        self._host.exit_status = status

    def processEvents(self):
        QtWidgets.QApplication.processEvents()
        for _ in range(100):  # each call serves one request of the CLI thread
            self._host.application_logic.ProcessModified()


def _provide(name, **members):
    sys.modules[name] = module = types.ModuleType(name)
    vars(module).update(members)


class Host:
    """One for each process. Leaving it stops the CLI thread and removes the temporary folder."""

    def __init__(self):
        self.exit_status = None
        self.errors = []  # what the application would log as critical
        self._widgets = []  # their selectors observe the scene for good
        self._qt = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
        self._folder = tempfile.TemporaryDirectory()
        self.temporary = Path(self._folder.name, "Slicer tëmp")
        self.temporary.mkdir()
        self._start_scene()
        application = qSlicerApplication(self)
        application.setProperty("temporaryPath", str(self.temporary))
        slicer.app = wrap(application)
        slicer.qSlicerSegmentEditorAbstractEffect = segment_editor.qSlicerSegmentEditorAbstractEffect
        sys.modules["qt"] = pythonqt.qt_module()
        _provide("ctk", ctkSliderWidget=pythonqt.Class(widgets.ctkSliderWidget))
        _provide("slicer.i18n", tr=scripted.tr, translate=scripted.translate)
        _provide(
            "slicer.ScriptedLoadableModule", **{n: c for n, c in vars(scripted).items() if n.startswith("Scripted")}
        )
        _provide("SampleData", SampleDataLogic=scripted.SampleDataLogic)
        _provide(
            "SegmentEditorEffects",
            AbstractScriptedSegmentEditorEffect=segment_editor.AbstractScriptedSegmentEditorEffect,
        )
        effect = pythonqt.Class(segment_editor.qSlicerSegmentEditorScriptedEffect)
        _provide("qSlicerSegmentationsEditorEffectsPythonQt", qSlicerSegmentEditorScriptedEffect=effect)

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self.application_logic.TerminateProcessingThread()
        self._folder.cleanup()

    def _start_scene(self):
        slicer.mrmlScene = scene = slicer.vtkMRMLScene()
        slicer.modules = types.SimpleNamespace()
        scene.RegisterNodeClass(slicer.vtkMRMLCommandLineModuleNode())
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
        self.application_logic = logic = slicer.vtkSlicerApplicationLogic()
        logic.SetMRMLScene(scene)
        logic.SetTemporaryPath(str(self.temporary))
        self._remote, self._data = slicer.vtkMRMLRemoteIOLogic(), slicer.vtkDataIOManagerLogic()
        self._remote.SetMRMLScene(scene)
        self._remote.GetCacheManager().SetRemoteCacheDirectory(str(Path(self._folder.name, "cache")))
        self._data.SetMRMLApplicationLogic(logic)
        self._data.SetAndObserveDataIOManager(self._remote.GetDataIOManager())
        logic.SetMRMLSceneDataIO(scene, self._remote, self._data)
        for name, kind in _LOGICS.items():
            self._add_module(name, kind())
        scene.AddObserver(scene.NodeAddedEvent, self._watch_hidden_segmentation)
        logic.CreateProcessingThread()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _watch_hidden_segmentation(self, scene, event, node):
        """A hidden node gets no subject hierarchy item, which the Segmentations plugin looks for on each change."""
        if node.IsA("vtkMRMLSegmentationNode") and node.GetHideFromEditors():
            kind = slicer.vtkSegmentation
            for change in (kind.SegmentAdded, kind.SegmentRemoved, kind.SegmentModified, node.DisplayModifiedEvent):
                node.AddObserver(change, self._miss_hierarchy_item)

    def _miss_hierarchy_item(self, node, event):
        if slicer.mrmlScene.IsNodePresent(node):
            self.errors.append(f"no subject hierarchy item for {node.GetName()}")

    def _add_module(self, name, logic):
        logic.SetMRMLApplicationLogic(self.application_logic)
        logic.SetMRMLScene(slicer.mrmlScene)
        self.application_logic.SetModuleLogic(name.capitalize(), logic)
        setattr(slicer.modules, name.lower(), wrap(qSlicerAbstractCoreModule(logic)))

    def load_folder(self, folder):
        """What Slicer does with a module path: every Python file directly in it is a module."""
        for path in sorted(Path(folder).glob("*.py")):
            self.load_file(path)

    def load_file(self, path):
        if path.read_bytes().startswith(b"#!"):
            self._add_module(path.stem, cli_logic(path))
            return
        sys.path.append(str(path.parent))
        module = qSlicerScriptedLoadableModule()
        module.setProperty("path", str(path))
        getattr(scripted.load_source(path.stem, path), path.stem)(wrap(module)).setup()
        setattr(slicer.modules, path.stem.lower(), wrap(module))

    def open_module(self, name):
        """Creates and enters the module's widget."""
        parent = qSlicerScriptedLoadableModuleWidget()
        QtWidgets.QVBoxLayout(parent).setContentsMargins(0, 0, 0, 0)
        parent._kind = getattr(sys.modules[name], f"{name}Widget")
        self._widgets.append(parent)
        parent.reload()
        parent.show()
        parent.enter()
        return parent.self()

    def open_segment_editor(self):
        editor = segment_editor.qMRMLSegmentEditorWidget(self.application_logic)
        parent = qSlicerScriptedLoadableModuleWidget()
        parent._python = types.SimpleNamespace(editor=wrap(editor))
        slicer.modules.segmenteditor = wrap(qSlicerAbstractModule(widget=parent))
        return editor

    def wait_until(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError
            slicer.app.processEvents()
            time.sleep(0.01)
