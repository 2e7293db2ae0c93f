"""Pictures, multi-page TIFF, and folders with one picture for each slice."""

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
from ..voxels.grid import Grid
from .formats import format_of, stacks_among
from .optional import library
from .raw import FileVoxels
from .source import Source, assemble, damaged, planes_as_pieces, reading, too_many_dimensions
from .units import millimetres

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601


class _Picture(NamedTuple):
    shape: tuple[int, ...]  # pages, rows, columns
    dtype: np.dtype
    planes: Callable[[], Iterator[np.ndarray]]
    colour: bool
    spacing: tuple[float | None, ...] = (None, None, None)  # z, y, x
    stored: FileVoxels | None = None


def open_pictures(path: Path, candidates: list[Path], series: str | None) -> Source:
    files = _choose_stack(path, candidates, series)
    first = open_picture(files[0])
    if len(files) > 1 and first.shape[0] > 1:
        raise InputError(f"{path} holds several volumes, such as {files[0].name}. Name one, or use batch for all")
    shape = (len(files) * first.shape[0], *first.shape[1:])

    def planes() -> Iterator[np.ndarray]:
        for file in files:
            with reading(file):
                picture = open_picture(file)
                if picture[:2] != first[:2]:
                    raise InputError(f"{file} differs in size or type from {files[0].name}. Move it out of the stack")
                yield from picture.planes()

    notes = ["Colour was converted to brightness."] if first.colour else []
    if unused := [each.name for each in sorted({*candidates} - {*files})]:
        notes.append(f"Pictures that are not part of the stack were left out: {len(unused)}, such as {unused[0]}.")
    spacing = tuple(size or first.spacing[2] or 1.0 for size in first.spacing)
    return Source(
        path,
        "TIFF" if format_of(files[0]) == "tiff" else "picture",
        Grid(shape, spacing),
        first.dtype,
        lambda: assemble(planes_as_pieces(planes()), shape, first.dtype),
        first.stored if len(files) == 1 else None,
        lambda: planes_as_pieces(planes()),
        has_spacing=all(first.spacing[shape[0] == 1 :]),
        has_position=False,
        notes=tuple(notes),
    )


def _choose_stack(path: Path, files: list[Path], series: str | None) -> list[Path]:
    stacks = stacks_among(files)
    matches = [each for each in stacks if path.is_file() or (series or "").casefold() in each[0].name.casefold()]
    matches = [each for each in matches if len(each) > 1] or matches
    if len(matches) != 1:
        lines = [f"  {each[0].name} ({len(each)} files)" for each in stacks[:20]]
        advice = "Number the slices alike, or choose with --series and a part of the name."
        raise InputError("\n".join([f"{path} does not hold exactly one stack of pictures. {advice}", *lines]))
    numbers = zip(*(map(int, re.findall(r"\d+", each.stem)) for each in matches[0]), strict=True)
    if len(varying := [column for column in numbers if len(set(column)) > 1]) == 1:
        steps = np.diff(varying[0])
        if steps.max() > steps.min():
            before, after = (matches[0][steps.argmax() + offset].name for offset in (0, 1))
            raise InputError(f"{path} lacks slices between {before} and {after}. Restore them, or renumber the rest")
    elif any(
        len(set(column)) <= len(column) / 2 and len(set(map(column.count, set(column)))) == 1 for column in varying
    ):
        raise InputError(
            f"the names in {path} count along two axes, such as slices and channels. Put each stack in its own folder"
        )
    return matches[0]


def open_picture(file: Path) -> _Picture:
    with reading(file):
        return _open_tiff(file) if format_of(file) == "tiff" else _open_flat(file)


def _brightness(plane: np.ndarray) -> np.ndarray:
    """Of a plane with samples along its last axis: grey or red, green and blue, and perhaps opacity."""
    if plane.shape[-1] < 3:
        return plane[..., 0]
    grey = plane[..., :3] @ _LUMA
    return (grey if plane.dtype.kind == "f" else np.rint(grey)).astype(plane.dtype)


def _open_flat(file: Path) -> _Picture:
    from PIL import Image

    with Image.open(file) as image:
        (columns, rows), mode = image.size, image.mode
    dtype = np.dtype(np.uint16 if mode.startswith("I") else np.uint8)

    def planes() -> Iterator[np.ndarray]:
        with Image.open(file) as image:
            yield np.asarray(image if mode.startswith("I") else image.convert("RGBA").convert("L"), dtype)

    return _Picture((1, rows, columns), dtype, planes, colour=mode.startswith(("RGB", "CMYK")))


