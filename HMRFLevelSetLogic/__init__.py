"""Training-free segmentation of CT and MRI volumes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import Cancelled, InputError
from .settings import Settings

if TYPE_CHECKING:
    from .pipeline import segment
    from .result import Result

__version__ = "0.1.0"
__all__ = ["Cancelled", "InputError", "Result", "Settings", "segment"]

# Loaded on first use, so that `--help` and Slicer's start-up do not wait for NumPy and SciPy.
_LAZY = {
    "segment": ".pipeline",
    "Result": ".result",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name], __name__), name)
