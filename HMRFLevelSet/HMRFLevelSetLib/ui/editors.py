"""One editor for each setting, made from its definition in `PARAMETERS`."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import ctk
import qt
from slicer.i18n import tr as _

from HMRFLevelSetLogic.settings import Parameter

from ..scene.wording import translated


class Editor(ABC):
    """A label and a widget. `onEdit` gets the new value, which is None for "automatic"."""

    signal: str

    def __init__(self, parameter: Parameter, onEdit: Callable[[Any], None]) -> None:
        self.parameter, self._onEdit = parameter, onEdit
        pattern = _("{label} ({unit}):") if parameter.unit else _("{label}:")
        self.label = qt.QLabel(pattern.format(label=translated(parameter.label), unit=translated(parameter.unit)))
        self.widget = self._create()
        self.label.toolTip = self.widget.toolTip = translated(parameter.help)
        self.widget.connect(self.signal, self._edited)

    def show(self, value: Any) -> None:
        # Writing the value that is already there would disturb typing.
        if self._read() != value:
            wasBlocked = self.widget.blockSignals(True)
            self._write(value)
            self.widget.blockSignals(wasBlocked)

    def _edited(self) -> None:
        self._onEdit(self._read())

    @abstractmethod
    def _create(self) -> Any: ...

    @abstractmethod
    def _read(self) -> Any: ...

    @abstractmethod
    def _write(self, value: Any) -> None: ...


class _Switch(Editor):
    signal = "toggled(bool)"

    def _create(self) -> Any:
        return qt.QCheckBox()

    def _read(self) -> bool:
        return self.widget.checked

    def _write(self, value: bool) -> None:
        self.widget.checked = value


class _Choice(Editor):
    signal = "currentIndexChanged(int)"

    def _create(self) -> Any:
        self._values = [None] * (self.parameter.default is None) + list(self.parameter.choices)
        box = qt.QComboBox()
        for value in self._values:
            box.addItem(_("automatic") if value is None else translated(value))
        return box

    def _read(self) -> str | None:
        return self._values[self.widget.currentIndex]

    def _write(self, value: str | None) -> None:
        self.widget.currentIndex = self._values.index(value)


class _Number(Editor):
    """One step below the minimum stands for "automatic"."""

    def _create(self) -> Any:
        parameter = self.parameter
        if parameter.kind is int:
            box, step, self.signal = qt.QSpinBox(), 1, "valueChanged(int)"
        else:
            box, self.signal = qt.QDoubleSpinBox(), "valueChanged(double)"
            step = 10 ** min(0, math.floor(math.log10(parameter.maximum)) - 2)
            box.decimals = 4
        box.singleStep = step
        box.maximum = parameter.maximum
        box.minimum = parameter.minimum - (step if parameter.default is None else 0)
        if parameter.default is None:
            box.specialValueText = _("automatic")
        box.value = box.minimum
        return box

    def _read(self) -> float | None:
        return self.widget.value if self.widget.value >= self.parameter.minimum else None

    def _write(self, value: float | None) -> None:
        self.widget.value = self.widget.minimum if value is None else value


class Slider(Editor):
    """For a number that always has a value, and that people set by eye."""

    signal = "valueChanged(double)"

    def _create(self) -> Any:
        slider, parameter = ctk.ctkSliderWidget(), self.parameter
        slider.minimum, slider.maximum = parameter.minimum, parameter.maximum
        slider.singleStep = (parameter.maximum - parameter.minimum) / 20
        slider.pageStep = 2 * slider.singleStep
        return slider

    def _read(self) -> float:
        return self.widget.value

    def _write(self, value: float) -> None:
        self.widget.value = value


class _Numbers(Editor):
    signal = "textChanged(QString)"

    def _create(self) -> Any:
        edit = qt.QLineEdit()
        edit.placeholderText = _("automatic, or 10, 80.5, 200")
        return edit

    def _read(self) -> list[float] | str | None:
        """Text that is not a list of numbers is kept as it is, for `Settings` to refuse."""
        text = self.widget.text.strip(" ,;")
        # Beside spaces or semicolons, a comma between digits is a decimal mark or a thousands mark: no guessing.
        separator = r",?[;\s]+" if re.search(r"[;\s]", text) else ","
        try:
            numbers = [float(word) for word in re.split(separator, text)]
        except ValueError:
            return text or None
        return numbers if all(map(math.isfinite, numbers)) else text

    def _write(self, value: list[float] | str | None) -> None:
        self.widget.text = ", ".join(map(repr, value)) if isinstance(value, list) else value or ""


_EDITORS: dict[type, type[Editor]] = {bool: _Switch, str: _Choice, int: _Number, float: _Number, tuple: _Numbers}


def editorFor(parameter: Parameter, onEdit: Callable[[Any], None]) -> Editor:
    return _EDITORS[parameter.kind](parameter, onEdit)
