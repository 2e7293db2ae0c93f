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


def choose_result(panel, name):
    expand(panel.ui.outputsSection)
    choose(panel.ui.segmentationSelector, name)


def tick(selector, node):
    _reach(selector).setCheckState(node, Qt.Checked)


def type_in(widget, text):
    real = _reach(widget)
    if not hasattr(real, "selectAll"):
        real = real.findChild(QtWidgets.QAbstractSpinBox)
    real.selectAll()
    QTest.keyClicks(real, text)
    QTest.keyClick(real, Qt.Key_Return)


def click_row(table, row, modifier=Qt.NoModifier):
    real = _reach(table)
    QTest.mouseClick(real.viewport(), Qt.LeftButton, modifier, real.visualItemRect(real.item(row, 0)).center())


def rows(table):
    """The header and the cells, as the user reads them."""
    real = _reach(table)
    columns = range(real.columnCount())
    cells = ([real.item(row, column).text() for column in columns] for row in range(real.rowCount()))
    return [[real.horizontalHeaderItem(column).text() for column in columns], *cells]


def run(panel, button=None):
    """Clicks Apply, or another button that starts a task, and waits for its result."""
    click(button or panel.ui.applyButton)
    assert panel.task is not None, panel.ui.messageLabel.text
    return panel.task.wait()


def expand(section):
    if section.collapsed:
        click(section)
