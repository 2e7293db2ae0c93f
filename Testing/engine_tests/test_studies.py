"""Studies and CDs: what lies beside a series never blocks it, and is never taken for its slices."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import Dataset, dcmread, uid
from scan_files import RAMP, group, save, save_dicom

from HMRFLevelSetLogic import InputError
from HMRFLevelSetLogic.cohort.discovery import find_cohort
from HMRFLevelSetLogic.cohort.studies import Studies
from HMRFLevelSetLogic.files import dicom_series
from HMRFLevelSetLogic.files.formats import ReadOptions, files_behind
from HMRFLevelSetLogic.files.read import open_volume, read_volume
from HMRFLevelSetLogic.run.job import Inputs, Job
from HMRFLevelSetLogic.run.loading import Companions, Store, open_scan

EVEN = [(0, 0, 2 * z) for z in range(5)]
BETWEEN = [(0, 0, 2 * z + 1) for z in range(5)]
ONE_SERIES = {"SeriesInstanceUID": "1.2.3"}


def assert_reads(path, expected=RAMP, series=None):
    np.testing.assert_array_equal(read_volume(path, ReadOptions(series=series))[0], expected)


def save_without_pixels(file, kind):
    data = dcmread(save_dicom(file.parent, RAMP[:1], EVEN[:1], "spare") / "spareIM1")
    (file.parent / "spareIM1").unlink()
    del data.PixelData, data.Rows
    data.SOPClassUID = data.file_meta.MediaStorageSOPClassUID = kind
    data.save_as(file)


def test_a_cd_is_searched_to_its_depth_whatever_lies_on_top(tmp_path):
    series = save_dicom(tmp_path / "DICOM" / "PA1" / "ST1" / "SE2", RAMP, EVEN, SeriesNumber=2)
    save_without_pixels(tmp_path / "DICOMDIR", uid.MediaStorageDirectoryStorage)
    save_without_pixels(tmp_path / "report.dcm", uid.BasicTextSRStorage)
    save_dicom(tmp_path, RAMP[:1], EVEN[:1], "dose", SeriesNumber=999)
    save_dicom(tmp_path, RAMP[:3], EVEN[:3], "scout", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    save_dicom(tmp_path / "results", RAMP, EVEN, SeriesNumber=7)
    (tmp_path / "results" / "run.json").write_text("{}")
    for name in ("logo.png", "logo.tif", "page1.jpg", "page2.jpg", "page3.jpg", "viewer/icon1.tif", "viewer/icon2.tif"):
        save(tmp_path / name, RAMP[0].astype(np.uint8))
    for path in (tmp_path, tmp_path / "DICOMDIR"):
        assert_reads(path)
        assert series / "IM1" in files_behind(path)
    assert Studies().scans_in(tmp_path) == [(series, None)]


@pytest.mark.parametrize("beside", ["report.dcm", "scan.nii"])
def test_a_logo_is_not_the_scan_of_a_folder_that_holds_more(tmp_path, beside):
    save(tmp_path / "logo.png", RAMP[0].astype(np.uint8))
    if beside == "scan.nii":
        save(tmp_path / beside, RAMP)
    else:
        save_without_pixels(tmp_path / beside, uid.BasicTextSRStorage)
    with pytest.raises(InputError, match="no images|such as scan.nii"):
        read_volume(tmp_path)


def test_a_stack_of_pictures_is_found_below_a_logo_and_above_dicom(tmp_path):
    save(tmp_path / "logo.png", RAMP[0].astype(np.uint8))
    for z, plane in enumerate(RAMP):
        save(tmp_path / "rec" / f"slice{z}.tif", plane)
    assert_reads(tmp_path)
    save_dicom(tmp_path / "rec" / "export", RAMP + 1, EVEN)
    assert_reads(tmp_path / "rec")


def test_each_scan_of_a_study_is_located_with_the_key_that_reads_it(tmp_path):
    places = [tmp_path, tmp_path / "a", tmp_path / "b", tmp_path / "b", tmp_path / "c"]
    for offset, folder in enumerate(places):
        save_dicom(folder, RAMP + offset, EVEN, str(offset), SeriesNumber=min(offset, 2))
    (tmp_path / "c" / "more").mkdir()
    (tmp_path / "c" / "4IM3").rename(tmp_path / "c" / "more" / "4IM3")
    located = Studies().scans_in(tmp_path)
    assert located == list(zip(places, [None, None, "2.1", "2.2", None], strict=True))
    for offset, (folder, key) in enumerate(located):
        assert_reads(folder, RAMP + offset, key)
    assert_reads(tmp_path, RAMP + 1, "1")


def test_two_patients_with_one_series_uid_are_not_joined(tmp_path):
    save_dicom(tmp_path / "a", RAMP, EVEN, **ONE_SERIES)
    save_dicom(tmp_path / "b", RAMP, BETWEEN, PatientID="other", **ONE_SERIES)
    with pytest.raises(InputError, match="several series"):
        read_volume(tmp_path)


@pytest.mark.parametrize("kept", [0, 200, -100, -10])
def test_a_damaged_file_of_another_series_does_not_block_the_chosen_one(tmp_path, kept):
    save_dicom(tmp_path, RAMP, EVEN, SeriesDescription="t1")
    save_dicom(tmp_path, RAMP + 1, EVEN, "b", SeriesNumber=2)
    (tmp_path / "b.dcm").write_bytes((tmp_path / "bIM3").read_bytes()[:kept])
    (tmp_path / "bIM3").unlink()
    assert_reads(tmp_path, series="t1")
    with pytest.raises(InputError, match="several series"):
        read_volume(tmp_path)
    with pytest.raises(InputError, match="b.dcm.*damaged"):
        read_volume(tmp_path, ReadOptions(series="2"))


@pytest.mark.parametrize(
    "sign", ["MOSAIC", "VFRAME", (0x19, "SIEMENS MR HEADER", 0x0A), (0x65, "Image Private Header", 0x50)]
)
def test_a_mosaic_is_never_a_slice_and_blocks_no_other_series(tmp_path, sign):
    save_dicom(
        tmp_path,
        RAMP + 1,
        EVEN,
        "bold",
        SeriesNumber=9,
        ImageType=["ORIGINAL", sign if sign in ("MOSAIC", "VFRAME") else "M"],
    )
    for file in list(tmp_path.iterdir()) if isinstance(sign, tuple) else ():
        data = dcmread(file)
        data.private_block(*sign[:2], create=True).add_new(sign[2], "US", 36)
        data.save_as(file)
    with pytest.raises(InputError, match="mosaic"):
        read_volume(tmp_path)
    assert_reads(save_dicom(tmp_path, RAMP, EVEN))


def test_another_vendors_use_of_that_tag_makes_no_mosaic(tmp_path):
    for file in list(save_dicom(tmp_path, RAMP, EVEN).iterdir()):
        data = dcmread(file)
        data.private_block(0x19, "GEMS_ACQU_01", create=True).add_new(0x0A, "US", 36)
        data.save_as(file)
    assert_reads(tmp_path)


@pytest.mark.parametrize("places", [EVEN, BETWEEN])
@pytest.mark.parametrize("tag", ["AcquisitionNumber", "EchoTime", "EchoNumbers", "TemporalPositionIdentifier"])
def test_two_acquisitions_in_one_series_are_kept_apart(tmp_path, tag, places):
    save_dicom(tmp_path, RAMP, EVEN, "a", **ONE_SERIES, **{tag: 1})
    save_dicom(tmp_path, RAMP + 1, places, "b", **ONE_SERIES, **{tag: 2})
    with pytest.raises(InputError, match=r"(?s)fourth dimension with 2.*--series.*1\.2: .* 2"):
        read_volume(tmp_path)
    assert_reads(tmp_path, RAMP + 1, "1.2")


def test_acquisitions_that_follow_each_other_are_one_volume(tmp_path):
    assert_reads(save_dicom(tmp_path, RAMP, EVEN, AcquisitionNumber=lambda z: z // 3))
    assert not open_volume(tmp_path).warnings


def test_the_passes_of_an_mr_scan_are_one_volume_with_a_flag(tmp_path):
    assert_reads(save_dicom(tmp_path, RAMP, EVEN, Modality="MR", AcquisitionNumber=lambda z: z % 2))
    assert [flag.code for flag in open_volume(tmp_path).warnings] == ["interleaved-acquisitions"]


@pytest.mark.parametrize("placed", [True, False])
def test_a_slice_sent_twice_is_one_slice(tmp_path, placed):
    tags = ONE_SERIES | {"SliceThickness": 2} | ({} if placed else {"ImagePositionPatient": None})
    save_dicom(tmp_path, RAMP, EVEN, InstanceNumber=lambda z: z, **tags)
    save_dicom(tmp_path / "again", RAMP[:2], EVEN[:2], InstanceNumber=lambda z: z, **tags)
    shutil.copy(tmp_path / "IM2", tmp_path / "IM2 (copy)")
    (tmp_path / "IM1 (broken off)").write_bytes((tmp_path / "IM1").read_bytes()[:-10])
    assert_reads(tmp_path)
    assert not open_volume(tmp_path).warnings


def test_a_series_for_each_file_is_listed_without_comparing_them(tmp_path, monkeypatch):
    save_dicom(tmp_path, [RAMP[0]] * 60, EVEN[:1] * 60, SeriesInstanceUID=lambda z: f"1.2.{z}")
    looks, identity = [], dicom_series._identity
    monkeypatch.setattr(dicom_series, "_identity", lambda header: looks.append(None) or identity(header))
    with pytest.raises(InputError, match=r"(?s)several series.*1\.50: .*and 10 more$"):
        read_volume(tmp_path)
    assert len(looks) == 60


def save_seg(file, masks, positions, kind="BINARY", **measures):
    """Frames for the slices that each segment touches, from the top down."""
    frames = [(n, z) for n, mask in enumerate(masks.values(), 1) for z in range(len(mask))[::-1] if mask[z].any()]
    values = np.array([list(masks.values())[n - 1][z] for n, z in frames])
    pixels = np.packbits(values, bitorder="little") if kind == "BINARY" else np.uint8(60 + 100 * values)
    if kind == "LABELMAP":
        pixels = np.uint8(values * np.array(frames)[:, 0, None, None])
    tags = {"Modality": "SEG", "SegmentationType": kind, "NumberOfFrames": len(frames), "PixelData": pixels.tobytes()}
    bits = 1 if kind == "BINARY" else 8
    tags |= {"BitsAllocated": bits, "BitsStored": bits, "HighBit": bits - 1, "PixelRepresentation": 0}
    tags |= {"MaximumFractionalValue": 255} if kind == "FRACTIONAL" else {}
    tags["SegmentSequence"] = [Dataset() for _ in masks]
    for number, (item, name) in enumerate(zip(tags["SegmentSequence"], masks, strict=True), 1):
        item.SegmentNumber, item.SegmentLabel = number, name
    tags["SharedFunctionalGroupsSequence"] = [group(PixelMeasuresSequence={"PixelSpacing": [1, 1], **measures})]
    tags["PerFrameFunctionalGroupsSequence"] = [
        group(
            PlanePositionSequence={"ImagePositionPatient": list(positions[z])},
            SegmentIdentificationSequence={"ReferencedSegmentNumber": n},
        )
        for n, z in frames
    ]
    save_dicom(file.parent, values[:1], positions[:1], "seg", SOPClassUID=uid.SegmentationStorage, **tags)
    return (file.parent / "segIM1").rename(file)


def steering(scan, **files):
    inputs = Inputs(scan, **files)
    return Companions(inputs, open_scan(inputs), Store()).arguments


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL"])
@pytest.mark.parametrize("measures", [{"SliceThickness": 2}, {"SpacingBetweenSlices": 2, "SliceThickness": 5}])
def test_a_dicom_seg_is_a_mask_or_seeds_with_segments_chosen_by_name(tmp_path, kind, measures):
    liver, lesion = (RAMP % 3 == 0) & (RAMP // 42 % 4 == 0), (RAMP % 2 == 0) & (RAMP >= 168)  # slices 0 and 4, and 4
    scan = save_dicom(tmp_path, RAMP, EVEN)
    seg = save_seg(tmp_path / "seg.dcm", {"Liver": liver, "lesion": lesion}, EVEN, kind, **measures)
    np.testing.assert_array_equal(steering(scan, mask=seg)["mask"], liver | lesion)
    np.testing.assert_array_equal(steering(scan, mask=seg, mask_segments=("liver",))["mask"], liver)
    seeds = steering(scan, seeds=seg)
    np.testing.assert_array_equal(seeds["seeds"], np.where(lesion, 2, liver))
    assert seeds["names"] == {1: "Liver", 2: "lesion"}
    with pytest.raises(InputError, match="is a segmentation"):
        open_scan(Inputs(seg))


def test_a_label_map_seg_of_a_tilted_series_lies_on_its_resampled_scan(tmp_path):
    tilted, masks = [(0, z, 2 * z) for z in range(5)], {"low": RAMP < 42, "high": RAMP >= 126}
    scan = save_dicom(tmp_path / "scan", RAMP, tilted)
    seg = save_seg(tmp_path / "seg.dcm", masks, tilted, "LABELMAP", SliceThickness=2)
    voxels = read_volume(scan)[0]
    np.testing.assert_array_equal(steering(scan, seeds=seg)["seeds"], (voxels < 42) + 2 * (voxels >= 126))
    np.testing.assert_array_equal(steering(scan, mask=seg, mask_segments=("high",))["mask"], voxels >= 126)


def scans_of_batch(root):
    return list(find_cohort(Job(Inputs(root), root / "out"), []).scans)


@pytest.mark.parametrize("folders", ["aabbb", "ababa", "abcde"])
def test_a_series_that_is_split_over_folders_is_one_scan_of_a_batch(tmp_path, folders):
    save_dicom(tmp_path / "q", RAMP, EVEN)
    for z, folder in enumerate(folders):
        save_dicom(tmp_path / "p" / folder, RAMP[z : z + 1], EVEN[z : z + 1], str(z), **ONE_SERIES)
    assert scans_of_batch(tmp_path) == ["p", "q"]
    assert_reads(tmp_path / "p")


@pytest.mark.parametrize("places", [EVEN, [(7, 3, 2 * z + 10) for z in range(5)]])
def test_patients_with_the_same_identifiers_stay_apart_in_a_batch(tmp_path, places):
    save_dicom(tmp_path / "a", RAMP, EVEN, **ONE_SERIES)
    save_dicom(tmp_path / "b", RAMP + 1, places, **ONE_SERIES)
    assert scans_of_batch(tmp_path) == ["a", "b"]


def test_old_multi_frame_files_and_slices_without_positions_are_scans(tmp_path):
    sagittal = {"ImageOrientationPatient": [0, 1, 0, 0, 0, -1], "SpacingBetweenSlices": 2}
    save_dicom(tmp_path / "a", [RAMP], [(5, 6, 7)], NumberOfFrames=5, **sagittal)
    save_dicom(tmp_path / "b", RAMP, EVEN, ImagePositionPatient=None, InstanceNumber=lambda z: z, SliceThickness=2)
    save_dicom(tmp_path / "screens", RAMP, EVEN, ImagePositionPatient=None)
    assert scans_of_batch(tmp_path) == ["a", "b"]
    (voxels, grid), image = read_volume(tmp_path / "a"), sitk.ReadImage(tmp_path / "a/IM1")
    np.testing.assert_array_equal(voxels, RAMP)
    np.testing.assert_allclose((grid.index_to_lps @ (1, 2, 3, 1))[:3], image.TransformIndexToPhysicalPoint((1, 2, 3)))


def test_key_images_on_top_do_not_hide_the_scan_below(tmp_path):
    save_dicom(tmp_path / "scan", RAMP, EVEN)
    save_dicom(tmp_path, RAMP[:2], EVEN[:2], SeriesNumber=9)
    with pytest.raises(InputError, match="several series"):
        read_volume(tmp_path)


def test_pages_and_previews_on_a_cd_are_no_scans(tmp_path):
    save_dicom(tmp_path / "DICOM", RAMP, EVEN)
    save_dicom(tmp_path / "dose", RAMP, EVEN[:1] * 5, SeriesNumber=99)
    for number in range(3):
        save(tmp_path / f"page{number}.tif", RAMP[0])
        save(tmp_path / f"web/{number}.jpg", RAMP[0].astype(np.uint8))
    assert_reads(tmp_path)
    assert scans_of_batch(tmp_path) == ["DICOM"]


@pytest.mark.parametrize("beside", ["DICOMDIR", "images.zip"])
def test_a_logo_is_not_read_in_place_of_images_that_cannot_be_found(tmp_path, beside):
    save(tmp_path / "logo.png", RAMP[0].astype(np.uint8))
    assert_reads(tmp_path, RAMP[:1])
    (tmp_path / beside).write_bytes(b"PK")
    with pytest.raises(InputError, match="no images|such as logo.png"):
        read_volume(tmp_path)


def test_two_acquisitions_without_tags_are_not_shuffled_into_one(tmp_path):
    save_dicom(tmp_path, [*RAMP, *RAMP + 1], EVEN + [(0, 0, z + 0.7) for _, _, z in EVEN])
    with pytest.raises(InputError, match="alternate"):
        read_volume(tmp_path)
    open_volume(save_dicom(tmp_path / "tenths", np.r_[RAMP, RAMP], [(0, 0, round(z / 4, 1)) for z in range(10)]))


def test_acquisitions_that_share_their_end_slice_are_one_volume(tmp_path):
    save_dicom(tmp_path, RAMP[:3], EVEN[:3], "a", AcquisitionNumber=1, **ONE_SERIES)
    save_dicom(tmp_path, [RAMP[2] + 1, *RAMP[3:]], EVEN[2:], "b", AcquisitionNumber=2, **ONE_SERIES)
    assert_reads(tmp_path)


@pytest.mark.parametrize("film", [False, True])
def test_pictures_at_one_place_are_slices_only_with_a_spacing(tmp_path, film):
    if film:
        save_dicom(tmp_path, [RAMP], EVEN[:1], NumberOfFrames=5, FrameIncrementPointer=0x00181063, SliceThickness=5)
    else:
        save_dicom(tmp_path, RAMP, EVEN[:1] * 5, InstanceNumber=lambda z: z)
    with pytest.raises(InputError, match="fourth dimension.*--spacing"):
        read_volume(tmp_path)
    np.testing.assert_array_equal(read_volume(tmp_path, ReadOptions(spacing=(1,)))[0], RAMP)


def test_slice_locations_give_the_step_and_a_decimal_comma_only_loses_the_size(tmp_path):
    tags = {"InstanceNumber": lambda z: z, "SliceLocation": lambda z: 3 * z, "SliceThickness": 1}
    save_dicom(tmp_path, RAMP, EVEN, ImagePositionPatient=None, PixelSpacing=[0.5, 0.5], **tags)
    assert open_volume(tmp_path).grid.spacing == (3, 0.5, 0.5)
    for file in tmp_path.iterdir():
        file.write_bytes(file.read_bytes().replace(b"0.5\\0.5", b"0,5\\0,5"))
    assert not open_volume(tmp_path).has_spacing
    assert_reads(tmp_path)


@pytest.mark.parametrize("name", ["C{}-cell.tif", "img_channel00{}_time000_z000.tif"])
def test_files_that_count_channels_are_no_slices(tmp_path, name):
    for number in range(3):
        save(tmp_path / name.format(number), RAMP[number])
    with pytest.raises(InputError, match="count channels"):
        read_volume(tmp_path)
