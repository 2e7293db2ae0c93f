"""Libraries that Slicer does not bundle."""

from importlib import import_module
from typing import Any

from ..errors import InputError


def library(name: str, purpose: str, package: str = "HMRFLevelSet") -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the Python package {name}, which is not installed here. "
            f"Use the hmrf-levelset command after `pip install {package}`, outside Slicer"
        ) from error
