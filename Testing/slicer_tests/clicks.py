"""What a user does with the mouse and the keyboard. Hidden and disabled widgets cannot be reached."""

from PySide6 import QtWidgets
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from slicer_host import unwrap


def _reach(widget):
    QtWidgets.QApplication.processEvents()
    real = unwrap(widget)
    assert real.isVisible() and real.isEnabled(), f"{real.objectName()} is out of reach"
    return real


def click(widget):
    real = _reach(widget)
    real.activateWindow()
    QtWidgets.QApplication.processEvents()
    real.setFocus(Qt.MouseFocusReason)
    QTest.mouseClick(real, Qt.LeftButton, pos=QPoint(8, 10))


def choose(widget, text):
    real = _reach(widget)
    box = real if isinstance(real, QtWidgets.QComboBox) else real.findChild(QtWidgets.QComboBox)
    index = box.findText(text)
    assert index >= 0, f"there is no {text}"
    box.showPopup()
    box.view().setCurrentIndex(box.model().index(index, 0))
    QTest.keyClick(box.view(), Qt.Key_Return)


def tick(selector, node):
    _reach(selector).setCheckState(node, Qt.Checked)


def type_in(widget, text):
    real = _reach(widget)
    real.selectAll()
    QTest.keyClicks(real, text)
    QTest.keyClick(real, Qt.Key_Return)


def expand(section):
    if section.collapsed:
        click(section)
