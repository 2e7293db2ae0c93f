import numpy as np
import pytest
from bodies import BONE, CSF, FAT, GREY, MUSCLE, WHITE, head_tissues, mri
from scipy import ndimage

from HMRFLevelSetLogic.anatomy.brain import find_brain

TISSUES = head_tissues()
INSIDE = np.isin(TISSUES, (CSF, GREY, WHITE))
SPACING = (2, 2, 2)


def assert_found(brain, tissues):
    matter = np.isin(tissues, (GREY, WHITE))
    assert brain.mask[matter].mean() > 0.99
    assert brain.mask[np.isin(tissues, (FAT, MUSCLE))].sum() < 0.002 * matter.sum()
    assert not brain.stripped
    assert brain.doubt == ""


@pytest.mark.parametrize("contrast", ["t1", "t2"])
@pytest.mark.parametrize(("noise", "shading"), [(0, 0), (0.09, 0.4)])
def test_the_brain_is_found_in_a_whole_head(contrast, noise, shading):
    brain = find_brain(mri(TISSUES, contrast, noise, shading), SPACING, contrast)
    assert_found(brain, TISSUES)
    assert brain.mask[TISSUES == CSF].mean() > 0.5


def test_shoulders_are_not_taken_for_the_brain():
    tissues = head_tissues(shoulders=True)
    assert_found(find_brain(mri(tissues), SPACING, "t1"), tissues)


def test_thick_slices_in_another_axis_order():
    scan, tissues = (each[::-1].transpose(2, 0, 1)[:, :, ::3] for each in (mri(TISSUES), TISSUES))
    assert_found(find_brain(scan, (2, 2, 6), "t1"), tissues)


def test_fine_voxels_give_a_mask_on_the_scans_grid():
    scan, tissues = (each.repeat(5, 2)[..., :-2] for each in (mri(TISSUES), TISSUES))
    assert_found(find_brain(scan, (2, 2, 0.4), "t1"), tissues)


def test_a_single_slice():
    assert_found(find_brain(mri(TISSUES)[70:71], SPACING, "t1"), TISSUES[70:71])


def test_units_of_intensity_and_length_do_not_matter():
    scan = mri(TISSUES).astype(float)
    usual = find_brain(scan, SPACING, "t1").mask
    assert np.mean(find_brain(scan * 1e-12, (0.002,) * 3, "t1").mask != usual) < 1e-4
    assert_found(find_brain(scan * 40 - 30_000, (2000,) * 3, "t1"), TISSUES)


def test_a_head_with_zeroed_air_is_not_stripped():
    assert_found(find_brain(mri(TISSUES) * (TISSUES > 0), SPACING, "t1"), TISSUES)


def test_defacing_that_lays_the_brain_bare_loses_no_lobe():
    tissues = TISSUES.copy()
    tissues[:60, 75:] *= INSIDE[:60, 75:]
    assert_found(find_brain(mri(tissues), SPACING, "t1"), tissues)


def test_bright_noise_in_place_of_air():
    scan, tissues = (each[20:].repeat(2, 1).repeat(2, 2) for each in (mri(TISSUES), TISSUES))
    static = np.random.default_rng(1).uniform(0, 190, scan.shape)
    brain = find_brain(np.where(np.isin(tissues, (0, BONE)), static, scan), (2, 1, 1), "t1")
    assert brain.mask[tissues == WHITE].mean() > 0.99
    assert brain.mask[tissues == 0].mean() < 0.001


@pytest.mark.parametrize("contrast", ["t1", "t2"])
@pytest.mark.parametrize("background", [0, np.nan, -1000, 100])
def test_a_stripped_scan_keeps_its_own_outline(contrast, background):
    brain = find_brain(np.where(INSIDE, mri(TISSUES, contrast), background), SPACING, contrast)
    assert brain.stripped
    assert brain.doubt == ""
    assert np.array_equal(brain.mask, INSIDE)


def test_bone_left_by_loose_stripping_is_removed_from_t2():
    loose = ndimage.binary_dilation(INSIDE)
    brain = find_brain(mri(TISSUES, "t2") * loose, SPACING, "t2")
    assert brain.stripped
    assert brain.mask[np.isin(TISSUES, (GREY, WHITE))].mean() > 0.999
    assert brain.mask[loose & ~INSIDE].mean() < 0.3


def test_ventricles_as_dark_as_the_background_stay_in_a_stripped_scan():
    scan = mri(TISSUES) * INSIDE
    scan[55:60, 50:60, 44:50] = 0
    assert np.array_equal(find_brain(scan, SPACING, "t1").mask, INSIDE)


@pytest.mark.parametrize(("actual", "assumed"), [("t1", "t2"), ("t2", "t1")])
def test_the_wrong_contrast_is_doubted(actual, assumed):
    assert f"brain-{actual}" in find_brain(mri(TISSUES, actual) * INSIDE, SPACING, assumed).doubt


def test_what_is_no_brain_is_doubted():
    assert "mL" in find_brain(mri(TISSUES), (1, 1, 1), "t1").doubt
    assert "shape" in find_brain(mri(TISSUES), (1.4, 4, 1.4), "t1").doubt
    blank = find_brain(np.zeros((20, 20, 20)), SPACING, "t1")
    assert "no brain" in blank.doubt
    assert blank.mask.all()
