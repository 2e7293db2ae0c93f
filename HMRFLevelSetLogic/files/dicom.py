"""DICOM series. pydicom reads where each slice lies, which SimpleITK gets wrong; SimpleITK decodes the pixels."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom

from ..errors import InputError
from ..result import Flag
from .itk import image_reader, open_image, pixel_type, read_pixels
from .slices import SliceStack
from .source import Pieces, Source, assemble, damaged, planes_as_pieces, reading, too_many_dimensions

_BELOW_AIR = -1100  # HU; a CT's lowest value is padding if it is under this


class _Slice(NamedTuple):
    file: Path
    frame: int
    header: Any
    position: tuple[float, ...] | None
    orientation: tuple[float, ...] | None
    pixel_size: tuple[float, ...] | None  # between rows, between columns
    rescale: tuple[float, float]


def open_dicom(path: Path, files: list[Path], series: str | None) -> Source:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pydicom remarks on values that we do not use
        slices = _choose_series(path, [each for file in files for each in _slices_in(file)], series)
        first = slices[0].header
        step = abs(float(_attribute(first, 0, "SpacingBetweenSlices") or _attribute(first, 0, "SliceThickness") or 0))
    if first.get("SamplesPerPixel", 1) > 1 or first.get("PhotometricInterpretation") == "PALETTE COLOR":
        raise InputError(f"{path} holds colour pictures, not intensities. Use the original series")
    orientation = np.reshape(slices[0].orientation or (1, 0, 0, 0, 1, 0), (2, 3))
    normal = np.cross(*orientation)
    pixel_size = slices[0].pixel_size or (1.0, 1.0)
    placed = all(each.position for each in slices)
    if placed:
        slices.sort(key=lambda each: normal @ each.position)
        positions = np.array([each.position for each in slices])
        if (distinct := 1 + np.sum(np.diff(positions @ normal) > 1e-3 * min(pixel_size))) < len(slices):
            raise too_many_dimensions(path, -(-len(slices) // distinct), "frames (echoes or time points)")
    else:
        slices.sort(key=lambda each: (int(each.header.get("InstanceNumber") or 0), each.frame))
        positions = np.arange(len(slices))[:, None] * (step or 1.0) * normal
    stack = SliceStack(path, positions, orientation, pixel_size, (first.Rows, first.Columns), step or 1.0)
    # Each slice may have its own slope, and the decoder picks a type to suit it.
    if len({each.rescale for each in slices}) > 1 or not stack.regular:
        dtype = np.dtype(np.float32)
    else:
        dtype = pixel_type(open_image(slices[0].file, "GDCMImageIO"))
        dtype = np.dtype(np.float32) if dtype.kind == "f" else dtype

    def stored_planes() -> Iterator[np.ndarray]:
        for file, frames in groupby(slices, key=lambda each: each.file):
            pixels = _decode(file)
            for each in frames:
                values = _rescaled(pixels.reshape(-1, first.Rows, first.Columns)[each.frame], each)
                if not stack.regular and first.get("Modality") == "CT" and values.min() < _BELOW_AIR:
                    values = np.where(values == values.min(), np.nan, values)  # so that it is not blended with air
                yield values

    def pieces() -> Pieces:
        return planes_as_pieces(stack.planes(stored_planes()))

    source = Source(
        path,
        "DICOM",
        stack.grid,
        dtype,
        lambda: assemble(pieces(), stack.grid.shape, dtype),
        pieces=pieces,
        has_spacing=bool(slices[0].pixel_size and (step or (placed and len(slices) > 1))),
        has_position=placed,
        notes=stack.notes,
        warnings=stack.warnings,
    )
    if len(slices) == 1 and placed and path.is_file():
        message = "This DICOM file is a single slice. To segment its whole series, give the folder."
        return dataclasses.replace(source, warnings=(Flag("one-slice", message),))
    return source


def _decode(file: Path) -> np.ndarray:
    with reading(file):
        return read_pixels(image_reader(file, "GDCMImageIO"))


def _rescaled(values: np.ndarray, each: _Slice) -> np.ndarray:
    """The decoder gives every frame of a file the slope and intercept of its first."""
    (slope, intercept), (applied_slope, applied_intercept) = each.rescale, _rescale(each.header, 0)
    if (slope, intercept) == (applied_slope, applied_intercept):
        return values
    return (values - applied_intercept) * (slope / applied_slope) + intercept


def _slices_in(file: Path) -> list[_Slice]:
    with reading(file):
        header = pydicom.dcmread(file, defer_size=1024, force=True)
        if not any(key in header for key in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
            kind = header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")
            if not kind or not kind.is_private and ("Image Storage" in kind.name or kind.name == kind):
                raise damaged(file, "it ends before its pixels do")
            return []  # a report or an index
        _require_whole(file, header)
        if "MOSAIC" in header.get("ImageType", ()):
            raise InputError(f"{file} is a mosaic of slices. Convert the series to NIfTI first, with dcm2niix")
        frames = int(header.get("NumberOfFrames") or 1)
        return [
            _Slice(
                file,
                frame,
                header,
                # In an old multi-frame file, the one position is that of the first frame alone.
                _numbers(header, frame, "ImagePositionPatient", 3)
                if frames == 1 or "PerFrameFunctionalGroupsSequence" in header
                else None,
                _numbers(header, frame, "ImageOrientationPatient", 6),
                _numbers(header, frame, "PixelSpacing", 2),
                _rescale(header, frame),
            )
            for frame in range(frames)
        ]


def _require_whole(file: Path, header: Any) -> None:
    """The decoder fills the missing part of an uncompressed image with zeros."""
    pixels: Any = dict(header.items()).get(0x7FE00010)  # as stored; a plain look-up would read all the pixels
    if "Deflated" in getattr(header.file_meta.get("TransferSyntaxUID"), "name", ""):
        return
    if getattr(pixels, "length", 0xFFFFFFFF) != 0xFFFFFFFF and pixels.value_tell + pixels.length > file.stat().st_size:
        raise damaged(file, "its pixels end early")


_GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
}


def _attribute(header: Any, frame: int, name: str) -> Any:
    """A frame's own value, or the one that an enhanced file's frames share, or the file's."""
    for groups, index in (("PerFrameFunctionalGroupsSequence", frame), ("SharedFunctionalGroupsSequence", 0)):
        if header.get(groups):
            for item in header.get(groups)[index].get(_GROUPS.get(name, "PixelMeasuresSequence"), ()):
                if name in item:
                    return item.get(name)
    return header.get(name)


