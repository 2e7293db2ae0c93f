import dataclasses

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scan_files import OBLIQUE, as_image, ball, command, record_in, rows_in, save, save_dicom, succeed, voxels_in

from HMRFLevelSetLogic import InputError
from HMRFLevelSetLogic.files.formats import ReadOptions
from HMRFLevelSetLogic.run.job import Inputs
from HMRFLevelSetLogic.run.loading import Companions, Store, open_scan
from HMRFLevelSetLogic.voxels import slabs
from HMRFLevelSetLogic.voxels.grid import Grid

SCAN, TRUTH = ball()
INSIDE = np.zeros(SCAN.shape, bool)
INSIDE[3:, 2:19, 5:] = True


@pytest.fixture
def placed(tmp_path, monkeypatch):
    """The arguments that `segment` would get."""
    monkeypatch.setattr(slabs, "SLAB_VOXELS", 2000)
    scan = save(tmp_path / "scan.nrrd", SCAN, OBLIQUE)

    def arguments(**files):
        inputs = Inputs(scan, **files)
        return Companions(inputs, open_scan(inputs), Store()).arguments

    return arguments


def save_segments(path, layers, segments):
    images = [as_image(layer.astype(np.uint8), OBLIQUE) for layer in layers]
    image = sitk.Compose(images) if len(images) > 1 else images[0]
    for index, (name, layer, value) in enumerate(segments):
        for key, text in {"Name": name, "Layer": layer, "LabelValue": value, "Color": "0 0.5 1"}.items():
            image.SetMetaData(f"Segment{index}_{key}", str(text))
    return save(path, image, compress=True)


@pytest.mark.parametrize(
    "change",
    [
        lambda mask: sitk.Cast(mask, sitk.sitkUInt16) * 256,
        lambda mask: sitk.Flip(mask, (True, False, True)),
        lambda mask: sitk.PermuteAxes(mask, (2, 0, 1)),
        lambda mask: mask[5:, 2:19, 3:],
        lambda mask: sitk.ConstantPad(mask, (3, 0, 2), (1, 4, 0), 1),
        lambda mask: sitk.Expand(mask, (2, 3, 2), sitk.sitkNearestNeighbor),
        lambda mask: as_image(np.where(INSIDE, 0.5, np.nan), OBLIQUE),
    ],
)
def test_a_mask_on_any_grid_lands_in_its_place(tmp_path, placed, change):
    mask = save(tmp_path / "mask.mha", change(as_image(INSIDE, OBLIQUE)))
    np.testing.assert_array_equal(placed(mask=mask)["mask"], INSIDE)


def test_a_channel_is_interpolated_as_simpleitk_does_it(tmp_path, placed):
    channel = as_image(SCAN.astype(np.float32), Grid(SCAN.shape, (1.1, 0.9, 0.8), (7.03, -19.1, 33.2)))
    expected = sitk.Resample(channel, as_image(SCAN, OBLIQUE), sitk.Transform(), sitk.sitkLinear, np.nan)
    found = placed(channels=(save(tmp_path / "t2.nrrd", channel),))["channels"][0]
    assert 0.2 < np.isfinite(found).mean() < 0.9
    np.testing.assert_allclose(found, sitk.GetArrayFromImage(expected), rtol=1e-4)


@pytest.mark.parametrize("right", ["qform", "sform", "neither"])
@pytest.mark.parametrize("wrong_by", [0, 4.3, 500])
def test_a_channel_whose_two_forms_differ_lies_where_it_matches_the_scan(tmp_path, right, wrong_by):
    """It lacks the scan's first three slices. A channel of noise matches nowhere, and stays by its qform."""
    values = np.random.default_rng(1).random(SCAN.shape) if right == "neither" else 300 - SCAN
    true, wrong = (nibabel.affines.from_matvec(np.diag([-1, -1, 1]), (0, 0, z)) for z in (3, wrong_by))
    image = nibabel.Nifti1Image(values[3:].T.astype(np.float32), None)
    image.set_qform(wrong if right == "sform" else true, "scanner")
    image.set_sform(true if right == "sform" else wrong, "aligned")
    nibabel.save(image, tmp_path / "t2.nii")
    inputs = Inputs(save(tmp_path / "t1.nrrd", SCAN, Grid(SCAN.shape)), channels=(tmp_path / "t2.nii",))
    (found,) = Companions(inputs, open_scan(inputs), Store(), SCAN).arguments["channels"]
    np.testing.assert_allclose(found[3:], values[3:], atol=1e-3)


def test_a_mask_without_a_position_must_have_the_size_of_the_scan(tmp_path, placed):
    INSIDE.tofile(tmp_path / "mask.raw")
    for mask in (save(tmp_path / "mask.tif", INSIDE), tmp_path / "mask.raw"):
        np.testing.assert_array_equal(placed(mask=mask)["mask"], INSIDE)
    with pytest.raises(InputError, match="24 × 22 × 20, not 24 × 22 × 19"):
        placed(mask=save(tmp_path / "short.tif", INSIDE[1:]))


