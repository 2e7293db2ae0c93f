"""Reading DICOM beside SimpleITK's series reader, listing a folder with a series for each file, and the preview."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import uid

from HMRFLevelSetLogic import InputError, Settings, phantoms, preview_png, segment
from HMRFLevelSetLogic.files.read import load, open_volume

from .common import gaussian_pass, parser, print_table, timed

CODECS = {
    uid.ExplicitVRLittleEndian: None,
    uid.JPEGLosslessSV1: partial(imagecodecs.jpeg8_encode, lossless=True, predictor=1, bitspersample=16),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: partial(imagecodecs.jpeg2k_encode, codecformat="j2k", reversible=True),
}


def save_slices(folder: Path, plane: np.ndarray, count: int, syntax: uid.UID, one_series: bool = True) -> Path:
    folder.mkdir()
    data = pydicom.Dataset()
    data.file_meta = pydicom.dataset.FileMetaDataset()
    data.file_meta.TransferSyntaxUID, data.SOPClassUID, data.Modality = syntax, uid.CTImageStorage, "CT"
    data.Rows, data.Columns = plane.shape
    data.ImageOrientationPatient, data.PixelSpacing = [1, 0, 0, 0, 1, 0], [1, 1]
    data.SamplesPerPixel, data.PhotometricInterpretation, data.PixelRepresentation = 1, "MONOCHROME2", 0
    data.BitsAllocated, data.BitsStored, data.HighBit = 16, 16, 15
    data.PixelData = pydicom.encaps.encapsulate([encode(plane)]) if (encode := CODECS[syntax]) else plane.tobytes()
    for z in range(count):
        data.SeriesInstanceUID, data.SOPInstanceUID = f"1.2.{0 if one_series else z}", f"1.3.{z}"
        data.ImagePositionPatient = [0, 0, z]
        data.save_as(folder / f"{z}.dcm", enforce_file_format=True)
    return folder


def reading(top: Path, count: int) -> Iterator[list[object]]:
    plane = np.uint16(np.random.default_rng(0).normal(1000, 20, (512, 512)))
    for syntax in CODECS:
        folder = save_slices(top / syntax, plane, count, syntax)
        peer = timed(lambda at=folder: sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(at))), 2)[0]
        ours = [timed(lambda at=folder, n=n: load(open_volume(at, threads=n)), 2)[0] for n in (1, 2)]
        yield [syntax.name.partition(",")[0], peer, *(each / peer for each in ours)]


def listing(top: Path) -> Iterator[list[object]]:
    def refuse(folder: Path) -> None:
        with suppress(InputError):
            open_volume(folder)

    for count in (200, 2000):
        folder = save_slices(top / str(count), np.zeros((4, 4), np.uint16), count, uid.ExplicitVRLittleEndian, False)
        yield [count, 1000 * timed(partial(refuse, folder))[0] / count]


def previews() -> Iterator[list[object]]:
    for side in (100, 215):
        scan = phantoms.scanned((side,) * 3, [phantoms.ball((side / 2,) * 3, side / 3)], (20, 200), noise=0.05).scan
        seconds = timed(partial(preview_png, segment(scan, settings=Settings(classes=2))), 3)[0]
        yield [scan.size, seconds, seconds / gaussian_pass(scan)]


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--slices", type=int, default=60)
    arguments = options.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        header = ["Compression", "SimpleITK, s", "Ours over that, 1 thread", "2 threads"]
        print_table(header, reading(Path(scratch), arguments.slices), "Reading a series")
        print_table(["Files", "ms for each"], listing(Path(scratch)), "A series for each file")
    print_table(["Voxels", "s", "Gaussian filters"], previews(), "The preview")