def _numbers(header: Any, frame: int, name: str, count: int) -> tuple[float, ...] | None:
    values = _attribute(header, frame, name)
    return tuple(map(float, values)) if np.size(values) == count else None


def _rescale(header: Any, frame: int) -> tuple[float, float]:
    slope, intercept = (_attribute(header, frame, name) for name in ("RescaleSlope", "RescaleIntercept"))
    return float(slope or 1), float(intercept or 0)


def _choose_series(path: Path, slices: list[_Slice], wanted: str | None) -> list[_Slice]:
    """A series is cut into parts where its slices differ in size or orientation, as with an embedded localiser."""
    parts: list[list[_Slice]] = []
    seen = set()
    for each in slices:
        instance = (each.header.get("SOPInstanceUID") or each.file, each.frame, each.position)
        if instance in seen and each.position:
            continue  # a copy of a file
        seen.add(instance)
        if part := next((part for part in reversed(parts) if _alike(part[0], each)), None):
            part.append(each)
        else:
            parts.append([each])
    if not parts:
        raise InputError(f"{path} holds DICOM files, but no images")
    parts.sort(key=lambda part: (_number(part), -len(part)))
    numbers = [_number(part) for part in parts]
    keys = [f"{n}.{numbers[:i].count(n) + 1}" if numbers.count(n) > 1 else str(n) for i, n in enumerate(numbers)]
    matches = parts
    if wanted := (wanted or "").strip():
        matches = [
            part for part, key in zip(parts, keys, strict=True) if wanted in (key, _uid(part[0]), key.split(".")[0])
        ]
        for test in (str.__eq__, str.__contains__):
            matches = matches or [part for part in parts if test(_description(part).casefold(), wanted.casefold())]
    # Scouts and screen captures do not make the choice a real one.
    matches = [part for part in matches if len(part) > 1 and not _is_accessory(part[0])] or matches
    if len(matches) == 1:
        return matches[0]
    problem = f"has no series {wanted!r}" if not matches else "holds several series"
    lines = [
        f"  {key}: {_description(part)!r}, {part[0].header.Columns} × {part[0].header.Rows} × {len(part)}"
        for part, key in zip(parts, keys, strict=True)
    ]
    raise InputError("\n".join([f"{path} {problem}. Choose one with --series, by number or description.", *lines]))


def _alike(a: _Slice, b: _Slice) -> bool:
    if (_uid(a), a.header.Rows, a.header.Columns) != (_uid(b), b.header.Rows, b.header.Columns):
        return False
    return all(
        ours == theirs or (ours and theirs and np.allclose(ours, theirs, rtol=0, atol=1e-3))
        for ours, theirs in ((a.orientation, b.orientation), (a.pixel_size, b.pixel_size))
    )


def _is_accessory(each: _Slice) -> bool:
    return not each.position or "LOCALIZER" in (each.header.get("ImageType") or ())


def _uid(each: _Slice) -> str:
    return str(each.header.get("SeriesInstanceUID", ""))


def _number(part: list[_Slice]) -> int:
    return int(part[0].header.get("SeriesNumber") or 0)


def _description(part: list[_Slice]) -> str:
    return str(part[0].header.get("SeriesDescription") or "")
