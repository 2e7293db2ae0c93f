"""Stand-ins for the CTK and qMRML widgets in the form."""

import slicer
import vtk
from PySide6 import QtCore, QtWidgets
from PySide6.QtCore import Qt

from .pythonqt import stand_in, stored

_SURFACE = "Closed surface"


def _fold(widget, collapsed):
    widget.setMaximumHeight(widget.contentsMargins().top() if collapsed else 16777215)
    # CTK hides the contents. Disabling them keeps each child's own visibility, and is as deaf to clicks.
    for child in widget.findChildren(QtWidgets.QWidget, options=Qt.FindDirectChildrenOnly):
        child.setEnabled(not collapsed)


@stand_in
class ctkCollapsibleButton(QtWidgets.QAbstractButton):
    collapsed = stored(bool, "collapsed", False, "_update")

    def __init__(self, parent=None):
        super().__init__(parent)
        self.setContentsMargins(0, 24, 0, 0)
        self.clicked.connect(lambda: self.setProperty("collapsed", not self.collapsed))

    def _update(self):
        _fold(self, self.collapsed)

    def showEvent(self, event):
        self._update()

    def hitButton(self, point):
        return point.y() < 24

    def paintEvent(self, event):
        option = QtWidgets.QStyleOptionButton()
        option.initFrom(self)
        option.rect.setHeight(24)
        painter = QtWidgets.QStylePainter(self)
        painter.drawControl(QtWidgets.QStyle.CE_PushButtonBevel, option)
        painter.drawText(8, 17, f"{'▸' if self.collapsed else '▾'}  {self.text()}")


@stand_in
class ctkCollapsibleGroupBox(QtWidgets.QGroupBox):
    pass


@stand_in
class qMRMLWidget(QtWidgets.QWidget):
    pass


@stand_in
class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Like the real one, it selects the first node to arrive, and a neighbour when the current node is removed.

    It also refills itself after an import or a close, when the scene has already stopped batch processing.
    """

    nodeTypes = stored("QStringList", "nodeTypes", [])
    showChildNodeTypes = stored(bool, "showChildNodeTypes", True)
    noneEnabled = stored(bool, "noneEnabled", False)
    noneDisplay = stored(str, "noneDisplay", "None")
    addEnabled = stored(bool, "addEnabled", True)
    removeEnabled = stored(bool, "removeEnabled", True)
    renameEnabled = stored(bool, "renameEnabled", False)
    _changed = QtCore.Signal(object)
    _SIGNALS = {"currentNodeChanged(vtkMRMLNode*)": "_changed"}

    def __init__(self, parent=None):
        super().__init__(parent)
        self._nodes = []
        self._box = QtWidgets.QComboBox()
        self._box.setSizeAdjustPolicy(QtWidgets.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self._box.currentIndexChanged.connect(lambda: self._changed.emit(self.currentNode()))
        layout = QtWidgets.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._box)

    def setMRMLScene(self, scene):
        if self.noneEnabled:
            self._nodes.append(None)
            self._box.addItem(self.noneDisplay)
        self._refill(scene, "")
        scene.AddObserver(scene.EndImportEvent, self._refill)
        scene.AddObserver(scene.EndCloseEvent, self._refill)
        scene.AddObserver(scene.NodeAddedEvent, self._add, 10.0)
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, self._remove, -10.0)

    def currentNode(self):
        return self._nodes[self._box.currentIndex()] if self._box.currentIndex() >= 0 else None

    def setCurrentNode(self, node):
        self._box.setCurrentIndex(self._nodes.index(node) if node in self._nodes else -1)

    def _refill(self, scene, event):
        self._box.setCurrentIndex(0 if self.noneEnabled else -1)
        for node in filter(None, self._nodes[::-1]):
            self._remove(scene, event, node)
        for node in list(scene.GetNodes()):
            self._add(scene, event, node)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _add(self, scene, event, node):
        if scene.IsImporting():
            return
        exact = node.GetClassName() in self.nodeTypes
        if (exact or self.showChildNodeTypes and any(map(node.IsA, self.nodeTypes))) and not node.GetHideFromEditors():
            self._nodes.append(node)
            self._box.addItem(node.GetName())

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _remove(self, scene, event, node):
        if node in self._nodes and not scene.IsClosing():
            index = self._nodes.index(node)
            del self._nodes[index]
            self._box.removeItem(index)


@stand_in
class qMRMLCheckableNodeComboBox(qMRMLNodeComboBox):
    checkedNodesChanged = QtCore.Signal()

    def __init__(self, parent=None):
        super().__init__(parent)
        self._checked = set()
        self._box.setPlaceholderText("None")

    def _refill(self, scene, event):
        self._checked.clear()
        super()._refill(scene, event)
        self.checkedNodesChanged.emit()

    def checkedNodes(self):
        return tuple(node for node in self._nodes if node in self._checked)

    def setCheckState(self, node, check):
        if node in self._nodes and (node in self._checked) != (check == Qt.Checked):
            self._checked ^= {node}
            self._box.setPlaceholderText(", ".join(each.GetName() for each in self.checkedNodes()) or "None")
            self.checkedNodesChanged.emit()


@stand_in
class ctkSliderWidget(QtWidgets.QWidget):
    minimum = stored(float, "minimum", 0.0, "_update")
    maximum = stored(float, "maximum", 99.0, "_update")
    singleStep = stored(float, "singleStep", 1.0, "_update")
    pageStep = stored(float, "pageStep", 10.0)
    value = QtCore.Property(float, lambda self: self._box.value(), lambda self, value: self._box.setValue(value))
    _changed = QtCore.Signal(float)
    _SIGNALS = {"valueChanged(double)": "_changed"}

    def __init__(self, parent=None):
        super().__init__(parent)
        self._slider, self._box = QtWidgets.QSlider(Qt.Horizontal), QtWidgets.QDoubleSpinBox()
        self._slider.valueChanged.connect(lambda steps: self._box.setValue(steps * self.singleStep))
        self._box.valueChanged.connect(self._follow)
        layout = QtWidgets.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._slider)
        layout.addWidget(self._box)

    def _update(self):
        self._box.setRange(self.minimum, self.maximum)
        self._slider.setRange(round(self.minimum / self.singleStep), round(self.maximum / self.singleStep))

    def _follow(self, value):
        with QtCore.QSignalBlocker(self._slider):
            self._slider.setValue(round(value / self.singleStep))
        self._changed.emit(value)


@stand_in
class qMRMLSegmentationShow3DButton(QtWidgets.QPushButton):
    def __init__(self, parent=None):
        super().__init__("Show 3D", parent)
        self._node = None
        self.setCheckable(True)
        self.toggled.connect(self._toggle)

    def setSegmentationNode(self, node):
        assert node is None or isinstance(node, slicer.vtkMRMLSegmentationNode)
        self._node = node
        with QtCore.QSignalBlocker(self):
            self.setChecked(node is not None and node.GetSegmentation().ContainsRepresentation(_SURFACE))

    def _toggle(self):
        if self.isChecked():
            self._node.CreateClosedSurfaceRepresentation()
        else:
            self._node.RemoveClosedSurfaceRepresentation()
