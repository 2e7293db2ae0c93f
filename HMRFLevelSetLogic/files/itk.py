"""Reads files with SimpleITK, from any thread and under any name."""

from __future__ import annotations

import locale
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError

# ITK builds its factory list and its table of singletons on first use, without a lock, and MetaIO keeps its parser's
# state in globals. So every read holds this lock, apart from DICOM of a kind that has been read before.
_ALONE = threading.Lock()
_DICOM_KINDS_READ: set[object] = set()


@contextmanager
def _reader(path: Path, image_io: str) -> Iterator[sitk.ImageFileReader]:
    with _ALONE, _utf8_names() if sys.platform == "win32" else nullcontext():
        sitk.ProcessObject.SetGlobalWarningDisplay(False)
        reader = sitk.ImageFileReader()
        reader.SetImageIO(image_io)
        reader.SetFileName(str(path))
        yield reader


@contextmanager
def _utf8_names() -> Iterator[None]:
    """NrrdIO and MetaIO give UTF-8 names to the C library, which on Windows reads them in its locale's code page."""
    before = locale.setlocale(locale.LC_CTYPE)
    locale.setlocale(locale.LC_CTYPE, "en_US.UTF-8")
    try:
        yield
    finally:
        locale.setlocale(locale.LC_CTYPE, before)


def read_header(path: Path, image_io: str) -> sitk.ImageFileReader:
    with _reader(path, image_io) as reader:
        reader.ReadImageInformation()
    return reader


def pixel_type(path: Path, header: sitk.ImageFileReader) -> np.dtype:
    with _ALONE:
        dtype = sitk.GetArrayFromImage(sitk.Image([1, 1], header.GetPixelID())).dtype
    if dtype.kind == "c":
        raise InputError(f"{path} holds complex voxels. Save their magnitude")
    return dtype


class _Pixels:
    """Keeps an image alive for as long as an array looks at its memory."""

    def __init__(self, image: sitk.Image) -> None:
        self.image = image
        self.__array_interface__ = sitk.GetArrayViewFromImage(image).__array_interface__


def read_pixels(path: Path, image_io: str) -> np.ndarray:
    """The voxels, read-only and without a copy."""
    with _reader(path, image_io) as reader:
        return np.asarray(_Pixels(reader.Execute()))


def read_dicom_pixels(path: Path, kind: object) -> np.ndarray:
    """Files of one `kind`, their compression and pixel type, are read side by side once one has been read alone.

    GDCM opens files by their wide names on Windows, so it needs no locale.
    """
    if kind in _DICOM_KINDS_READ:
        return np.asarray(_Pixels(sitk.ReadImage(str(path), imageIO="GDCMImageIO")))
    pixels = read_pixels(path, "GDCMImageIO")
    _DICOM_KINDS_READ.add(kind)
    return pixels
