"""One DICOM file: where its frames lie, and their stored values. pydicom parses; GDCM unpacks compressed pixels."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom
from pydicom import uid

from ..errors import InputError
from .source import damaged, reading

MOST_FRAMES = 100_000  # in one file
_PIXEL_TAGS = (0x7FE00010, 0x7FE00008, 0x7FE00009)  # integers, floats and doubles
_FRAME_TIMES = (0x00181063, 0x00181065)  # the tags by which the frames of a film advance
_UNDEFINED_LENGTH = 0xFFFFFFFF
_ELEMENT_HEAD = 12  # bytes of tag, type and length before compressed pixels
_ITEM_BYTES = 8  # the least that a compressed frame takes
_PIXEL_MODULE = ("Rows", "Columns", "NumberOfFrames", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation")
# The private tags that count the slices in a mosaic, by a word in their creator's name: Siemens', and United Imaging's.
_MOSAIC_COUNTS = {0x0019100A: "SIEMENS MR", 0x00651050: "IMAGE PRIVATE"}
# What tells apart the volumes of one series, with the names that an enhanced file uses.
VOLUME_TAGS = {
    "echo": ("EffectiveEchoTime", "EchoNumbers", "EchoTime"),
    "time point": ("TemporalPositionIndex", "TemporalPositionIdentifier"),
    "image type": ("FrameType", "ImageType"),
    "stack": ("StackID",),
    "acquisition": ("FrameAcquisitionNumber", "AcquisitionNumber"),
}


class Frame(NamedTuple):
    file: Path
    number: int  # within the file, from 0
    header: Any
    position: tuple[float, ...] | None
    orientation: tuple[float, ...] | None
    pixel_size: tuple[float, ...] | None  # between rows, between columns
    step: float  # the stated distance to the next slice, or 0
    rescale: tuple[float, float]
    volume: tuple[str, ...]  # the values of VOLUME_TAGS
    segment: int  # in a DICOM SEG

    @property
    def axes(self) -> np.ndarray:
        """The directions of a row and of a column."""
        return np.reshape(self.orientation or (1, 0, 0, 0, 1, 0), (2, 3))


class Fault(NamedTuple):
    """A file that cannot be read, with as much of its header as can."""

    file: Path
    header: Any
    error: InputError


def read_frames(file: Path) -> list[Frame] | Fault:
    """No frames for a file that is no image, such as a report."""
    header: Any = pydicom.Dataset()
    try:
        with reading(file):
            header = pydicom.dcmread(file, defer_size=1024, force=True)
            return _frames(file, header)
    except InputError as error:
        return Fault(file, header or _beginning(file), error)


def _beginning(file: Path) -> Any:
    """The header of a file whose compressed pixels are cut short, which pydicom otherwise drops whole."""
    try:
        with reading(file):
            return pydicom.dcmread(file, stop_before_pixels=True, force=True)
    except InputError:
        return pydicom.Dataset()


def _pixel_element(header: Any) -> Any:
    """As it lies in the file, or None. A look-up by name would read all the pixels."""
    return next((each for each in reversed(header.values()) if each.tag in _PIXEL_TAGS), None)


def _frames(file: Path, header: Any) -> list[Frame]:
    pixels = _pixel_element(header)
    if pixels is None:
        kind = header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")
        if not kind or not kind.is_private and ("Image Storage" in kind.name or kind.name == kind or "Rows" in header):
            raise damaged(file, "it ends before its pixels do")
        return []
    count = int(header.get("NumberOfFrames") or 1)
    if not 0 < count <= MOST_FRAMES:
        raise InputError(f"{file} declares {count:,} frames, and the limit is {MOST_FRAMES:,}. Export it again")
    length, room = getattr(pixels, "length", _UNDEFINED_LENGTH), file.stat().st_size
    if length == _UNDEFINED_LENGTH:
        whole = count * _ITEM_BYTES <= room
    else:
        whole = 8 * length >= count * header.Rows * header.Columns * header.BitsAllocated
        whole &= _syntax(header) == uid.DeflatedExplicitVRLittleEndian or pixels.value_tell + length <= room
    if not whole:
        raise damaged(file, f"its pixels end before the {count:,} frames that it declares do")
    shared = _opened(header.get("SharedFunctionalGroupsSequence", ()))
    if groups := header.get("PerFrameFunctionalGroupsSequence"):
        return [_frame(file, index, header, [*_opened([groups[index]]), *shared, header]) for index in range(count)]
    first = _frame(file, 0, header, [*shared, header])
    if count == 1:
        return [first]
    return [first._replace(number=index, position=each) for index, each in enumerate(_positions(first, count))]


def _positions(first: Frame, count: int) -> list[tuple[float, ...] | None]:
    """An old multi-frame file gives the first frame's alone. ITK stacks the others along the normal."""
    if first.header.get("FrameIncrementPointer") in _FRAME_TIMES and "SpacingBetweenSlices" not in first.header:
        return [first.position or (0.0, 0.0, 0.0)] * count
    if not (first.position and first.step):
        return [None] * count
    steps = np.outer(np.arange(count) * first.step, np.cross(*first.axes))
    return list(map(tuple, np.add(first.position, steps).tolist()))


def _opened(groups: Any) -> list[Any]:
    """The data sets in an enhanced file's functional groups."""
    return [item for group in groups for each in group if each.VR == "SQ" and not each.is_private for item in each]


