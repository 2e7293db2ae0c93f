"""Picks the reader for a path. Each reader is imported when needed, since their libraries load slowly."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..voxels.grid import Grid
from ..voxels.machine import require_room_to_read
from .formats import ReadOptions, format_of, visible_files
from .source import Source, reading


def open_volume(path: str | os.PathLike, options: ReadOptions | None = None) -> Source:
    """Reads the header alone."""
    path = Path(path)
    with reading(path):
        path.stat()
        if any("\ud800" <= letter <= "\udfff" for letter in str(path)):
            raise InputError(f"the name of {str(path)!a} is not valid Unicode; rename it")
        source = _open(path, options or ReadOptions())
    if not all(source.grid.shape):
        raise InputError(f"{path} has no voxels")
    return source


def load(source: Source) -> np.ndarray:
    require_room_to_read(source.path, source.nbytes)
    with reading(source.path):
        return source.load()


def read_volume(path: str | os.PathLike, options: ReadOptions | None = None) -> tuple[np.ndarray, Grid]:
    """The voxels of any supported file or folder, indexed z, y, x, and where they lie."""
    source = open_volume(path, options)
    return load(source), source.grid


def _open(path: Path, options: ReadOptions) -> Source:
    format = format_of(path)
    if format == "raw" or (format is None and options.shape and path.is_file()):
        from .raw import open_raw

        return open_raw(path, options.shape, options.dtype, options.big_endian, options.header_bytes)
    if format == "nifti":
        from .nifti import open_nifti

        return open_nifti(path)
    if format in ("nrrd", "metaimage"):
        from .nrrd import open_metaimage, open_nrrd

        return open_nrrd(path) if format == "nrrd" else open_metaimage(path)
    if format == "zarr":
        from .ome_zarr import open_ome_zarr

        return open_ome_zarr(path)
    by_format: dict[str | None, list[Path]] = {}
    for file in visible_files(path) if path.is_dir() else [path]:
        by_format.setdefault(format_of(file), []).append(file)
    dicom, pictures = by_format.get("dicom"), by_format.get("tiff", []) + by_format.get("picture", [])
    if not dicom and not pictures and path.is_dir():
        dicom = [file for file in visible_files(path, below=True) if format_of(file) == "dicom"]
    if dicom:
        from .dicom import open_dicom

        return open_dicom(path, dicom, options.series)
    if pictures:
        from .pictures import open_pictures

        return open_pictures(path, pictures, options.series)
    if not path.is_dir():
        raise InputError(
            f"{path} is in no format that can be read: NRRD, NIfTI, MetaImage, DICOM, TIFF, PNG, OME-Zarr, "
            "or RAW with --shape and --dtype"
        )
    raise InputError(f"the folder {path} holds no DICOM or picture slices. Name one file in it, or use batch for all")
