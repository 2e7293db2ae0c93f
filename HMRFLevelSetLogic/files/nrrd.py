"""NRRD and MetaImage, through SimpleITK. Their text headers also give units, and where uncompressed voxels lie."""

from __future__ import annotations

import math
import re
import tempfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..voxels.slabs import slabs
from .itk import pixel_type, read_header, read_pixels
from .raw import FileVoxels
from .segments import read_segments
from .source import Source, damaged, grid_of_matrix, too_many_dimensions
from .units import millimetres


class _Layout(NamedTuple):
    """What SimpleITK does not report."""

    file: Path | None  # None when the voxels are left to SimpleITK
    offset: int  # negative when the voxels are the end of the file
    big_endian: bool
    deflated: bool
    stretch: list[float]  # millimetres in SimpleITK's unit along each of x, y and z; NaN where no size is given


def open_nrrd(path: Path) -> Source:
    entries, end = _text_header(path, ": ", "")
    spacings = np.array(entries.get("spacings", "").split(), float)
    if broken := bool((np.isinf(spacings) | (spacings == 0)).any()):
        header = _header_of_shape(entries)
    else:
        header = read_header(path, "NrrdImageIO")
    stretch = _nrrd_stretch(entries, spacings if broken else None)
    file, start = (_data_file(path, entries["datafile"]), 0) if "datafile" in entries else (path, end)
    encoding, skip = entries.get("encoding", "").lower(), int(entries.get("byteskip", 0))
    # SimpleITK unpacks faster, but only under a valid voxel size.
    deflated = encoding in ("gz", "gzip") and not skip and (broken or not all(header.GetSpacing()))
    ours = (encoding == "raw" or deflated) and not int(entries.get("lineskip", 0))
    big_endian = entries.get("endian", "").lower() == "big"
    layout = _Layout(file if ours else None, skip if skip < 0 else start + skip, big_endian, deflated, stretch)
    return _open(path, "NRRD", "NrrdImageIO", header, layout)


def _header_of_shape(entries: dict[str, str]) -> Any:
    """NrrdIO refuses a header for one bad spacing, so it is shown the sizes and the type alone."""
    kept = [f"{key}: {entries[key]}" for key in ("type", "dimension", "sizes", "kinds", "endian") if key in entries]
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "shape.nrrd")).write_text("\n".join(["NRRD0004", *kept, "encoding: raw", "\n"]), "utf-8")
        return read_header(file, "NrrdImageIO")


def _nrrd_stretch(entries: dict[str, str], unread_spacings: np.ndarray | None) -> list[float]:
    """An axis that has no size, such as a list of segments or the frames of a video, has NaN in the header too."""

    def numbers(key: str) -> np.ndarray:
        return np.array(entries[key].split(), float)

    if "spacedirections" in entries:
        vectors = re.findall(r"\((.*?)\)", entries["spacedirections"].lower())
        sizes = np.array([np.nan if "nan" in each else 1.0 for each in vectors])
    elif "spacings" in entries:
        sizes = np.where(np.isnan(numbers("spacings")), np.nan, 1.0) if unread_spacings is None else unread_spacings
    elif "axismins" in entries and "axismaxs" in entries:
        between_nodes = "node" in entries.get("centers", entries.get("centerings", ""))
        sizes = (numbers("axismaxs") - numbers("axismins")) / np.maximum(numbers("sizes") - between_nodes, 1)
    else:
        return []
    names = re.findall(r'"(.*?)"', entries.get("spaceunits", entries.get("units", "")))
    units = [millimetres(name or "mm") or np.nan for name in names] + [1.0] * len(sizes)
    stretch = sizes * units[: len(sizes)]
    return (stretch[np.isfinite(stretch)] if len(stretch) > 3 else stretch).tolist()


