import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import Dataset, dcmread
from pydicom.uid import EnhancedCTImageStorage, RLELossless
from scan_files import OBLIQUE, RAMP, ball, group, record_in, save_dicom, succeed

from HMRFLevelSetLogic import InputError
from HMRFLevelSetLogic.files import dicom_files, itk
from HMRFLevelSetLogic.files.formats import ReadOptions
from HMRFLevelSetLogic.files.read import load, open_volume, read_volume

EVEN = [(0, 0, 2 * z) for z in range(len(RAMP))]


def test_an_oblique_series_is_ordered_by_position_and_not_resampled(tmp_path):
    matrix = OBLIQUE.index_to_lps
    axes = np.reshape(OBLIQUE.direction, (3, 3)).T[:2].ravel().round(8).tolist()
    positions = [(matrix @ (0, 0, z, 1))[:3] for z in range(5)]
    tags = {"ImageOrientationPatient": axes, "PixelSpacing": [0.7, 0.5], "RescaleSlope": 1, "RescaleIntercept": -1024}
    folder = save_dicom(tmp_path / "study" / "series", RAMP, positions, **tags)
    shutil.copy(folder / "IM2", folder / "IM2 (copy)")
    (folder / "README.txt").write_text("exported")
    voxels, grid = read_volume(tmp_path)
    np.testing.assert_array_equal(voxels, RAMP - 1024)
    np.testing.assert_allclose(grid.index_to_lps, matrix, atol=1e-3)
    assert not open_volume(tmp_path).notes


def test_each_slice_has_its_own_slope(tmp_path):
    save_dicom(tmp_path, RAMP, EVEN, RescaleSlope=lambda z: 1 + z / 2, RescaleIntercept=0)
    np.testing.assert_allclose(read_volume(tmp_path)[0], RAMP * (1 + np.arange(5) / 2)[:, None, None])


def compress(folder):
    for file in list(folder.iterdir()):
        data = dcmread(file)
        data.compress(RLELossless)
        data.save_as(file)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("shown", ["MONOCHROME1", "MONOCHROME2"])
def test_values_are_slope_times_stored_plus_intercept_however_they_are_shown(tmp_path, shown, compressed):
    tags = {"RescaleSlope": 2, "RescaleIntercept": -1024, "BitsStored": 12, "HighBit": 11}
    save_dicom(tmp_path, RAMP - 9, EVEN, PhotometricInterpretation=shown, **tags)
    if compressed:
        compress(tmp_path)
    np.testing.assert_array_equal(load(open_volume(tmp_path, threads=3)), 2 * (RAMP - 9) - 1024, strict=True)


def test_other_scales_that_a_header_states(tmp_path):
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [200, 5, 16])
    table.add_new("LUTData", "OW", (3 * np.arange(200, dtype="<u2")).tobytes())
    mapping = Dataset()
    mapping.RealWorldValueSlope, mapping.RealWorldValueIntercept = 0.25, 7
    for name, value, expected in [
        ("ModalityLUTSequence", [table], 3 * np.clip(RAMP - 5, 0, 199)),
        ("RealWorldValueMappingSequence", [mapping], RAMP / 4 + 7),
        ("DoseGridScaling", 0.5, RAMP / 2),
    ]:
        np.testing.assert_array_equal(
            read_volume(save_dicom(tmp_path / name, RAMP, EVEN, **{name: value}))[0], expected
        )


@pytest.mark.parametrize("size", [[0, 0], None])
def test_a_broken_pixel_size_is_a_missing_one(tmp_path, size):
    source = open_volume(save_dicom(tmp_path, RAMP, EVEN, PixelSpacing=size))
    assert not source.has_spacing and source.grid.spacing == (2, 1, 1)


@pytest.mark.parametrize(("frames", "cause"), [(30_000_000, "limit is 100,000"), (90_000, "pixels end before")])
def test_a_file_that_declares_too_many_frames_is_refused_before_they_are_listed(tmp_path, monkeypatch, frames, cause):
    monkeypatch.setattr(dicom_files, "_frame", None)
    with pytest.raises(InputError, match=cause):
        read_volume(save_dicom(tmp_path, RAMP[:1], EVEN[:1], NumberOfFrames=frames))


@pytest.mark.parametrize("tilt", [0, 0.33, -0.33])
@pytest.mark.parametrize("heights", [[0, 2, 4, 6, 8], [0, 2, 4, 9, 14]])
def test_tilted_and_uneven_slices_land_in_their_true_place(tmp_path, tilt, heights):
    """The intensity is a linear function of position, which interpolation must reproduce."""
    y, x = np.mgrid[:20, :9]
    save_dicom(tmp_path, [100 * (x + 2 * (y + tilt * z) + 3 * z) for z in heights], [(0, tilt * z, z) for z in heights])
    voxels, grid = read_volume(tmp_path)
    indices = np.argwhere(np.isfinite(voxels))
    lps = indices[:, ::-1] @ grid.index_to_lps[:3, :3].T + grid.origin
    inner = np.abs(lps[:, 1] - tilt * lps[:, 2] - 9.5) < 7
    np.testing.assert_allclose(voxels[tuple(indices.T)][inner], 100 * lps[inner] @ (1, 2, 3), atol=1.5)
    assert len(indices) == pytest.approx(20 * 9 * len(voxels), rel=0.03)
    assert bool(open_volume(tmp_path).notes) == bool(tilt or heights[-1] > 8)
    assert not open_volume(tmp_path).warnings


