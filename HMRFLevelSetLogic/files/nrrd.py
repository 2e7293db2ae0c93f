"""NRRD and MetaImage, through SimpleITK. Their text headers also tell where uncompressed voxels lie."""

from __future__ import annotations

import math
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .itk import metadata, open_image, pixel_type, read_pixels
from .raw import FileVoxels
from .source import Source, damaged, grid_of_matrix, too_many_dimensions
from .units import millimetres


class _Layout(NamedTuple):
    """What SimpleITK does not report."""

    file: Path | None  # None when the voxels are left to SimpleITK
    offset: int  # negative when the voxels are the end of the file
    big_endian: bool
    has_spacing: bool
    unit: float = 1.0
    deflated: bool = False


def open_nrrd(path: Path) -> Source:
    return _open(path, "NRRD", "NrrdImageIO", _nrrd_layout(path))


def open_metaimage(path: Path) -> Source:
    return _open(path, "MetaImage", "MetaImageIO", _metaimage_layout(path))


def _open(path: Path, format: str, image_io: str, layout: _Layout) -> Source:
    reader = open_image(path, image_io)
    size, layers, dtype = reader.GetSize(), reader.GetNumberOfComponents(), pixel_type(reader)
    fields = {key: value for key, value in metadata(reader).items() if key.startswith("Segment")}
    if (frames := math.prod(size[3:]) * (1 if fields else layers)) > 1:
        raise too_many_dimensions(path, frames, "frames or components")
    shape, n = (*size, 1, 1)[2::-1], min(len(size), 3)
    matrix = np.eye(4)
    matrix[:n, :n] = (np.reshape(reader.GetDirection(), (len(size), -1)) * reader.GetSpacing())[:n, :n] * layout.unit
    matrix[:n, 3] = np.multiply(reader.GetOrigin()[:n], layout.unit)
    stored, stored_type = None, dtype.newbyteorder(">" if layout.big_endian else "<")
    size_in_bytes = math.prod(shape) * layers * dtype.itemsize
    if layout.file and not layout.deflated and layers == 1:
        spare = layout.file.stat().st_size - size_in_bytes
        if spare < max(layout.offset, 0):
            raise damaged(path, f"it is too short for the {' × '.join(map(str, size))} voxels that it declares")
        stored = FileVoxels(layout.file.absolute(), shape, stored_type, spare if layout.offset < 0 else layout.offset)

    def load() -> np.ndarray:
        if layout.file and layout.deflated:
            plain = _inflated(layout.file, layout.offset, size_in_bytes)
            voxels = np.frombuffer(plain, stored_type).astype(dtype, copy=False)
        else:
            voxels = read_pixels(reader)
        return voxels.reshape(shape if layers == 1 else (*shape, layers))

    return Source(
        path,
        format if stored else f"compressed {format}",
        grid_of_matrix(path, shape, matrix),
        dtype,
        load,
        stored,
        has_spacing=layout.has_spacing,
        has_position=layout.has_spacing,
        layers=layers,
        fields=fields,
    )


def _inflated(file: Path, offset: int, size: int) -> bytes:
    """SimpleITK returns the voxels of a compressed MetaImage even when they fail their checksum."""
    unpacker = zlib.decompressobj(wbits=47)  # with a zlib or a gzip header
    plain = unpacker.decompress(np.fromfile(file, np.uint8, offset=max(offset, 0)).data, size + 1)
    if len(plain) != size or not unpacker.eof:
        raise damaged(file, "it has another number of voxels than it declares")
    return plain


def _text_header(path: Path, separator: str, last_key: str) -> tuple[dict[str, str], int]:
    """The entries up to `last_key`, which has no spaces or capitals, and the position after them."""
    entries = {}
    with open(path, "rb") as file:
        while (line := file.readline(1 << 20)) and file.tell() < 1 << 24:
            key, _, value = line.decode("utf-8", "surrogateescape").partition(separator)
            key = "".join(key.lower().split())
            entries[key] = value.strip()
            if key == last_key:
                break
        return entries, file.tell()


def _data_file(header: Path, name: str) -> Path | None:
    return None if name.startswith("LIST") or "%" in name else header.parent / name


def _nrrd_layout(path: Path) -> _Layout:
    entries, end = _text_header(path, ": ", "")
    file, start = (_data_file(path, entries["datafile"]), 0) if "datafile" in entries else (path, end)
    raw = entries.get("encoding", "").lower() == "raw" and not int(entries.get("lineskip", 0))
    skip = int(entries.get("byteskip", 0))
    unit = (entries.get("spaceunits") or entries.get("units") or "mm").split()[0]
    return _Layout(
        file if raw else None,
        skip if skip < 0 else start + skip,
        entries.get("endian", "").lower() == "big",
        "spacedirections" in entries or "spacings" in entries,
        millimetres(unit) or 1.0,
    )


def _metaimage_layout(path: Path) -> _Layout:
    entries, end = _text_header(path, "=", "elementdatafile")
    if "elementdatafile" not in entries:
        raise damaged(path, "no valid MetaImage header")

    def says(key: str, default: str = "false") -> bool:
        return entries.get(key, default).lower().startswith(("t", "1"))

    name = entries["elementdatafile"]
    file, start = (path, end) if name.lower() == "local" else (_data_file(path, name), 0)
    return _Layout(
        file if says("binarydata", "true") else None,
        int(entries.get("headersize", 0)) or start,
        says("binarydatabyteordermsb" if "binarydatabyteordermsb" in entries else "elementbyteordermsb"),
        "elementspacing" in entries or "elementsize" in entries,
        deflated=says("compresseddata"),
    )