def test_a_new_voxel_size_does_not_move_the_mask(tmp_path, placed):
    mask = save(tmp_path / "mask.nrrd", as_image(INSIDE, OBLIQUE)[5:, 2:19, 3:])
    np.testing.assert_array_equal(placed(mask=mask, reading=ReadOptions(spacing=(9,)))["mask"], INSIDE)


def test_an_empty_or_distant_mask_is_refused(tmp_path, placed):
    with pytest.raises(InputError, match="empty.nrrd is empty"):
        placed(mask=save(tmp_path / "empty.nrrd", INSIDE & False, OBLIQUE))
    with pytest.raises(InputError, match="no voxel of the mask .*far.nrrd lies on"):
        placed(mask=save(tmp_path / "far.nrrd", INSIDE, dataclasses.replace(OBLIQUE, origin=(900, 0, 0))))


def test_segments_are_chosen_by_name_across_layers(tmp_path, placed):
    names = [("air", 0, 1), ("Große Kugel", 0, 2), ("box", 1, 1)]
    mask = save_segments(tmp_path / "a.seg.nrrd", [TRUTH, INSIDE], names)
    np.testing.assert_array_equal(placed(mask=mask, mask_segments=("BOX",))["mask"], INSIDE)
    np.testing.assert_array_equal(placed(mask=mask, mask_segments=("große kugel",))["mask"], TRUTH == 2)
    np.testing.assert_array_equal(placed(mask=mask, mask_segments=("air", "box"))["mask"], (TRUTH == 1) | INSIDE)
    with pytest.raises(InputError, match="no segment 'lung'; choose from 'air', 'Große Kugel', 'box'"):
        placed(mask=mask, mask_segments=("lung",))
    seeds = placed(seeds=mask)
    np.testing.assert_array_equal(seeds["seeds"], np.where(INSIDE, 3, TRUTH))
    assert seeds["names"] == {1: "air", 2: "Große Kugel", 3: "box"}
    plain = save(tmp_path / "labels.nii.gz", TRUTH, OBLIQUE)
    np.testing.assert_array_equal(placed(mask=plain, mask_segments=("2",))["mask"], TRUTH == 2)


def test_seeds_name_and_colour_the_classes(tmp_path):
    painted = np.zeros_like(TRUTH)
    painted[8:12, 9:13, 10:14], painted[:3, :4, :4] = 1, 4
    seeds = save_segments(tmp_path / "a.seg.nrrd", [painted], [("=Kugel\\ö", 0, 1), ("air", 0, 4)])
    succeed("segment", save(tmp_path / "scan.nrrd", SCAN, OBLIQUE), "-o", tmp_path / "out", "--seeds", seeds)
    labels = sitk.ReadImage(tmp_path / "out" / "labels.seg.nrrd")
    assert np.mean(sitk.GetArrayFromImage(labels) == np.where(TRUTH == 2, 1, 4)) > 0.99
    assert [labels.GetMetaData(f"Segment0_{key}") for key in ("Name", "Color")] == ["=Kugel\\ö", "0 0.5 1"]
    assert [row["name"] for row in rows_in(tmp_path / "out" / "volumes.csv")] == ["'=Kugel\\ö", "air"]


def test_priors_channels_and_start_labels_reach_the_engine(tmp_path):
    scan = save(tmp_path / "scan.nrrd", SCAN)
    priors = [word for k in (1, 2) for word in ("--prior", save(tmp_path / f"{k}.nii", 0.2 + 0.6 * (k == TRUTH)))]
    for name, options in {
        "priors": priors,
        "channels": ["--channel", save(tmp_path / "t2.nii", ball(seed=1)[0])],
        "start": ["--start-labels", save(tmp_path / "start.nii", np.roll(TRUTH, 1, 0))],
    }.items():
        succeed("segment", scan, "-o", tmp_path / name, "--classes", 2, "--save", "labels", *options)
        assert np.mean(voxels_in(tmp_path / name / "labels.seg.nrrd") == TRUTH) > 0.99
    assert record_in(tmp_path / "start")["settings"]["start"] == "labels"
    assert command("segment", scan, "-o", tmp_path / "out", "--classes", 3, *priors).refused("prior")


def test_what_is_wrong_with_a_channel_is_recorded_under_its_name(tmp_path):
    channel = save_dicom(tmp_path / "t2", SCAN, [(0, 0, z) for z in range(len(SCAN))])
    (channel / "IM9").unlink()
    scan = save(tmp_path / "t1.nrrd", SCAN)
    succeed("segment", scan, "--channel", channel, "-o", tmp_path / "out", "--classes", 2, "--save", "labels")
    record = record_in(tmp_path / "out")
    assert ("missing-slices", "t2:") in [(each["code"], each["message"][:3]) for each in record["warnings"]]
    assert record["notes"][0].startswith("t2: The slices")