def _frame(file: Path, index: int, header: Any, scopes: list[Any]) -> Frame:
    def value(*names: str) -> Any:
        """The first of these that is given, for the frame itself, for all frames, or for the file."""
        tags = map(pydicom.datadict.tag_for_keyword, names)
        found = (scope[tag].value for tag in tags for scope in scopes if tag in scope)
        return next((each for each in found if each not in (None, "")), None)

    def numbers(count: int, *names: str) -> tuple[float, ...] | None:
        values = value(*names)
        values = tuple(map(float, values)) if hasattr(values, "append") and all(each != "" for each in values) else ()
        return values if len(values) == count and np.isfinite(values).all() else None

    orientation = numbers(6, "ImageOrientationPatient")
    try:
        size = numbers(2, "PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")
        step = abs(float(value("SpacingBetweenSlices") or value("SliceThickness") or 0))
    except ValueError:  # as for a decimal comma; --spacing can stand in for these
        size, step = None, 0.0
    slope, intercept = value("RescaleSlope", "DoseGridScaling"), value("RescaleIntercept")
    if slope is None and (mapping := value("RealWorldValueMappingSequence")):
        slope, intercept = mapping[0].get("RealWorldValueSlope"), mapping[0].get("RealWorldValueIntercept")
    elif slope is None:
        slope, intercept = value("RealWorldValueSlope"), value("RealWorldValueIntercept", "RescaleIntercept")
    return Frame(
        file,
        index,
        header,
        numbers(3, "ImagePositionPatient"),
        orientation if orientation and any(orientation) else None,
        size if size and min(size) > 0 else None,
        step,
        (float(slope or 1), float(intercept or 0)),
        tuple(str(value(*names)) for names in VOLUME_TAGS.values()),
        int(value("ReferencedSegmentNumber") or 0),
    )


def is_segmentation(header: Any) -> bool:
    return header.get("Modality") == "SEG" or "SegmentSequence" in header


def why_unusable(header: Any) -> str | None:
    """What is wrong with an image whose values are not one slice's intensities."""
    mosaic = bool({"MOSAIC", "GRID", "VFRAME"} & set(np.char.upper(np.ravel(header.get("ImageType") or ""))))
    for tag, creator in _MOSAIC_COUNTS.items():
        mosaic |= tag in header and creator in str(header[tag].private_creator or creator).upper()
    if mosaic:
        return "is a mosaic of slices. Convert the series to NIfTI first, with dcm2niix"
    colour = header.get("SamplesPerPixel", 1) > 1 or header.get("PhotometricInterpretation") == "PALETTE COLOR"
    if colour and not is_segmentation(header):
        return "holds colour pictures, not intensities. Use the original series"
    return None


def _syntax(header: Any) -> Any:
    """The transfer syntax. A file that states none is uncompressed, and pydicom has found its byte order."""
    stated = header.file_meta.get("TransferSyntaxUID")
    return stated or (uid.ImplicitVRLittleEndian if header.is_little_endian else uid.ExplicitVRBigEndian)


def is_compressed(header: Any) -> bool:
    return bool(_syntax(header).is_compressed)


def stored_frames(file: Path, header: Any) -> Callable[[int], np.ndarray]:
    """Reads the pixels, and returns what gives a frame's values by its number, neither rescaled nor inverted."""
    with reading(file):
        rows, columns = header.Rows, header.Columns
        if is_compressed(header):
            pixels = _unpacked(file, header)
        else:
            data = pydicom.dcmread(file, force=True)  # anew, or the header would keep the pixels
            data.file_meta.TransferSyntaxUID = _syntax(data)
            if data.BitsAllocated == 1:
                return lambda number: _bits(data.PixelData, number * rows * columns, rows * columns).reshape(rows, -1)
            pixels = data.pixel_array
            if pixels.dtype.kind in "iu" and (unused := data.BitsAllocated - data.BitsStored):
                pixels = pixels << unused >> unused  # pydicom 2 leaves what those bits hold
        return pixels.reshape(int(header.get("NumberOfFrames") or 1), rows, columns).__getitem__


def _bits(packed: bytes, start: int, count: int) -> np.ndarray:
    """One frame at a time, since all the frames of a large segmentation take gigabytes."""
    part = np.frombuffer(packed, np.uint8)[start // 8 : (start + count) // 8 + 1]
    return np.unpackbits(part, bitorder="little")[start % 8 :][:count]


def _unpacked(file: Path, header: Any) -> np.ndarray:
    """GDCM is given the pixels alone. With their header it would rescale them by rules of its own, and invert some."""
    from .itk import read_dicom_pixels

    bare = _bare_header(_syntax(header), *map(header.get, _PIXEL_MODULE))
    with tempfile.TemporaryDirectory() as folder, open(file, "rb") as original:
        original.seek(_pixel_element(header).value_tell - _ELEMENT_HEAD)
        (copy := Path(folder, "pixels.dcm")).write_bytes(bare + original.read())
        return read_dicom_pixels(copy, (_syntax(header), header.BitsAllocated, header.PixelRepresentation))


@lru_cache(16)
def _bare_header(syntax: Any, *pixel_module: Any) -> bytes:
    bare: Any = pydicom.Dataset()
    bare.preamble, bare.file_meta = bytes(128), pydicom.dataset.FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = syntax
    bare.file_meta.MediaStorageSOPClassUID = bare.SOPClassUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    bare.SamplesPerPixel, bare.PhotometricInterpretation = 1, "MONOCHROME2"
    bare.update({name: value for name, value in zip(_PIXEL_MODULE, pixel_module, strict=True) if value is not None})
    pydicom.dcmwrite(written := io.BytesIO(), bare)
    return written.getvalue()
