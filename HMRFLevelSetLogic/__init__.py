"""Training-free segmentation of CT and MRI volumes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import Cancelled, InputError
from .settings import Settings

if TYPE_CHECKING:
    from .engine.pipeline import segment
    from .files.meshes import write_points, write_surface
    from .measure.pores import find_pores
    from .measure.scores import evaluate
    from .measure.surfaces import surface
    from .report.page import report_html
    from .report.preview import preview_png
    from .result import Result

__version__ = "0.1.0"
__all__ = ["Cancelled", "InputError", "Result", "Settings", "segment"]
__all__ += ["evaluate", "find_pores", "preview_png", "report_html", "surface", "write_points", "write_surface"]

# Loaded on first use, so that `--help` and Slicer's start-up do not wait for NumPy and SciPy.
_LAZY = {
    "segment": ".engine.pipeline",
    "Result": ".result",
    "evaluate": ".measure.scores",
    "find_pores": ".measure.pores",
    "preview_png": ".report.preview",
    "report_html": ".report.page",
    "surface": ".measure.surfaces",
    "write_points": ".files.meshes",
    "write_surface": ".files.meshes",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name], __name__), name)
