"""Picks the reader for a path. Each reader is imported when needed, since their libraries load slowly."""

from __future__ import annotations

import dataclasses
import os
from collections import defaultdict
from pathlib import Path
from typing import TypeVar

import numpy as np

from ..errors import InputError
from ..voxels.blocks import default_threads
from ..voxels.grid import Grid, WritableVoxels
from ..voxels.machine import require_room_to_read
from .formats import FEWEST_SLICES, ReadOptions, format_of, is_dicomdir, main_file, stacks_among, visible_files
from .source import Source, reading

Target = TypeVar("Target", np.ndarray, WritableVoxels)


def open_volume(path: str | os.PathLike, options: ReadOptions | None = None, threads: int = 1) -> Source:
    """Reads the header alone. `threads` will decode compressed DICOM."""
    path = Path(path)
    with reading(path):
        path.stat()
        if any("\ud800" <= letter <= "\udfff" for letter in str(path)):
            raise InputError(f"the name of {str(path)!a} is not valid Unicode; rename it")
        source = _open(path, options or ReadOptions(), threads)
    if not all(source.grid.shape):
        raise InputError(f"{path} has no voxels")
    return source


def load(source: Source) -> np.ndarray:
    require_room_to_read(source.path, source.nbytes)
    if not source.load:
        return decoded_into(np.empty(source.grid.shape, source.dtype), source)
    with reading(source.path):
        return source.load()


def decoded_into(voxels: Target, source: Source) -> Target:
    assert source.pieces
    with reading(source.path):
        for region, values in source.pieces():
            voxels[region] = values
    return voxels


def grid_for(scan: Source, spacing: tuple[float, ...] | None) -> Grid:
    """The scan's grid with the user's voxel size: one number, or x, y and z."""
    if not spacing:
        return scan.grid
    if len(spacing) == 2 and scan.grid.shape[0] > 1:
        raise InputError(f"{scan.path} has three dimensions, so --spacing needs one number or three")
    return dataclasses.replace(scan.grid, spacing=(*spacing, spacing[0], spacing[0])[2::-1])


def read_volume(path: str | os.PathLike, options: ReadOptions | None = None) -> tuple[np.ndarray, Grid]:
    """The voxels of any supported file or folder, indexed z, y, x, and where they lie."""
    source = open_volume(path, options, default_threads())
    return load(source), grid_for(source, options.spacing if options else None)


def _open(path: Path, options: ReadOptions, threads: int) -> Source:
    path = path if options.shape else main_file(path)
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
    if path.is_file() and not format:
        raise InputError(
            f"{path} is in no format that can be read: NRRD, NIfTI, MetaImage, DICOM, TIFF (.tif), PNG, OME-Zarr, "
            "or RAW with --shape and --dtype"
        )
    return _open_slices(path, options, threads)


def _open_slices(path: Path, options: ReadOptions, threads: int) -> Source:
    """Searches a folder to its depth. Pictures beside DICOM are logos and previews, unless they are a longer stack."""
    by_format: dict[str | None, list[Path]] = defaultdict(list)
    for file in visible_files(path, below=True) if path.is_dir() else [path]:
        by_format[format_of(file)].append(file)
    dicom, tiffs = by_format.pop("dicom", []), by_format.pop("tiff", [])
    pictures = tiffs + by_format.pop("picture", [])
    is_cd = any(map(is_dicomdir, by_format[None]))
    own_stack = max((len(each) for each in stacks_among(tiffs) if each[0].parent == path and not is_cd), default=0)
    if (dicom or is_cd) and (own_stack < max(len(dicom), FEWEST_SLICES) or any(each.parent == path for each in dicom)):
        from .dicom import open_dicom

        if source := open_dicom(path, dicom, options, threads):
            return source
        if own_stack < FEWEST_SLICES:
            raise InputError(f"{path} holds DICOM files, but no images")
    volumes = [each for format, files in by_format.items() if format for each in files]
    if pictures and (not volumes or any(len(each) >= FEWEST_SLICES for each in stacks_among(pictures))):
        from .pictures import open_pictures

        source = open_pictures(path, pictures, options.series)
        if path.is_file() or options.series or source.grid.shape[0] > 1 or len(list(path.glob("[!.]*"))) == 1:
            return source
        volumes = pictures  # a lone picture among other things may be a logo
    example = f", such as {volumes[0].relative_to(path)}" if volumes else ""
    raise InputError(
        f"the folder {path} holds no DICOM or picture slices. Name one file in it{example}, or use batch for all"
    )
