"""Checks names against the source of one Slicer version, which the tests cannot do for themselves:

    python Testing/slicer_tests/check_names.py SLICER_SOURCE CTK_SOURCE

The tests prove that the extension uses only what the stand-ins and slicer-core offer. This proves that the stand-ins
offer only what the real classes expose to Python, and that the version has the methods that slicer-core has.
"""

import argparse
import ast
import inspect
import re
import sys
from pathlib import Path

import slicer
from PySide6 import QtCore, QtWidgets
from scenes import MODULE
from slicer_host import application, scripted, segment_editor, widgets

_SECTION = re.compile(r"^\s*((?:public|protected|private)(?: +(?:slots|Q_SLOTS))?|signals|Q_SIGNALS) *:", re.M)
_PYTHON_FILES = {"tr": "i18n.py", "translate": "i18n.py", "SampleDataLogic": "SampleData.py"}


class Source:
    def __init__(self, roots):
        self.paths = {path.name: path for root in roots for path in root.rglob("*.h")}
        for pattern in ("Modules/**/*.py", "Base/Python/slicer/*.py"):
            self.paths |= {path.name: path for path in roots[0].glob(pattern)}

    def text(self, name):
        return re.sub(r"//.*|/\*(?s:.*?)\*/", "", self.paths[name].read_text(encoding="utf-8", errors="replace"))

    def tree(self, name):
        return ast.parse(self.paths[name].read_bytes())

    def lineage(self, name):
        """The header of the class and of each base, and last the names of the Qt classes that they end in."""
        if f"{name}.h" not in self.paths:
            return [], [name]
        text = self.text(f"{name}.h")
        bases = re.search(rf"class\b[^;{{]*\b{name}\s*:([^{{]*)", text)
        headers, ends = [text], []
        for base in re.findall(r"public (\w+)", bases[1]) if bases else ():
            more, last = self.lineage(base)
            headers, ends = headers + more, ends + last
        return headers, ends

    def exposed(self, name):
        """What PythonQt offers of a class: properties, methods, signal signatures and enum values."""
        headers, ends = self.lineage(name)
        found = {"property": set(), "method": set(), "signal": set(), "enum": set()}
        for text in headers:
            found["property"] |= set(re.findall(r"Q_PROPERTY\([\w:*]+ (\w+)", text))
            found["method"] |= set(re.findall(r"Q_INVOKABLE [^(]*?(\w+)\(", text))
            for enum in re.findall(r"Q_ENUMS?\((\w+)\)", text):
                found["enum"] |= set(re.findall(r"\w+", "".join(re.findall(rf"enum {enum}\s*{{([^}}]*)", text))))
            parts = _SECTION.split(text)
            for section, body in zip(parts[1::2], parts[2::2], strict=True):
                for member, arguments in re.findall(r"(\w+)\(([^)]*)\)", body):
                    if section.lower() in ("public slots", "public q_slots"):
                        found["method"].add(member)
                    elif section.lower().endswith("signals"):
                        kinds = [each.split()[0] for each in arguments.replace("const ", "").split(",") if each]
                        found["signal"].add(f"{member}({','.join(kinds)})")
        for file in self.paths:
            if file.endswith("PythonQtDecorators.h"):
                found["method"] |= set(re.findall(rf"(\w+)\({name}\* ", self.text(file)))
        for end in ends:
            found["method"] |= set(dir(getattr(QtWidgets, end, None) or getattr(QtCore, end, object)))
        found["method"] -= found["property"]  # a property hides its getter
        return found


def classes_in(*modules):
    return [
        each
        for module in modules
        for each in vars(module).values()
        if getattr(each, "__module__", "") == module.__name__
    ]


def qt_stand_ins(source):
    for cls in classes_in(application, segment_editor, widgets):
        if not (isinstance(cls, type) and issubclass(cls, QtCore.QObject)):
            continue
        real = source.exposed(cls.__name__)
        for signature in getattr(cls, "_SIGNALS", ()):
            yield f"{cls.__name__}::{signature}", signature in real["signal"]
        for name, member in vars(cls).items():
            if name.startswith("_") or name in ("staticMetaObject", "hitButton", "showEvent", "paintEvent"):
                continue
            kinds = {QtCore.Property: "property", QtCore.Signal: "signal"}
            kind = kinds.get(type(member), "method" if callable(member) else "enum")
            yield f"{cls.__name__}::{name} ({kind})", (f"{name}()" if kind == "signal" else name) in real[kind]


def python_stand_ins(source):
    for each in (*classes_in(scripted), segment_editor.AbstractScriptedSegmentEditorEffect):
        name = each.__name__
        if each in (scripted.load_source, scripted.Sample):
            continue
        file = "ScriptedLoadableModule.py" if name.startswith("Scripted") else _PYTHON_FILES.get(name, f"{name}.py")
        (real,) = (node for node in source.tree(file).body if getattr(node, "name", "") == name)
        functions = {node.name: node for node in ast.walk(real) if isinstance(node, ast.FunctionDef)}
        for member in [each] if inspect.isfunction(each) else [getattr(each, key) for key in vars(each)]:
            if inspect.isfunction(member):
                function = functions.get(member.__name__)
                offered = {argument.arg for argument in function.args.args} if function else None
                yield member.__qualname__, offered is not None and set(inspect.signature(member).parameters) <= offered


def used_names(source):
    """Each `slicer.util` function and VTK-side name in the extension. A method must exist in every class in use."""
    text = "\n".join(path.read_text(encoding="utf-8") for path in MODULE.rglob("*.py"))
    functions = {getattr(node, "name", "") for node in source.tree("util.py").body}
    for name in set(re.findall(r"slicer\.util(?:\.| import )(\w+)", text)):
        yield f"slicer.util.{name}", name in functions
    named = set(re.findall(r"\bvtk(?:MRML|Slicer|Segment|Oriented)\w*", text))
    named = {re.sub(r"(?<=Node)(Singleton|Rainbow)$", "", name) for name in named}  # the IDs of Slicer's own nodes
    # Classes whose objects the extension gets from other objects.
    named |= {"vtkMRMLCommandLineModuleNode", "vtkSlicerCLIModuleLogic", "vtkSlicerPlotsLogic", "vtkMRMLTableNode"}
    named |= {"vtkMRMLSegmentEditorNode", "vtkMRMLSegmentationDisplayNode", "vtkMRMLScriptedModuleNode"}
    named |= {"vtkSlicerMarkupsLogic", "vtkMRMLModelDisplayNode", "vtkMRMLColorLegendDisplayNode"}
    members = set(re.findall(r"\.([A-Z]\w+)", text))
    for cls in {base for name in named for base in getattr(slicer, name).__mro__ if "slicer" in base.__module__}:
        yield cls.__name__, f"{cls.__name__}.h" in source.paths
        header = "".join(source.lineage(cls.__name__)[0])
        for name in members & vars(cls).keys() - set(dir(slicer.vtkMRMLScene.__base__)):
            by_macro = rf"Macro\({re.sub(r'^[GS]et|O(n|ff)$', '', name)}\b"
            yield f"{cls.__name__}::{name}", bool(re.search(rf"\b{name}\b|{by_macro}", header))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sources", nargs=2, type=Path, metavar="SOURCE")
    source = Source(parser.parse_args().sources)
    results = dict(result for check in (qt_stand_ins, python_stand_ins, used_names) for result in check(source))
    missing = sorted(name for name, exists in results.items() if not exists)
    print(*(f"missing: {name}" for name in missing), f"{len(results)} names checked, {len(missing)} missing", sep="\n")
    sys.exit(bool(missing))
