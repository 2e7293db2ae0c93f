"""Intensities as scans really have them, and the flags for results that deserve a look."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import ndimage

from HMRFLevelSetLogic import InputError, Settings, phantoms, segment
from HMRFLevelSetLogic.settings import METHODS

SHELLS = phantoms.shells(size=36)
SCAN, TRUTH, THREE = SHELLS.scan, SHELLS.truth, Settings(classes=3)
CORNERS = np.broadcast_to(np.hypot(*(np.indices((36, 36)) - 17.5)) > 18, SCAN.shape)
RANDOM = np.random.default_rng(0)


def with_block(value, side):
    scan = SCAN.copy()
    scan[1 : 1 + side, 1 : 1 + side, 1 : 1 + side] = value
    return scan


def codes(result):
    return {flag.code for flag in result.warnings}


@pytest.mark.parametrize(
    "scan",
    [
        np.int8(SCAN - 120),
        np.uint16(SCAN * 300),
        np.int64(SCAN * 1e12),
        SCAN.astype(np.float16),
        SCAN.astype(">f4"),
        SCAN.astype(float) * 1e-200,
        SCAN.astype(float) * 1e200,
        SCAN.astype(float) + 1e11,
        SCAN - 5000,
        (SCAN - SCAN.mean()) / SCAN.std(),
        np.minimum(SCAN, 180),
        np.maximum(SCAN, 60),
        TRUTH,
    ],
    ids=[
        "int8",
        "uint16",
        "int64",
        "half",
        "big-endian",
        "tiny",
        "huge",
        "offset",
        "negative",
        "z-scored",
        "saturated",
        "floored",
        "noiseless",
    ],
)
def test_any_type_scale_and_offset(scan):
    result = segment(scan, settings=THREE)
    assert np.mean(result.labels != TRUTH) < 0.005
    assert not codes(result)
    assert np.isfinite(result.bias).all()


@pytest.mark.parametrize(("value", "side"), [(1e6, 2), (5000, 6), (-3e38, 2), (600, 5)])
def test_no_class_is_spent_on_junk(value, side):
    labels = segment(with_block(value, side), settings=THREE).labels
    assert np.mean((labels != TRUTH)[8:]) < 0.005


def test_metal_gets_a_class_when_one_is_to_spare():
    labels = segment(with_block(2000, 6), settings=Settings(classes=4)).labels
    assert np.mean(labels != np.where(with_block(2000, 6) == 2000, 4, TRUTH)) < 0.005


@pytest.mark.parametrize("fill", [np.nan, np.inf, -np.inf, -1500, -2048, -3024, -32768])
def test_missing_values_and_padding_are_not_segmented(fill):
    hounsfield = np.array([0, -1000, -100, 60])[TRUTH] + RANDOM.normal(0, 15, TRUTH.shape)
    labels = segment(np.where(CORNERS, fill, hounsfield), settings=THREE).labels
    assert np.mean(labels != TRUTH * ~CORNERS) < 0.002


@pytest.mark.parametrize("background", [0, -1000])
def test_a_constant_background_is_a_class_and_not_padding(background):
    labels = segment(np.where(TRUTH == 1, background, SCAN + 2 * background / 10), settings=THREE).labels
    assert np.mean(labels != TRUTH) < 0.005


@pytest.mark.parametrize(("noise", "side"), [(0, 1), (0, 4), (5, 4), (25, 7)])
def test_a_tiny_object_in_a_large_empty_volume(noise, side):
    truth = np.zeros((130,) * 3, bool)
    truth[91 : 91 + side, 17 : 17 + side, 64 : 64 + side] = True
    scan = np.float32(10 + 100 * truth + RANDOM.normal(0, noise, truth.shape))
    result = segment(scan, settings=Settings(classes=2, sample_size=5000))
    assert np.sum((result.labels == 2) != truth) <= 0.15 * truth.sum()


def test_gain_on_top_of_an_offset():
    part = phantoms.casting(0.03, cupping=0.45, size=64)
    scan = 10_000 + part.scan - part.scan[part.truth == 1].mean()
    labels = segment(scan, settings=Settings.preset("industrial-ct", classes=2)).labels
    assert np.sum(labels != part.truth) < 0.025 * np.sum(part.truth == 2)


def test_an_additive_field_averages_zero_and_explains_the_scan():
    scatter = np.linspace(-40, 40, 36)[:, None] * np.ones(SCAN.shape)
    result = segment(SCAN + scatter, settings=THREE.replace(bias="additive"))
    assert np.mean(result.labels != TRUTH) < 0.005
    assert np.abs(result.bias - scatter).mean() < 1.5
    np.testing.assert_allclose(result.corrected + result.bias, SCAN + scatter, atol=1e-3)


def test_hounsfield_units_get_no_field_and_absent_tissues_no_flag():
    hounsfield = np.array([0, -1000, -100, 45])[TRUTH] + RANDOM.normal(0, 12, TRUTH.shape)
    assert segment(hounsfield).bias is None
    result = segment(hounsfield, (5, 5, 5), settings=Settings.preset("ct-body"))
    assert [each.name for each in result.classes if each.voxels] == ["air", "fat", "soft tissue"]
    assert not codes(result)
    assert "not-hounsfield" in codes(segment(SCAN, settings=Settings.preset("ct-body")))


def test_flags_name_what_went_wrong():
    assert codes(segment(SCAN, settings=Settings(classes=5))) & {"merged-classes", "empty-class"}
    assert "empty-class" in codes(segment(np.float32(TRUTH > 1), settings=THREE))
    assert "no-convergence" in codes(segment(SCAN, settings=THREE.replace(iterations=1)))
    steep = phantoms.shapes(0, shading=0).scan * np.geomspace(1, 30, 256) + RANDOM.normal(0, 0.01, (256, 256))
    assert "implausible-field" in codes(segment(steep, settings=Settings(classes=2)))


@settings(phases=[Phase.generate], max_examples=80, deadline=None, derandomize=True, database=None)
@given(
    shape=st.lists(st.integers(1, 14), min_size=2, max_size=3),
    kind=st.sampled_from(["?", "u1", "i2", "u4", "f2", "f4", "f8"]),
    spacing=st.lists(st.sampled_from([0.001, 0.5, 1, 1, 3, 40]), min_size=3, max_size=3),
    kept=st.sampled_from([None, 0.05, 0.5, 0.95]),
    classes=st.sampled_from([None, 2, 3, 7]),
    method=st.sampled_from(METHODS),
    preset=st.sampled_from(["general", "general", "industrial-ct", "paper"]),
    smoothness=st.sampled_from([0, 1, 3]),
    holes=st.booleans(),
    seed=st.integers(0, 99),
)
def test_any_input_with_enough_different_values_gives_a_valid_result(
    shape, kind, spacing, kept, classes, method, preset, smoothness, holes, seed
):
    random = np.random.default_rng(seed)
    values = ndimage.gaussian_filter(random.random(shape), smoothness)
    scan = (values > 0.5) if kind == "?" else (200 * values).astype(kind)
    if holes and scan.dtype.kind == "f":
        scan[random.random(shape) < 0.1] = random.choice([np.nan, np.inf])
    mask = None if kept is None else random.random(shape) < kept
    changes = {} if preset == "paper" else {"classes": classes}
    usable = np.isfinite(scan) & (True if mask is None else mask)
    try:
        with np.errstate(divide="raise", invalid="raise", over="raise"):
            result = segment(
                scan, spacing[: len(shape)], mask=mask, settings=Settings.preset(preset, method=method, **changes)
            )
    except InputError:
        assert len(np.unique(scan[usable])) < 2 * (classes or 2)
        return
    assert result.labels.shape == scan.shape
    assert not result.labels[~usable].any()
    assert result.labels[usable].all()
    assert sum(each.voxels for each in result.classes) == np.count_nonzero(result.labels)
    assert np.isfinite([(each.mean, each.sd, each.fraction_volume_mm3) for each in result.classes]).all()
    assert np.isfinite(result.corrected[usable]).all()
    assert np.isfinite([energy for stage in result.stages for energy in stage.energy]).all()
    for read in (result.fraction, result.probability):
        np.testing.assert_allclose(sum(read(each.label) for each in result.classes), result.labels > 0, atol=1e-4)


@pytest.mark.parametrize("level", [160, 400, 3000])
def test_a_small_insert_gets_a_class_before_the_background_gets_two(level):
    shapes = [phantoms.box((28, 28, 28), (42.9, 39.1, 45)), phantoms.ball((30, 25, 33), 4)]
    part = phantoms.scanned((56,) * 3, shapes, (12, 97, level), blur=0.7, shading=0.2)
    result = segment(part.scan + RANDOM.normal(0, 4, part.scan.shape), settings=THREE)
    assert np.mean(result.labels != part.truth) < 0.01
    assert np.mean(result.labels[part.truth == 3] == 3) > 0.7


@pytest.mark.parametrize("fill", [0, 65535])
def test_the_corners_round_a_reconstruction_circle_are_padding(fill):
    scan = np.uint16(np.where(CORNERS, fill, 10_000 + 50 * SCAN))
    assert np.mean(segment(scan, settings=THREE).labels != TRUTH * ~CORNERS) < 0.005


def test_a_window_that_clips_the_air_is_no_padding():
    hounsfield = np.array([0, -1000, -100, 60])[TRUTH] + RANDOM.normal(0, 10, TRUTH.shape)
    assert np.mean(segment(hounsfield.clip(-160, 240), settings=THREE).labels != TRUTH) < 0.005


def test_a_class_of_many_textures_raises_no_field():
    anatomy = 1 + 3 * ndimage.gaussian_filter(RANDOM.normal(size=SCAN.shape), 2.5) * np.linspace(2, 6, 36)
    scan = np.where(TRUTH > 1, 100 * anatomy.clip(0.6, 1.6), 0) + RANDOM.normal(0, 2, SCAN.shape)
    assert np.abs(segment(scan, settings=Settings(classes=2)).bias - 1).max() < 0.05


def test_the_wrong_brain_preset_is_flagged():
    brain = phantoms.brain(shape=(48, 56, 48))
    flags = [codes(segment(brain.scan, mask=brain.truth, settings=Settings.preset(f"brain-t{n}"))) for n in (1, 2)]
    assert ["wrong-contrast" in each for each in flags] == [False, True]


def test_a_blank_first_channel_has_a_flat_field():
    result = segment(np.zeros_like(SCAN), channels=[SCAN], settings=THREE)
    np.testing.assert_allclose(result.bias, 1)
    assert all(each.voxels for each in result.classes)


def test_a_blend_with_padding_gets_no_class_where_it_touches_the_volumes_face():
    hounsfield = np.array([0, -1000, -100, 45])[TRUTH] + np.random.default_rng(1).normal(0, 10, TRUTH.shape)
    outside = np.hypot(*(np.indices((36, 36)) - 17.5)) > 17
    scan = ndimage.shift(np.where(outside, -3024, hounsfield), (0, 0.5, 0), order=1, mode="nearest")
    assert not segment(scan, settings=THREE).labels[scan < -1200].any()
