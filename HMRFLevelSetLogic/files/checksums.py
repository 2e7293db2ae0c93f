"""Identifies files by their content."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def checksum(path: Path) -> str:
    """The SHA-256 of a file, as `sha256sum` prints it. A folder's covers the names and contents of its files."""
    if path.is_dir():
        return checksum_of_value(sorted((each.relative_to(path).as_posix(), checksum(each)) for each in _files(path)))
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksum_of_value(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def is_empty(path: Path) -> bool:
    """Whether a file or folder is absent, or holds no byte."""
    return not any(each.stat().st_size for each in _files(path))


def last_change(path: Path) -> float:
    return max((each.stat().st_mtime for each in _files(path)), default=0.0)


def _files(path: Path) -> Iterable[Path]:
    """Without those that file managers leave in a folder that they show."""
    return (each for each in (path, *path.rglob("*")) if each.is_file() and each.name not in (".DS_Store", "Thumbs.db"))
