"""Small scans in every format, and a way to run the command, for the tests of files and commands."""

import contextlib
import csv
import io
import json
import time
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from HMRFLevelSetLogic.cli.main import main
from HMRFLevelSetLogic.voxels.grid import Grid

OBLIQUE = Grid((5, 6, 7), (1.5, 0.7, 0.5), (10.0, -20.0, 30.0), sitk.VersorTransform((1, 2, 3), 0.4).GetMatrix())
RAMP = np.arange(210, dtype=np.int16).reshape(5, 6, 7)


def ball(shape=(20, 22, 24), radius=7, seed=0):
    """A bright ball in noise, and its labels."""
    offsets = np.ogrid[tuple(slice(-(n - 1) / 2, n / 2) for n in shape)]
    truth = 1 + (sum(each**2 for each in offsets) < radius**2).astype(np.uint8)
    return (1000 * truth.astype(int) + np.random.default_rng(seed).normal(0, 30, shape)).astype(np.uint16), truth


def as_image(array, grid=None):
    image = sitk.GetImageFromArray(array.astype(np.uint8) if array.dtype == bool else array)
    if grid:
        image.SetSpacing(grid.spacing[::-1])
        image.SetOrigin(grid.origin)
        image.SetDirection(grid.direction)
    return image


def save(path, array, grid=None, compress=False):
    """Writes with SimpleITK, so that no test of a reader relies on our own writer."""
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(array if isinstance(array, sitk.Image) else as_image(array, grid), path, compress)
    return path


def voxels_in(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def record_in(folder):
    return json.loads((folder / "run.json").read_text(encoding="utf-8"))


def rows_in(path):
    with open(path, encoding="utf-8-sig", newline="") as table:
        return list(csv.DictReader(table))


def save_dicom(folder, planes, positions, prefix="", **tags):
    """A CT series with 1 mm pixels, in files that are named against the order of the slices."""
    folder.mkdir(parents=True, exist_ok=True)
    series = generate_uid()
    for index, (plane, position) in enumerate(zip(planes, positions, strict=True)):
        data = Dataset()
        data.file_meta = FileMetaDataset()
        data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        data.SOPClassUID, data.SOPInstanceUID, data.SeriesInstanceUID = CTImageStorage, generate_uid(), series
        data.Modality, data.PatientName, data.PatientID, data.SeriesNumber = "CT", "Secret^Name", "SecretID", 1
        data.ImagePositionPatient = [round(float(each), 4) for each in position]
        data.ImageOrientationPatient, data.PixelSpacing = [1, 0, 0, 0, 1, 0], [1, 1]
        data.Rows, data.Columns = plane.shape[-2:]
        data.SamplesPerPixel, data.PhotometricInterpretation = 1, "MONOCHROME2"
        data.BitsAllocated, data.BitsStored, data.HighBit, data.PixelRepresentation = 16, 16, 15, 1
        data.PixelData = plane.astype("<i2").tobytes()
        for name, value in tags.items():
            setattr(data, name, value(index) if callable(value) else value)
        data.save_as(folder / f"{prefix}IM{len(planes) - index}", enforce_file_format=True)
    return folder


def group(**sequences):
    """A functional group of an enhanced DICOM file, with one item in each sequence."""
    data = Dataset()
    for name, values in sequences.items():
        item = Dataset()
        item.update(values)
        setattr(data, name, [item])
    return data


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    def refused(self, *words):
        return self.status == 2 and all(word in self.err for word in words)


def command(*words):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        status = main([str(word) for word in words])
    return Ran(status, out.getvalue(), err.getvalue())


def succeed(*words):
    ran = command(*words)
    assert ran.status == 0, ran.err
    return ran


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)
    return value