def test_resampling_does_not_blend_padding_with_air(tmp_path):
    planes = np.where(np.arange(6)[:, None] < 2, -3024, np.full_like(RAMP, -1000))
    voxels, _ = read_volume(save_dicom(tmp_path, planes, [(0, 0.3 * z, z) for z in range(5)]))
    assert set(voxels[np.isfinite(voxels)]) == {-1000}


def test_a_lost_slice_is_flagged(tmp_path):
    (save_dicom(tmp_path, RAMP, EVEN) / "IM3").unlink()
    assert [flag.code for flag in open_volume(tmp_path).warnings] == ["missing-slices"]
    np.testing.assert_allclose(read_volume(tmp_path)[0], RAMP)


@pytest.mark.parametrize("kept", [100, 140, 450, -500, -10])
@pytest.mark.parametrize("name", ["IM1", "IM3"])
def test_a_truncated_slice_is_named(tmp_path, name, kept):
    save_dicom(tmp_path, ball((5, 30, 30))[0], EVEN)
    (tmp_path / f"{name}.dcm").write_bytes((tmp_path / name).read_bytes()[:kept])
    (tmp_path / name).unlink()
    if name == "IM1" and kept > 0:  # nothing tells that it is a slice of this series, and it leaves no gap
        (flag,) = open_volume(tmp_path).warnings
        assert flag.code == "unreadable-files" and name in flag.message
    else:
        with pytest.raises(InputError, match=name):
            read_volume(tmp_path)


def test_several_series_are_listed_and_one_can_be_chosen(tmp_path):
    save_dicom(tmp_path, RAMP[:1], EVEN[:1], "scout", SeriesNumber=1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    save_dicom(tmp_path, RAMP, EVEN, "a", SeriesNumber=2, SeriesDescription="Soft")
    np.testing.assert_array_equal(read_volume(tmp_path)[0], RAMP)
    save_dicom(tmp_path, RAMP + 1, EVEN, "b", SeriesNumber=3, SeriesDescription="Bone kernel")
    with pytest.raises(InputError, match="(?s)--series.*2: 'Soft', 7 × 6 × 5.*3: 'Bone kernel'"):
        read_volume(tmp_path)
    for choice in ("3", "bone"):
        np.testing.assert_array_equal(read_volume(tmp_path, ReadOptions(series=choice))[0], RAMP + 1)
    with pytest.raises(InputError, match="no series '9'"):
        read_volume(tmp_path, ReadOptions(series="9"))


def test_a_time_series_is_refused(tmp_path):
    with pytest.raises(InputError, match="fourth dimension with 2"):
        read_volume(save_dicom(tmp_path, [*RAMP, *RAMP + 1], EVEN * 2))


@pytest.mark.parametrize("compressed", [False, True])
def test_an_enhanced_multi_frame_file(tmp_path, compressed):
    frames = [
        group(
            PlanePositionSequence={"ImagePositionPatient": [1, 2, 8 - 2 * z]},
            PixelValueTransformationSequence={"RescaleSlope": 1 + z, "RescaleIntercept": -5, "RescaleType": "HU"},
        )
        for z in range(5)
    ]
    shared = group(
        PixelMeasuresSequence={"PixelSpacing": [0.7, 0.5]},
        PlaneOrientationSequence={"ImageOrientationPatient": [1, 0, 0, 0, 1, 0]},
    )
    tags = {"PerFrameFunctionalGroupsSequence": frames, "SharedFunctionalGroupsSequence": [shared]}
    save_dicom(tmp_path, [RAMP], EVEN[:1], SOPClassUID=EnhancedCTImageStorage, NumberOfFrames=5, **tags)
    if compressed:
        compress(tmp_path)
    voxels, grid = read_volume(tmp_path / "IM1")
    np.testing.assert_allclose(voxels[::-1], RAMP * np.arange(1, 6)[:, None, None] - 5)
    assert (grid.spacing, grid.origin) == ((2, 0.7, 0.5), (1, 2, 0))


def test_outputs_say_that_slices_were_resampled_and_name_no_patient(tmp_path):
    save_dicom(tmp_path / "scan", ball()[0], [(0, 0.3 * z, z) for z in range(20)], SeriesDescription="Secret")
    succeed("segment", tmp_path / "scan", "-o", tmp_path / "out", "--classes", 2, "--save", "all")
    assert "resampled" in record_in(tmp_path / "out")["notes"][0]
    assert sitk.ReadImage(tmp_path / "out" / "labels.seg.nrrd").GetSize() == (24, 28, 20)
    assert not any(b"Secret" in file.read_bytes() for file in (tmp_path / "out").iterdir())


def test_the_first_compressed_file_of_a_kind_is_decoded_alone_and_the_rest_side_by_side(monkeypatch):
    """ITK sets itself up on first use, without a lock."""
    busy, seen = [], []

    def execute(*_, **__):
        busy.append(None)
        time.sleep(0.05)
        seen.append(len(busy))
        busy.pop()
        return sitk.Image([2, 2], sitk.sitkUInt8)

    monkeypatch.setattr(sitk.ImageFileReader, "Execute", execute)
    kind = object()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: itk.read_dicom_pixels("a.dcm", kind), range(12)))
    assert seen[0] == 1 and max(seen) > 1
