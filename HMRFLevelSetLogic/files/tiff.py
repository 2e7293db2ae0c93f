"""One TIFF file, through tifffile, with what ImageJ or OME says of its axes, voxel size and values."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from ..errors import InputError
from .optional import library
from .raw import FileVoxels
from .source import damaged, rescaled_type, too_many_dimensions
from .units import millimetres

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601
_DEPTH_AXES = "ZQI"  # tifffile's letters for slices, and for pages that are not described
_NOT_CALIBRATED = 20
# The functions of ImageJ's Calibrate command, by the number in `cf`. Those from 0 to 3 are polynomials.
_CALIBRATIONS: dict[int, Callable[..., np.ndarray]] = {
    **dict.fromkeys(range(4), lambda x, *terms: np.polyval(terms[::-1], x)),
    4: lambda x, a, b: a * np.exp(b * x),
    5: lambda x, a, b: a * x**b,
    6: lambda x, a, b: a * np.log(b * np.maximum(x, 0.5)),
    7: lambda x, a, b, c, d: d + (a - d) / (1 + (x / c) ** b),
    11: lambda x, a, b, c: a * np.exp(-b * x) + c,
    13: lambda x, a, b, c: a * (1 - np.exp(-b * x)) + c,
}


class Picture(NamedTuple):
    shape: tuple[int, ...]  # pages, rows, columns
    dtype: np.dtype
    planes: Callable[[], Iterator[np.ndarray]]
    colour: bool
    spacing: tuple[float | None, ...] = (None, None, None)  # z, y, x
    stored: FileVoxels | None = None
    slices: int = 1  # in the whole volume, as declared; other files may hold the rest
    order: tuple[str, ...] = ()  # the names of those files, where they are declared


def open_tiff(file: Path) -> Picture:
    tifffile = library("tifffile", f"reading {file}")
    # tifffile logs a broken chain of pages and goes on with those that it has.
    logger, complaints = logging.getLogger("tifffile"), []

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR or re.search("invalid|missing|corrupt", record.getMessage()):
            complaints.append(record)
        return False

    logger.addFilter(note)
    try:
        with tifffile.TiffFile(file, is_ome=False) as tiff:  # or it would open every file that OME names
            picture = _describe(file, tiff, tifffile)
    finally:
        logger.removeFilter(note)
    if any("TiffTag" not in each.getMessage() for each in complaints):
        raise damaged(file, "some of its pages cannot be found")
    return picture


def _describe(file: Path, tiff: Any, tifffile: Any) -> Picture:
    pages = [page for page in tiff.pages if not page.is_reduced] or [tiff.pages.first]
    first, imagej = pages[0], tiff.imagej_metadata or {}
    if any(page.shape != first.shape or page.dtype != first.dtype for page in pages):
        raise InputError(f"the pages of {file} differ in size or type. Save the volume alone")
    images = ElementTree.fromstring(first.description).findall(".//{*}Pixels") if first.is_ome else []
    ome = images[0] if images else None
    slices = _declared_slices(file, tiff, first, imagej, ome)
    if len(images) > 1 and len(pages) > slices:
        raise too_many_dimensions(file, len(images), "images")
    samples, dtype = first.samplesperpixel, np.dtype(np.uint8 if first.dtype == bool else first.dtype)
    if tifffile.EXTRASAMPLE.UNSPECIFIED in first.extrasamples and first.photometric != tifffile.PHOTOMETRIC.RGB:
        raise too_many_dimensions(file, samples, "channels")
    if dtype.kind == "c" or samples > 4 or first.imagedepth > 1:
        raise InputError(f"{file} has more than one value for each pixel. Save it as a stack of grey pages")
    shape, indices, stored = (len(pages), first.imagelength, first.imagewidth), [page.index for page in pages], None
    # Above 4 GB, ImageJ describes only the first page, and the others follow it. What follows it in OME is XML.
    if len(pages) == 1 < slices and ome is None and first.is_final:
        offset = first.dataoffsets[0]
        if offset + slices * first.nbytes <= tiff.filehandle.size:
            shape = (slices, *shape[1:])
            stored = FileVoxels(file.absolute(), shape, dtype.newbyteorder(tiff.byteorder), offset)
    function, calibrated_type = _calibration(file, imagej, dtype)

    def stored_planes() -> Iterator[np.ndarray]:
        if stored:
            yield from (stored[z] for z in range(shape[0]))
            return
        with tifffile.TiffFile(file, is_ome=False) as again:
            for index in indices:
                plane = again.pages[index].asarray()
                yield _brightness(np.moveaxis(plane, first.axes.index("S"), -1)) if samples > 1 else plane

    def planes() -> Iterator[np.ndarray]:
        return map(function, stored_planes()) if function else stored_planes()

    spacing = _spacing(first, imagej, ome)
    return Picture(
        shape, calibrated_type, planes, samples > 2, spacing, None if function else stored, slices, _order(ome)
    )


def _declared_slices(file: Path, tiff: Any, page: Any, imagej: dict[str, Any], ome: Any) -> int:
    """Refuses a file that declares channels or time points, also when it has no more than one slice."""
    if ome is not None:
        sizes = [(axis, int(ome.get(f"Size{axis}", 1))) for axis in "ZT"]
        sizes.append(("C", int(ome.get("SizeC", 1)) // page.samplesperpixel))
    elif imagej:
        sizes = [("T", int(imagej.get("frames", 1))), ("C", int(imagej.get("channels", 1)))]
        sizes.append(("Z", int(imagej.get("slices", 0)) or int(imagej.get("images", 1)) // sizes[0][1] // sizes[1][1]))
    else:
        sizes = list(zip(tiff.series[0].axes, tiff.series[0].shape, strict=True))[: -page.ndim]
    depths = [size for axis, size in sizes if axis in _DEPTH_AXES]
    slices = max(depths, default=1)
    if (count := math.prod(size for _, size in sizes) // max(slices, 1)) > 1:
        error = too_many_dimensions(file, count, "channels or time points")
        raise (
            InputError(f"{error}. If they are slices, say so in ImageJ's Image > Properties") if slices == 1 else error
        )
    return slices


def _order(ome: Any) -> tuple[str, ...]:
    parts = [] if ome is None else ome.findall("{*}TiffData[{*}UUID]")
    parts.sort(key=lambda each: int(each.get("FirstZ", 0)))
    return tuple(each.find("{*}UUID").get("FileName", "") for each in parts)


def _calibration(
    file: Path, imagej: dict[str, Any], dtype: np.dtype
) -> tuple[Callable[[np.ndarray], np.ndarray] | None, np.dtype]:
    """What turns stored values into calibrated ones, and their type. ImageJ calibrates only 8 and 16 unsigned bits."""
    number = int(imagej.get("cf", _NOT_CALIBRATED))
    if number == _NOT_CALIBRATED or dtype not in (np.uint8, np.uint16):
        return None, dtype
    if number not in _CALIBRATIONS:
        raise InputError(f"{file} has an unusual calibration. Apply it in ImageJ with Image > Type > 32-bit, and save")
    terms = [float(imagej[key]) for key in map("c{}".format, range(5)) if key in imagej]
    highest = np.iinfo(dtype).max
    with np.errstate(all="ignore"):
        table = _CALIBRATIONS[number](np.arange(highest + 1.0), *terms)
        table = np.maximum(table, 0) if imagej.get("zeroclip") else table
        table = table.astype(rescaled_type((0, highest), *terms[::-1]) if number == 0 else np.float32)
    return table.take, table.dtype


def _brightness(plane: np.ndarray) -> np.ndarray:
    """Of a plane with samples along its last axis: grey or red, green and blue, and perhaps opacity."""
    if plane.shape[-1] < 3:
        return plane[..., 0]
    grey = plane[..., :3] @ _LUMA
    return (grey if plane.dtype.kind == "f" else np.rint(grey)).astype(plane.dtype)


def _spacing(page: Any, imagej: dict[str, Any], ome: Any) -> tuple[float | None, ...]:
    """From OME or ImageJ. A resolution alone is mostly a printer's, so it is not believed."""
    sizes: list[float] = [0, 0, 0]
    units = [imagej.get(key, imagej.get("unit", "")) for key in ("zunit", "yunit", "unit")]
    if ome is not None:
        sizes = [float(ome.get(f"PhysicalSize{axis}", 0)) for axis in "ZYX"]
        units = [ome.get(f"PhysicalSize{axis}Unit", "um") for axis in "ZYX"]
    elif all(page.resolution):
        sizes = [abs(float(imagej.get("spacing", 0))), 1 / page.resolution[1], 1 / page.resolution[0]]
    sizes = [size * (millimetres(str(unit)) or 0) for size, unit in zip(sizes, units, strict=True)]
    return tuple(size if 0 < size < math.inf else None for size in sizes)
