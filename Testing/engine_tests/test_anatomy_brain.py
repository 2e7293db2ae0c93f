import tracemalloc
from functools import cache

import numpy as np
import pytest
from heads import AIR, BONE, DEEP_GREY, FACE, LABELS, LESIONS, SCALP, SPACING, STEP, WHITE, head_tissues, mri
from scipy import ndimage

from HMRFLevelSetLogic import InputError, Settings, phantoms, segment
from HMRFLevelSetLogic.anatomy.brain.finding import find_brain, looks_like_brain
from HMRFLevelSetLogic.anatomy.brain.mask import brain_mask, is_stripped

TISSUES = head_tissues()
TRUTH = LABELS[TISSUES]
INSIDE = TRUTH > 0


def run(scan, spacing=SPACING, preset="brain", **inputs):
    return segment(scan, spacing, settings=Settings.preset(preset), **inputs)


@cache
def usual(weighting):
    return run(mri(TISSUES, weighting))


def dice(a, b):
    return 2 * np.sum(a & b) / (a.sum() + b.sum())


def agreement(a, b):
    return min(dice(a == label, b == label) for label in (2, 3))


def codes(result):
    return {flag.code for flag in result.warnings}


def found(scan, spacing=SPACING):
    channel, fits = find_brain(scan, spacing, None)
    assert fits
    return channel, brain_mask(channel, is_stripped(channel))


def assert_holds_the_brain(mask, tissues):
    matter = LABELS[tissues] > 1
    assert mask[matter].mean() > 0.985
    assert mask[np.isin(tissues, (SCALP, FACE, AIR))].sum() < 0.005 * matter.sum()


@pytest.mark.parametrize("weighting", ["t1", "t2", "flair"])
def test_a_head_of_any_contrast(weighting):
    result = usual(weighting)
    assert agreement(result.labels, TRUTH) > 0.92
    assert np.mean(result.labels[TISSUES == DEEP_GREY] == 2) > 0.85
    assert result.figures["intracranial_volume_ml"] == pytest.approx(INSIDE.sum() * STEP**3 / 1000, rel=0.04)
    assert [each.name for each in result.classes[3:]] == ["lesion"] * (weighting == "flair")
    assert not np.any(result.labels == 4)
    assert not result.warnings


def test_coarse_voxels_are_smoothed_less_unless_the_user_says_otherwise():
    assert usual("t1").settings.curvature_reach < 0.3
    settings = Settings.preset("brain", curvature_reach=0.6)
    assert segment(mri(TISSUES), SPACING, settings=settings).settings.curvature_reach == 0.6


def test_the_named_presets_give_the_same_tissues_and_no_fourth_label():
    assert np.array_equal(run(mri(TISSUES, "t2"), preset="brain-t2").labels, usual("t2").labels)
    assert len(run(mri(head_tissues(lesions=True), "flair"), preset="brain-t1").classes) == 3


def test_flips_axis_order_and_units_change_next_to_nothing():
    turned = run(mri(TISSUES).transpose(2, 0, 1)[:, ::-1, ::-1] * 40.0 - 30_000, (STEP / 1000,) * 3)
    assert np.mean((turned.labels[:, ::-1, ::-1].transpose(1, 2, 0) != usual("t1").labels)[INSIDE]) < 0.01


@pytest.mark.parametrize("first", ["flair", "t1"])
def test_lesions_are_drawn_and_counted(first):
    tissues = head_tissues(lesions=True)
    result = run(mri(tissues, first), channels=[mri(tissues, "flair", seed=1)] * (first == "t1"))
    assert dice(result.labels == 4, LABELS[tissues] == 4) > 0.85
    assert result.figures["lesion_count"] == len(LESIONS)
    assert result.figures["lesion_volume_ml"] == pytest.approx(np.sum(result.labels == 4) * STEP**3 / 1000)


