"""Training-free segmentation of CT and MRI volumes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import Cancelled, InputError
from .settings import Settings

if TYPE_CHECKING:
    from .files.meshes import write_points, write_surface
    from .files.preview import preview_png
    from .files.report import report_html
    from .measure.pores import find_pores
    from .measure.scores import evaluate
    from .measure.surfaces import surface
    from .pipeline import segment
    from .result import Result

__version__ = "0.1.0"
__all__ = ["Cancelled", "InputError", "Result", "Settings", "segment"]
__all__ += ["evaluate", "find_pores", "preview_png", "report_html", "surface", "write_points", "write_surface"]

# Loaded on first use, so that `--help` and Slicer's start-up do not wait for NumPy and SciPy.
_LAZY = {
    "segment": ".pipeline",
    "Result": ".result",
    "evaluate": ".measure.scores",
    "find_pores": ".measure.pores",
    "preview_png": ".files.preview",
    "report_html": ".files.report",
    "surface": ".measure.surfaces",
    "write_points": ".files.meshes",
    "write_surface": ".files.meshes",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name], __name__), name)
