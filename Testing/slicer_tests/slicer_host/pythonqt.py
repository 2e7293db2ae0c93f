"""PySide6 behind PythonQt's rules, and stricter where PythonQt would only print a message.

A property is an attribute and hides its getter. No new attribute can be set. Signals are named by their exact
signature. A slot gets as many of the signal's arguments as it declares. Enums are integers on their class.
"""

import enum
import inspect
import types

from PySide6 import QtCore, QtGui, QtUiTools, QtWidgets

STAND_INS = {}


def stand_in(cls):
    STAND_INS[cls.__name__] = cls
    return cls


class _Enum(int):
    member = None

    def __or__(self, other):
        return wrap(self.member | other.member)


def wrap(value):
    if isinstance(value, enum.Enum):
        number = _Enum(value.value)
        number.member = value
        return number
    if isinstance(value, list):
        return [wrap(each) for each in value]
    is_qt = isinstance(value, QtCore.QObject) or type(value).__module__.startswith("PySide6")
    return _Instance(value) if is_qt else value


def unwrap(value):
    if isinstance(value, _Enum):
        return value.member
    return object.__getattribute__(value, "_real") if isinstance(value, _Instance) else value


def _callable(function):
    return lambda *arguments: wrap(function(*map(unwrap, arguments)))


def _property(real, name):
    if not isinstance(real, QtCore.QObject):
        return None
    index = real.metaObject().indexOfProperty("objectName" if name == "name" and not hasattr(real, "name") else name)
    return real.metaObject().property(index) if index >= 0 else None


class _Instance:
    __slots__ = ("_real",)

    def __init__(self, real):
        object.__setattr__(self, "_real", real)

    def __getattr__(self, name):
        if found := _property(self._real, name):
            return wrap(self._real.property(found.name()))
        member = None if name.startswith("_") else getattr(self._real, name, None)
        if not callable(member) or isinstance(member, QtCore.SignalInstance):
            raise AttributeError(f"{type(self._real).__name__} has no attribute named '{name}'")
        return _callable(member)

    def __setattr__(self, name, value):
        found = _property(self._real, name)
        if not (found and found.isWritable() and self._real.setProperty(found.name(), unwrap(value))):
            raise AttributeError(f"{type(self._real).__name__}.{name} cannot be set to {value!r}")

    def connect(self, signature, slot):
        # Signatures with VTK classes cannot be declared in PySide6, so a stand-in lists them.
        name = getattr(self._real, "_SIGNALS", {}).get(signature)
        if name is None and self._real.metaObject().indexOfSignal(signature) < 0:
            raise AttributeError(f"{type(self._real).__name__} has no signal {signature}")
        offered = 0 if signature.endswith("()") else signature.count(",") + 1
        parameters = inspect.signature(slot).parameters.values()
        if len(parameters) > offered:
            raise TypeError(f"{slot} takes more arguments than {signature} gives")
        signal = getattr(self._real, name or signature.partition("(")[0])
        made = signal.connect(lambda *arguments: slot(*map(wrap, arguments[: len(parameters)])))
        vars(self._real).setdefault("_connections", {})[signature, slot] = made
        return True

    def disconnect(self, signature, slot):
        return QtCore.QObject.disconnect(self._real._connections.pop((signature, slot)))


class Class:
    def __init__(self, real):
        self._real = real

    def __call__(self, *arguments):
        return _callable(self._real)(*arguments)

    def __getattr__(self, name):
        member = getattr(self._real, name)
        return _callable(member) if callable(member) else wrap(member)


class QUiLoader(QtUiTools.QUiLoader):
    def createWidget(self, className, parent=None, name=""):
        if className not in STAND_INS:
            return super().createWidget(className, parent, name)
        widget = STAND_INS[className](parent)
        widget.setObjectName(name)
        return widget

    def load(self, file):
        form = super().load(file)
        # Qt takes a misspelt property for a new, dynamic one.
        for widget in form.findChildren(QtWidgets.QWidget):
            for name in (bytes(each.data()).decode() for each in widget.dynamicPropertyNames()):
                if not name.startswith("_"):
                    raise AttributeError(f"{widget.objectName()} has no property {name}")
        return form


class QFileDialog:
    """Answers with the next of `_answers`. PythonQt returns the name alone, where PySide6 adds the filter."""

    _answers = []

    @classmethod
    def getOpenFileName(cls, parent, caption, directory, filter):
        return str(cls._answers.pop(0))

    getSaveFileName = getOpenFileName


def qt_module():
    def find(name):
        if name in ("QUiLoader", "QFileDialog"):
            return Class(globals()[name])
        for module in (QtCore, QtGui, QtWidgets):
            if name.startswith("Q") and hasattr(module, name):
                return Class(getattr(module, name))
        raise AttributeError(f"module 'qt' has no attribute '{name}'")

    module = types.ModuleType("qt")
    module.__getattr__ = find
    return module


def stored(kind, name, default, on_change=None):
    """A Qt property of a stand-in."""

    def write(self, value):
        setattr(self, f"_{name}", value)
        if on_change:
            getattr(self, on_change)()

    return QtCore.Property(kind, lambda self: getattr(self, f"_{name}", default), write)