def test_seeds_name_the_tissues_and_the_atlas_still_finds_the_brain():
    seeds = np.zeros_like(TRUTH)
    seeds[48] = sum(10 * label * ndimage.binary_erosion(TRUTH[48] == label) for label in (1, 2, 3))
    labels = run(mri(TISSUES), seeds=seeds).labels
    assert agreement(labels // 10, TRUTH) > 0.85


def test_a_mask_of_one_part_is_segmented_with_the_whole_heads_atlas():
    part = INSIDE & (np.arange(INSIDE.shape[2]) < 30)
    result = run(mri(TISSUES, "flair"), mask=part)
    assert np.array_equal(result.labels > 0, part)
    assert agreement(result.labels, TRUTH * part) > 0.9
    assert "intracranial_volume_ml" not in result.figures


def test_thick_slices_above_shoulders():
    tissues = np.pad(TISSUES, ((50, 0), (0, 0), (30, 30)), constant_values=AIR)
    tissues[:30, 15:70], tissues[30:50, 25:60, 50:85] = FACE, FACE
    assert_holds_the_brain(found(mri(tissues, "t2")[::2], (2 * STEP, STEP, STEP))[1], tissues[::2])


def test_bright_noise_in_place_of_air_and_bone():
    scan, tissues = (each.repeat(2, 1).repeat(2, 2) for each in (mri(TISSUES), TISSUES))
    static = np.random.default_rng(1).uniform(0, 190, scan.shape)
    mask = found(np.where(np.isin(tissues, (AIR, BONE)), static, scan), (STEP, STEP / 2, STEP / 2))[1]
    assert mask[tissues == WHITE].mean() > 0.99
    assert mask[tissues == AIR].mean() < 0.001


def test_a_young_childs_head():
    channel, mask = found(mri(TISSUES), (0.75 * STEP,) * 3)
    assert_holds_the_brain(mask, TISSUES)
    assert channel.intracranial_volume == pytest.approx(INSIDE.sum() * (0.75 * STEP) ** 3 / 1000, rel=0.05)


@pytest.mark.parametrize("background", [0, np.nan, -1000])
def test_a_stripped_scan_keeps_its_own_outline(background):
    scan = np.where(INSIDE, mri(TISSUES), background)
    scan[44:47, 40:46, 35:39] = background  # CSF as dark as the background
    box = ndimage.find_objects(INSIDE.view(np.uint8))[0]
    channel, mask = found(scan[box])
    assert is_stripped(channel)
    assert np.array_equal(mask, INSIDE[box])


def test_bone_left_by_loose_stripping_is_removed_from_t2():
    loose = ndimage.binary_dilation(INSIDE)
    mask = found(mri(TISSUES, "t2") * loose)[1]
    assert mask[TRUTH > 1].mean() > 0.99
    assert mask[loose & ~INSIDE].mean() < 0.3


def test_a_scan_that_ends_inside_the_brain_is_flagged():
    result = run(mri(TISSUES)[:55])
    assert codes(result) == {"partial-brain"}
    assert result.figures["intracranial_volume_ml"] == pytest.approx(
        usual("t1").figures["intracranial_volume_ml"], rel=0.05
    )


def test_a_channel_of_noise_changes_nothing():
    noise = np.random.default_rng(2).normal(100, 20, TISSUES.shape)
    assert np.array_equal(run(mri(TISSUES), channels=[noise]).labels, usual("t1").labels)


def test_a_t2_channel_makes_no_grey_matter_of_bone_in_the_mask():
    loose = ndimage.binary_dilation(INSIDE)
    labels = run(mri(TISSUES), channels=[mri(TISSUES, "t2", seed=1)], mask=loose).labels
    assert np.mean(labels[loose & (TISSUES == BONE)] == 2) < 0.2
    assert agreement(labels * INSIDE, TRUTH) > 0.93


def test_a_short_flair_loses_no_label_and_is_flagged():
    flair = mri(TISSUES, "flair", seed=1)
    flair[56:] = np.nan
    result = run(mri(TISSUES), channels=[flair])
    assert agreement(result.labels[56:], usual("t1").labels[56:]) > 0.9
    assert codes(result) == {"partial-flair"}


def test_priors_of_the_users_replace_the_atlass_and_help():
    scan = mri(TISSUES, "flair", noise=0.12)
    priors = [ndimage.gaussian_filter(np.float32(label == TRUTH), 0.5) for label in (1, 2, 3)]
    helped, alone = (agreement(run(scan, mask=INSIDE, priors=each).labels, TRUTH) for each in (priors, ()))
    assert helped > alone + 0.01


def test_no_contrast_is_flagged():
    assert "no-contrast" in codes(run(mri(np.where(TRUTH > 1, WHITE, TISSUES)) * INSIDE))


@pytest.mark.parametrize(("preset", "flags"), [("brain", set()), ("brain-t1", {"wrong-contrast"})])
def test_a_brain_unlike_the_atlas_is_segmented_by_intensity(preset, flags):
    brain = phantoms.brain(noise=0, shading=0, shape=(48, 56, 48))
    inside = brain.truth > 0
    t2 = np.tensordot([220, 100, 70], brain.fractions, 1) + np.random.default_rng(0).normal(0, 4, inside.shape)
    result = run(t2, None, preset, mask=inside)
    assert codes(result) - {"implausible-share"} == {"atlas-misfit"} | flags
    assert flags or np.mean(result.labels[inside] != brain.truth[inside]) < 0.1


@pytest.mark.parametrize("step", [0.005, 0.015])
def test_a_vast_scan_is_searched_in_little_memory(step):
    scan = ndimage.gaussian_filter(np.random.default_rng(0).random((100, 100, 100), np.float32), 1)
    tracemalloc.start()
    found = looks_like_brain(scan, (step,) * 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not found
    assert peak < 200e6


def test_only_a_brain_looks_like_one():
    assert looks_like_brain(mri(TISSUES, "flair").T, SPACING)
    assert looks_like_brain(mri(TISSUES, "t2") * INSIDE, SPACING)
    assert not looks_like_brain(mri(np.where(INSIDE, WHITE, TISSUES)), SPACING)
    assert not looks_like_brain(phantoms.brain().scan, (2, 2, 2))
    assert not looks_like_brain(np.zeros((20, 20, 20)), SPACING)


@pytest.mark.parametrize("shape", [(1, 1, 2), (1, 30, 40), (2, 2, 300), (9, 1, 9), (24, 20, 28)])
@pytest.mark.parametrize("spacing", [(1, 1, 1), (50, 0.01, 3)])
def test_what_is_no_brain_does_not_fit(shape, spacing):
    noise = np.random.default_rng(0).random(shape)
    for scan in (noise, noise == noise.max(), np.where(noise < 0.5, np.nan, 1e30 * noise), 0 * noise + 7):
        channel, fits = find_brain(scan, spacing, None)
        assert not fits
        assert channel is None or brain_mask(channel, is_stripped(channel)).shape == shape


def test_priors_are_one_for_each_tissue():
    with pytest.raises(InputError, match="priors"):
        run(mri(TISSUES), mask=INSIDE, priors=[np.float32(label == TRUTH) for label in (2, 3)])


def test_a_tissue_that_is_painted_with_the_lesions_label_is_no_lesion():
    seeds = np.zeros_like(TRUTH)
    seeds[48] = sum((label + 1) * ndimage.binary_erosion(TRUTH[48] == label) for label in (1, 2, 3))
    assert "lesion_count" not in run(mri(TISSUES), seeds=seeds).figures


def test_where_csf_looks_like_cortex_the_atlas_parts_them_and_a_flag_says_so():
    result = run(mri(TISSUES, "pd", noise=0.02))
    assert agreement(result.labels, TRUTH) > 0.88
    assert np.mean(result.labels[ndimage.binary_erosion(TRUTH == 1)] == 1) > 0.8
    assert codes(result) == {"no-contrast"}


def test_veins_that_gadolinium_has_brightened_are_not_white_matter():
    veins = (TRUTH == 1) & (np.abs(np.indices(TRUTH.shape)[2] - 37) < 4) & (np.indices(TRUTH.shape)[0] > 55)
    plaques = head_tissues(lesions=True) != TISSUES
    result = run(mri(TISSUES) + ndimage.gaussian_filter(220.0 * veins + 80 * plaques, 0.4), mask=INSIDE)
    assert np.mean(result.labels[veins] == 1) > 0.9
    assert np.mean(result.labels[plaques] == 3) > 0.8


def test_the_bright_foot_of_the_medulla_is_no_lesion():
    scan = mri(TISSUES, "flair")
    scan[:20][INSIDE[:20]] = 230  # the lowest 15 mm
    assert run(scan).figures["lesion_volume_ml"] < 1
