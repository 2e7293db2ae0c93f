"""Slicer's own CLI runner, given a module description.

Python has no wrapped way to load the XML, so this calls the C++ symbols of the pinned Linux wheel, which uses the old
`std::string` ABI.
"""

import ctypes
import sys
from pathlib import Path

import slicer
import slicer_core

_FOLDER = Path(slicer_core.__file__).parent


def _call(library, symbol, *arguments):
    function = getattr(ctypes.CDLL(str(_FOLDER / library)), symbol)
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function(*arguments))


def _string(text):
    string, allocator = ctypes.byref(ctypes.c_void_p()), ctypes.byref(ctypes.c_char())
    _call("libvtkSlicerBaseLogic.so", "_ZNSsC1ISaIcEEEPKcRKS0_", string, str(text).encode(), allocator)
    return string


def cli_logic(script):
    logic = slicer.vtkSlicerCLIModuleLogic()
    address = ctypes.c_void_p(int(logic.GetAddressAsString("vtkSlicerCLIModuleLogic").removeprefix("Addr="), 16))
    description = _call(
        "libvtkSlicerBaseLogic.so", "_ZNK23vtkSlicerCLIModuleLogic27GetDefaultModuleDescriptionEv", address
    )
    parser = "third_party.libs/libModuleDescriptionParser.so"
    xml = _string(script.with_suffix(".xml").read_text(encoding="utf-8"))
    _call(
        parser,
        "_ZN23ModuleDescriptionParser5ParseERKSsR17ModuleDescription",
        ctypes.byref(ctypes.c_char()),
        xml,
        description,
    )
    for setter, value in (("7SetType", "CommandLineModule"), ("11SetLocation", sys.executable), ("9SetTarget", script)):
        _call(parser, f"_ZN17ModuleDescription{setter}ERKSs", description, _string(value))
    return logic
