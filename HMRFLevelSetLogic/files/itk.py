"""What the readers that use SimpleITK share."""

from __future__ import annotations

import threading
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError

# Readers in two threads can crash the process, and a Dask worker may run several scans at once.
_ONE_AT_A_TIME = threading.Lock()


def image_reader(path: Path, image_io: str) -> sitk.ImageFileReader:
    with _ONE_AT_A_TIME:
        sitk.ProcessObject.SetGlobalWarningDisplay(False)
        reader = sitk.ImageFileReader()
        reader.SetImageIO(image_io)
    reader.SetFileName(str(path))
    return reader


def open_image(path: Path, image_io: str) -> sitk.ImageFileReader:
    """A reader that has read the header."""
    reader = image_reader(path, image_io)
    with _ONE_AT_A_TIME:
        reader.ReadImageInformation()
    return reader


def pixel_type(reader: sitk.ImageFileReader) -> np.dtype:
    dtype = sitk.GetArrayFromImage(sitk.Image([1, 1], reader.GetPixelID())).dtype
    if dtype.kind == "c":
        raise InputError(f"{reader.GetFileName()} holds complex voxels. Save their magnitude")
    return dtype


def metadata(reader: sitk.ImageFileReader) -> dict[str, str]:
    return {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}


class _Pixels:
    """Keeps an image alive for as long as an array looks at its memory."""

    def __init__(self, image: sitk.Image) -> None:
        self.image = image
        self.__array_interface__ = sitk.GetArrayViewFromImage(image).__array_interface__


def read_pixels(reader: sitk.ImageFileReader) -> np.ndarray:
    """The voxels, read-only and without a copy."""
    with _ONE_AT_A_TIME:
        return np.asarray(_Pixels(reader.Execute()))
