"""Training-free segmentation of CT and MRI volumes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import Cancelled as Cancelled
from .errors import InputError as InputError
from .settings import Settings as Settings

if TYPE_CHECKING:
    # ruff: noqa: F401
    from .engine.pipeline import segment
    from .files.formats import ReadOptions
    from .files.meshes import write_points, write_surface
    from .files.read import read_volume
    from .files.results import write_labels
    from .measure.mesh import Mesh
    from .measure.morphometry import Morphometry
    from .measure.pores import Porosity, find_pores
    from .measure.scores import Score, evaluate
    from .measure.surfaces import surface
    from .report.page import report_html
    from .report.preview import preview_png
    from .result import Compartment, Flag, Result, TissueClass
    from .voxels.grid import Grid

__version__ = "0.2.0"

# Loaded on first use, so that `--help` and Slicer's start-up do not wait for NumPy and SciPy.
_MODULES = {
    ".engine.pipeline": "segment",
    ".files.meshes": "write_points write_surface",
    ".files.formats": "ReadOptions",
    ".files.read": "read_volume",
    ".files.results": "write_labels",
    ".measure.morphometry": "Morphometry",
    ".measure.mesh": "Mesh",
    ".measure.pores": "Porosity find_pores",
    ".measure.scores": "Score evaluate",
    ".measure.surfaces": "surface",
    ".report.page": "report_html",
    ".report.preview": "preview_png",
    ".result": "Compartment Flag Result TissueClass",
    ".voxels.grid": "Grid",
}
_LAZY = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = ["Cancelled", "InputError", "Settings", *_LAZY]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name], __name__), name)
