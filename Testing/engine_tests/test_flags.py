"""Each flag is raised on a bad result, its fix mends it, and a good result raises none."""

import numpy as np
import pytest
from material_scans import SHAPE, both_stages, codes, gyroid, noise, part, stage_one, worst_dice
from scipy import ndimage

from HMRFLevelSetLogic.phantoms import shapes

THREE = part((20, 120, 200), radius=11)


def only_flag(result):
    (flag,) = result.warnings
    return flag


@pytest.mark.parametrize(
    "options", [{}, {"noise": 0}, {"noise": 0.12}, {"blur": 1.8}, {"shading": 0.5}, {"rician": True}], ids=str
)
def test_a_good_result_raises_no_flag(options):
    phantom = part((20, 120, 200), radius=9, **options)
    result = both_stages(phantom.scan, classes=3)
    assert worst_dice(result.labels, phantom.truth) > 0.9
    assert codes(result) == []


def test_a_speck_inside_a_class_is_not_flagged():
    assert codes(stage_one(part((20, 120, 200), radius=4).scan, classes=2)) == []


@pytest.mark.parametrize("correlation", [0, 1.5])
def test_a_boundary_through_noise_is_flagged(correlation):
    two = part(noise=0)
    scan = two.scan + noise(8, correlation=correlation)
    flags = stage_one(scan, classes=3).warnings
    assert flags
    assert {flag.code for flag in flags} <= {"merged-classes", "empty-class"}
    mended = stage_one(scan, **flags[0].fix)
    assert worst_dice(mended.labels, two.truth) > 0.97
    assert codes(mended) == []


def test_a_boundary_through_a_smooth_slope_is_flagged():
    result = stage_one(np.indices(SHAPE)[2] + noise(1), classes=2, bias="none")
    flag = only_flag(result)
    assert flag.code == "merged-classes"
    assert all(each.name in flag.message for each in result.classes)
    assert flag.fix is None  # one class is no choice


def test_an_empty_class_is_flagged_with_its_name():
    result = stage_one(np.float32(THREE.truth > 1), classes=3)
    flag, (empty,) = only_flag(result), [each for each in result.classes if not each.voxels]
    assert (flag.code, flag.fix) == ("empty-class", {"classes": 2})
    assert empty.name in flag.message


@pytest.mark.parametrize(("limit", "stage"), [("em_iterations", "HMRF-EM"), ("iterations", "level set")])
def test_a_stage_that_is_cut_short_is_flagged(limit, stage):
    scan = part((20, 120, 200), noise=0.08, shading=0.5, cupping=0.3).scan
    flags = both_stages(scan, classes=3, **{limit: 1}).warnings
    assert [flag.code for flag in flags if stage in flag.message] == ["no-convergence"]


def test_a_class_that_holds_two_interwoven_materials_is_flagged_with_its_name():
    truth = part().truth + ((part().truth == 2) & (gyroid(26) > 0))
    scan = ndimage.gaussian_filter(np.choose(truth - 1, (20.0, 140, 220)), 0.7) + noise(4)
    result = stage_one(scan, classes=2)
    flag = only_flag(result)
    assert flag.code == "unexplained-edges"
    assert result.classes[1].name in flag.message
    assert worst_dice(stage_one(scan, **flag.fix).labels, truth) > 0.95


@pytest.mark.parametrize(("fold", "fixes"), [(10, []), (30, [{"bias": "none"}])])
def test_a_fitted_field_far_steeper_than_a_coils_is_flagged(fold, fixes):
    scan = shapes(0, shading=0).scan * np.geomspace(1, fold, 256) + noise(0.01, (256, 256))
    assert [flag.fix for flag in stage_one(scan, classes=2).warnings if flag.code == "implausible-field"] == fixes