def _open_tiff(file: Path) -> _Picture:
    tifffile = library("tifffile", f"reading {file}")
    # tifffile logs a broken chain of pages and goes on with those that it has.
    logger, complaints = logging.getLogger("tifffile"), []

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR or re.search("invalid|missing|corrupt", record.getMessage()):
            complaints.append(record)
        return False

    logger.addFilter(note)
    try:
        with tifffile.TiffFile(file, is_ome=False, is_shaped=False) as tiff:
            picture = _describe_tiff(file, tiff, tifffile)
    finally:
        logger.removeFilter(note)
    if any("TiffTag" not in each.getMessage() for each in complaints):
        raise damaged(file, "some of its pages cannot be found")
    return picture


def _describe_tiff(file: Path, tiff: Any, tifffile: Any) -> _Picture:
    pages = [page for page in tiff.pages if not page.is_reduced] or [tiff.pages.first]
    first, imagej = pages[0], tiff.imagej_metadata or {}
    if any(page.shape != first.shape or page.dtype != first.dtype for page in pages):
        raise InputError(f"the pages of {file} differ in size or type. Save the volume alone")
    ome = ElementTree.fromstring(first.description).find(".//{*}Pixels") if first.is_ome else None
    declared = [int(imagej.get(axis, 1)) for axis in ("slices", "frames", "channels")]
    if ome is not None:
        declared = [int(ome.get(f"Size{axis}", 1)) for axis in "ZTC"]
        declared[2] //= first.samplesperpixel
    elif first.is_shaped:
        declared = _shape_in(first.shaped_description)[: -first.ndim] or [1]
    if (frames := math.prod(declared) // max(declared)) > 1:
        raise too_many_dimensions(file, frames, "frames or channels")
    samples, dtype = first.samplesperpixel, np.dtype(np.uint8 if first.dtype == bool else first.dtype)
    if dtype.kind == "c" or samples > 4 or first.imagedepth > 1:
        raise InputError(f"{file} has more than one value for each pixel. Save it as a stack of grey pages")
    shape = (max(len(pages), int(imagej.get("images", 1)), *declared), first.imagelength, first.imagewidth)
    indices, stored = [page.index for page in pages], None
    if shape[0] > len(pages):  # above 4 GB, ImageJ describes only the first page, and the others follow it
        stored = FileVoxels(file.absolute(), shape, dtype.newbyteorder(tiff.byteorder), first.dataoffsets[0])
        end = stored.offset + math.prod(shape) * dtype.itemsize
        if len(pages) > 1 or not first.is_final or end > tiff.filehandle.size:
            raise damaged(file, "it has fewer pages than it declares")

    def planes() -> Iterator[np.ndarray]:
        if stored:
            yield from (stored[z] for z in range(shape[0]))
            return
        with tifffile.TiffFile(file) as again:
            for index in indices:
                plane = again.pages[index].asarray()
                yield _brightness(np.moveaxis(plane, first.axes.index("S"), -1)) if samples > 1 else plane

    return _Picture(shape, dtype, planes, samples > 2, _tiff_spacing(first, imagej, ome), stored)


def _shape_in(description: str) -> list[int]:
    """tifffile notes the shape of the array that it wrote."""
    return [int(size) for size in re.findall(r"\d+", re.split(r"[\])]", description.partition("shape")[2])[0])]


def _tiff_spacing(page: Any, imagej: dict[str, Any], ome: Any) -> tuple[float | None, ...]:
    """From OME or ImageJ. A resolution alone is mostly a printer's, so it is not believed."""
    sizes: list[float] = [0, 0, 0]
    if ome is not None:
        units = [millimetres(ome.get(f"PhysicalSize{axis}Unit", "um")) or 0 for axis in "ZYX"]
        sizes = [float(ome.get(f"PhysicalSize{axis}", 0)) * unit for axis, unit in zip("ZYX", units, strict=True)]
    elif (unit := millimetres(str(imagej.get("unit", "")))) and all(page.resolution):
        z_unit = millimetres(str(imagej.get("zunit", ""))) or unit
        sizes = [abs(float(imagej.get("spacing", 0))) * z_unit, unit / page.resolution[1], unit / page.resolution[0]]
    return tuple(size if 0 < size < math.inf else None for size in sizes)
