"""Tells formats apart, without loading any library."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

RAW_TYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64")
FEWEST_SLICES = 3  # numbered pictures that count as a stack, where something else could be meant
_ENDINGS = {
    "nifti": (".nii", ".nii.gz", ".hdr", ".hdr.gz"),
    "nrrd": (".nrrd", ".nhdr"),
    "metaimage": (".mha", ".mhd"),
    "tiff": (".tif", ".tiff", ".btf", ".tf2", ".tf8"),
    "picture": (".png", ".bmp", ".jpg", ".jpeg"),
    "raw": (".raw", ".vol"),
    "dicom": (".dcm", ".dicom", ".ima"),
}
_HEADERS_OF = {r"\.img(\.gz)?$": (".hdr", ".hdr.gz"), r"\.z?raw(\.gz)?$": (".mhd", ".nhdr")}
_ZARR_INDEXES = (".zattrs", ".zarray", "zarr.json")
_RESULT_RECORDS = ("run.json", "batch.json")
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
        return "zarr" if any((path / name).is_file() for name in _ZARR_INDEXES) else None
    for format, endings in _ENDINGS.items():
        if path.name.lower().endswith(endings):
            return format
    if not path.is_file() or is_dicomdir(path):
        return None
    with open(path, "rb") as file:
        start = file.read(132)
    # Old DICOM files have no preamble, and begin with an element of group 8.
    return "dicom" if start[128:] == b"DICM" or re.match(rb"\x08\0[\0\1\5\x08]\0", start) else None


def is_dicomdir(path: Path) -> bool:
    return path.name.upper().startswith("DICOMDIR")  # a CD may add "." or ";1"


def main_file(path: Path) -> Path:
    """What to read in place of `path`: the folder of an index file, or the header of a data file."""
    if not path.is_file():
        return path
    if is_dicomdir(path) or path.name in _ZARR_INDEXES:
        return path.parent
    for ending, headers in _HEADERS_OF.items():
        if match := re.search(ending, path.name, re.I):
            for each in (*headers, *map(str.upper, headers)):
                if (header := path.with_name(path.name[: match.start()] + each)).is_file():
                    return header
    return path


def without_ending(name: str) -> str:
    return re.sub(rf"(\.ome|\.seg)?({_ANY_ENDING}|\.zarr)$", "", name, flags=re.I)


def natural_order(path: Path) -> list[str | int]:
    """A sorting key that puts slice2 before slice10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(path).casefold()))]


def visible_files(folder: Path, below: bool = False) -> list[Path]:
    """A folder's files in natural order, and with `below` those of its subfolders, apart from folders of results."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if below and _may_hold_scans(Path(parent, name))]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(found, key=natural_order)


def _may_hold_scans(folder: Path) -> bool:
    hidden = folder.name.startswith(".") or folder.name == "__MACOSX"
    return not (hidden or any(os.path.isfile(folder / name) for name in _RESULT_RECORDS))


def files_behind(path: Path) -> list[Path]:
    """Every file that a volume is read from: itself, a folder's slices, or a header and its data."""
    if (main := main_file(path)) != path:
        return list(dict.fromkeys([path, *files_behind(main)]))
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
    """Pictures grouped by their folders, and by their names without the numbers."""
    stacks: dict[tuple[Path, str], list[Path]] = {}
    for file in pictures:
        stacks.setdefault((file.parent, re.sub(r"\d+", "0", file.name.casefold())), []).append(file)
    return list(stacks.values())