def open_metaimage(path: Path) -> Source:
    entries, end = _text_header(path, "=", "elementdatafile")
    if "elementdatafile" not in entries:
        raise damaged(path, "no valid MetaImage header")

    def says(key: str, default: str = "false") -> bool:
        return entries.get(key, default).lower().startswith(("t", "1"))

    name = entries["elementdatafile"]
    file, start = (path, end) if name.lower() == "local" else (_data_file(path, name), 0)
    unit = millimetres(entries.get("distanceunits", "").strip("?") or "mm") or np.nan
    layout = _Layout(
        file if says("binarydata", "true") else None,
        int(entries.get("headersize", 0)) or start,
        says("binarydatabyteordermsb" if "binarydatabyteordermsb" in entries else "elementbyteordermsb"),
        says("compresseddata"),
        [unit] * 3 if "elementspacing" in entries or "elementsize" in entries else [],
    )
    slope = float(entries.get("elementtointensityfunctionslope", 0)) or 1.0
    intercept = float(entries.get("elementtointensityfunctionoffset", 0))
    source = _open(path, "MetaImage", "MetaImageIO", read_header(path, "MetaImageIO"), layout)
    if (slope, intercept) == (1, 0):
        return source

    def scaled(values: np.ndarray) -> np.ndarray:
        return np.multiply(values, slope, dtype=np.float32) + np.float32(intercept)

    load, stored = source.load, source.stored
    assert load
    pieces = (lambda: ((part, scaled(stored[part])) for part in slabs(stored.shape))) if stored else None
    return replace(source, dtype=np.dtype(np.float32), load=lambda: scaled(load()), stored=None, pieces=pieces)


def _open(path: Path, format: str, image_io: str, header: Any, layout: _Layout) -> Source:
    size, layers, dtype = header.GetSize(), header.GetNumberOfComponents(), pixel_type(path, header)
    segments = read_segments({key: header.GetMetaData(key) for key in header.GetMetaDataKeys()})
    if (frames := math.prod(size[3:]) * (1 if segments else layers)) > 1:
        raise too_many_dimensions(path, frames, "frames or components")
    shape, n = (*size, 1, 1)[2::-1], min(len(size), 3)
    matrix = np.eye(4)
    matrix[:n, :n] = (np.reshape(header.GetDirection(), (len(size), -1)) * header.GetSpacing())[:n, :n]
    matrix[:n, 3] = header.GetOrigin()[:n]
    as_itk_has_it = grid_of_matrix(shape, matrix)[0]
    stretch = np.array([*layout.stretch, np.nan, np.nan, np.nan][:n])
    matrix[:n, :n] *= stretch
    matrix[:n, 3] *= np.where(np.isfinite(stretch), stretch, 1)
    grid, sound = grid_of_matrix(shape, matrix)
    stored, stored_type = None, dtype.newbyteorder(">" if layout.big_endian else "<")
    size_in_bytes = math.prod(shape) * layers * dtype.itemsize
    if layout.file and not layout.deflated and layers == 1:
        spare = layout.file.stat().st_size - size_in_bytes
        if spare < max(layout.offset, 0):
            raise damaged(path, f"it is too short for the {' × '.join(map(str, size))} voxels that it declares")
        stored = FileVoxels(layout.file.absolute(), shape, stored_type, spare if layout.offset < 0 else layout.offset)

    def load() -> np.ndarray:
        if stored:
            return stored[:]
        if layout.file and layout.deflated:
            plain = _inflated(layout.file, layout.offset, size_in_bytes)
            voxels = np.frombuffer(plain, stored_type).astype(dtype, copy=False)
        else:
            voxels = read_pixels(path, image_io)
        return voxels.reshape(shape if layers == 1 else (*shape, layers))

    return Source(
        path,
        format if stored else f"compressed {format}",
        grid,
        dtype,
        load,
        stored,
        has_spacing=sound,
        has_position=sound,
        layers=layers,
        segments=segments,
        other_grids=(as_itk_has_it,) if as_itk_has_it != grid else (),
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
