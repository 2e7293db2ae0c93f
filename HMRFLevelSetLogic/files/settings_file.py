"""The settings file that `--settings` and the Slicer panel share."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..presets import PRESETS
from ..settings import Settings
from .staging import whole_file

FORMAT_VERSION = 1
_MAX_BYTES = 16 << 20


def save_settings(path: str | os.PathLike, settings: Settings, preset: str | None = None) -> None:
    """Stores every value that the method uses, so that a later change of a default or preset changes nothing."""
    document = {"format_version": FORMAT_VERSION, "preset": preset, "settings": settings.applicable()}
    with whole_file(Path(path)) as temporary:
        temporary.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")


def load_preset_and_settings(path: str | os.PathLike) -> tuple[str | None, Settings]:
    """The preset that the file names, and the settings with the file's values laid over it."""
    try:
        if os.path.getsize(path) > _MAX_BYTES:
            raise InputError("it is too large for a settings file")
        preset, values = _interpret(json.loads(Path(path).read_bytes(), object_pairs_hook=_plain_keys))
        return preset, Settings.preset(preset or "general", **values)
    except OSError as error:
        raise InputError(f"cannot read the settings file {path}: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error


def _plain_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Accepts a key as it is spelled on the command line, and refuses one given twice."""
    entries: dict[str, Any] = {}
    for typed, value in pairs:
        key = typed.strip().lower().replace("-", "_").replace(" ", "_")
        if key in entries:
            raise InputError(f"{typed} is given twice; keep one")
        entries[key] = value
    return entries


def _interpret(document: Any) -> tuple[str | None, dict[str, Any]]:
    if not isinstance(document, dict) or not isinstance(document.get("settings", {}), dict):
        raise InputError('expected an object such as {"preset": "brain-t1", "settings": {"method": "hmrf"}}')
    version = document.pop("format_version", FORMAT_VERSION)
    if version not in (FORMAT_VERSION, str(FORMAT_VERSION)):
        raise InputError(f"format_version is {version!r}, but this release reads {FORMAT_VERSION}; update the program")
    preset = document.pop("preset", None)
    if preset is not None and str(preset).lower() not in PRESETS:
        raise InputError(f"there is no preset {preset!r}; choose from {', '.join(PRESETS)}")
    values = document.pop("settings", {})
    if "program_version" in document:
        # A run record. What was asked for repeats that run, and still adapts to another scan.
        values, document = document.get("requested_settings", values), {}
        if not isinstance(values, dict):
            raise InputError("requested_settings must be an object")
    for name in values.keys() & document.keys():
        raise InputError(f"{name} is given twice; keep one")
    return preset and preset.lower(), document | values
