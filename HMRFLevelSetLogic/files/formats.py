"""Tells formats apart, without loading any library."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

RAW_TYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64")
_ENDINGS = {
    "nifti": (".nii", ".nii.gz", ".hdr", ".hdr.gz"),
    "nrrd": (".nrrd", ".nhdr"),
    "metaimage": (".mha", ".mhd"),
    "tiff": (".tif", ".tiff"),
    "picture": (".png", ".bmp", ".jpg", ".jpeg"),
    "raw": (".raw", ".vol"),
    "dicom": (".dcm", ".ima"),
}
_ANY_ENDING = "|".join(re.escape(ending) for endings in _ENDINGS.values() for ending in endings)


@dataclass(frozen=True)
class ReadOptions:
    """What some files cannot say for themselves. Sizes are x, y, z, as scanners' reports give them."""

    spacing: tuple[float, ...] | None = None
    series: str | None = None
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    big_endian: bool = False
    header_bytes: int = 0


def format_of(path: Path) -> str | None:
    if path.is_dir():
        return "zarr" if any((path / name).is_file() for name in (".zattrs", ".zarray", "zarr.json")) else None
    for format, endings in _ENDINGS.items():
        if path.name.lower().endswith(endings):
            return format
    if not path.is_file() or path.name.upper() == "DICOMDIR":
        return None
    with open(path, "rb") as file:
        start = file.read(132)
    # Old DICOM files have no preamble, and begin with an element of group 8.
    return "dicom" if start[128:] == b"DICM" or re.match(rb"\x08\0[\0\1\5\x08]\0", start) else None


def without_ending(name: str) -> str:
    return re.sub(rf"(\.ome|\.seg)?({_ANY_ENDING}|\.zarr)$", "", name, flags=re.I)


def natural_order(path: Path) -> list[str | int]:
    """A sorting key that puts slice2 before slice10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(path).casefold()))]


def visible_files(folder: Path, below: bool = False) -> list[Path]:
    """A folder's files in natural order, and with `below` those of its subfolders."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if below and not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(found, key=natural_order)


def files_behind(path: Path) -> list[Path]:
    """Every file that a volume is read from: itself, a folder's slices, or a header and its data."""
    if path.is_dir():
        return visible_files(path, below=True)
    name = path.name.lower()
    if name.endswith((".hdr", ".hdr.gz")):
        stem = name.rpartition(".hdr")[0]
        return [path, *(each for each in visible_files(path.parent) if each.name.lower().startswith(f"{stem}.img"))]
    if name.endswith((".nhdr", ".mhd")):
        with open(path, "rb") as file:
            entry = re.search(rb"^(?:data ?file:|ElementDataFile *=) *(.+?)\s*$", file.read(1 << 20), re.M | re.I)
        if entry and entry[1].upper() != b"LOCAL":
            data = path.parent / os.fsdecode(entry[1])
            return [path, data] if data.is_file() else visible_files(path.parent)
    return [path]


def stacks_among(pictures: list[Path]) -> list[list[Path]]:
    """Pictures grouped by their names without the numbers."""
    stacks: dict[str, list[Path]] = {}
    for file in pictures:
        stacks.setdefault(re.sub(r"\d+", "0", file.name.casefold()), []).append(file)
    return list(stacks.values())
