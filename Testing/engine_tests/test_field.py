"""The field is as supple as the data support, and absorbs no material."""

import numpy as np
import pytest
from material_scans import SHAPE, codes, gyroid, noise, part, stage_one, surveyed, worst_dice
from scipy import ndimage

from HMRFLevelSetLogic.model.field import Field
from HMRFLevelSetLogic.model.shading import Basis, ridge
from HMRFLevelSetLogic.model.sharpening import absorbs
from HMRFLevelSetLogic.phantoms import shapes
from HMRFLevelSetLogic.prepare.nodes import Nodes
from HMRFLevelSetLogic.voxels.blocks import whole

Z, Y, X = np.indices(SHAPE) / 39
WOVEN = np.uint8(1 + (gyroid(26) > 0))
TISSUES = ndimage.gaussian_filter(40 + 60.0 * WOVEN, 0.6)


def field_error(result, gain, where=...):
    """The RMS of the relative error, apart from a common factor."""
    return np.std(np.log(result.bias / gain)[where])


@pytest.mark.parametrize("gain", [10**-X, 1 - 0.9 * X], ids=["exponential", "linear"])
def test_a_tenfold_ramp_is_corrected(gain):
    result = stage_one(TISSUES * gain + noise(1))
    assert worst_dice(result.labels, WOVEN) > 0.97
    assert field_error(result, gain) < 0.04
    assert codes(result) == []


@pytest.mark.parametrize("correlation", [0, 1.5])
def test_an_even_scan_gets_an_even_field(correlation):
    assert field_error(stage_one(TISSUES + noise(8, correlation=correlation)), 1) < 0.01


def test_cupping_and_shading_are_found_in_a_part_whose_air_shows_neither():
    shaded = part((0, 120, 170), noise=0.02, cupping=0.3, shading=0.4)
    result = stage_one(shaded.scan)
    assert worst_dice(result.labels, shaded.truth) > 0.94
    assert field_error(result, shaded.field, shaded.truth > 1) < 0.02
    assert result.bias.max() / result.bias.min() < 1.5 * shaded.field.max() / shaded.field.min()


def test_air_at_an_offset_is_the_origin_of_the_gain():
    shaded = part((0, 120, 170), noise=0.02, shading=0.8)
    assert worst_dice(stage_one(shaded.scan + 1000).labels, shaded.truth) > 0.94


@pytest.mark.parametrize("second", [X > 0.5, np.hypot(Y - 0.5, X - 0.5) < 0.25], ids=["half", "core"])
@pytest.mark.parametrize("level", [135, 170])
def test_a_material_in_a_place_of_its_own_is_not_absorbed(second, level):
    inside = part().truth == 2
    truth = 1 + inside + (inside & second)
    result = stage_one(ndimage.gaussian_filter(np.choose(truth - 1, (10.0, 120, level)), 0.7) + noise(3))
    assert worst_dice(result.labels, truth) > 0.9
    assert field_error(result, 1, inside) < 0.015


def test_two_materials_in_one_class_are_not_evened_out():
    inside = part().truth == 2
    scan = ndimage.gaussian_filter(10 + inside * np.where(X > 0.5, 140.0, 110), 0.7) + noise(3)
    assert field_error(stage_one(scan, classes=2), 1, inside) < 0.02


@pytest.mark.parametrize("size", [0, 0.1])
def test_ridge_regression_keeps_a_signal_and_drops_noise(size):
    random = np.random.default_rng(0)
    design, terms = random.normal(size=(600, 20)), size * random.normal(size=20)
    targets = design @ terms + random.normal(0, 0.02, 600)
    plain = np.linalg.lstsq(design, targets, rcond=None)[0]
    found = ridge(design.T @ design, targets @ design, targets @ targets, 600, 600, 2)
    assert np.linalg.norm(found - terms) < (1.1 if size else 0.3) * np.linalg.norm(plain - terms)


def test_a_polynomial_is_kept_near_the_range_that_it_has_where_there_are_data():
    basis = Basis(Nodes.spread(whole((20,) * 3), (1, 1, 1), 8000), 6)
    middle = np.unique(basis.tile_of.reshape(20, 20, 20)[5:15, 5:15, 5:15])
    terms = np.linalg.lstsq(basis.at_tiles, basis.tile_means(np.linspace(-1, 1, 20) ** 3 * np.ones((20,) * 3)), None)[0]
    values = basis.on_nodes(terms, middle)
    assert np.ptp(values) < 2 * np.ptp(values[5:15, 5:15, 5:15])


def test_a_crowded_tile_counts_little_more_than_a_half_full_one():
    basis = Basis(Nodes.spread(whole((5,) * 3), (1, 1, 1), 125), 2)
    cells = np.repeat(np.arange(125), [20] * 123 + [10, 1])
    weights = basis.pooled(1, 0 * cells, cells, np.ones(len(cells)), np.ones(len(cells)))[0][0]
    assert weights[-2] > 0.7 * weights[0]
    assert weights[-1] < 0.3 * weights[0]


def test_haze_in_the_air_is_no_shading():
    plain = part((0, 120), noise=0.01)
    assert field_error(stage_one(plain.scan + (plain.truth == 1) * 8 * X, classes=2), 1, plain.truth == 2) < 0.005


def test_patches_of_texture_are_no_shading():
    assert field_error(stage_one(TISSUES + noise(6, correlation=2.5) + noise(2, seed=1), classes=2), 1) < 0.02


def test_a_class_of_many_materials_is_not_evened_out():
    inside = part().truth == 2
    levels = 100 + 12 * (X * 39 // 7) + 10 * (Y > 0.5)
    assert field_error(stage_one(inside * levels + noise(2), classes=2), 1, inside) < 0.02


def test_intensities_of_both_signs_get_an_additive_field():
    result = stage_one(TISSUES - 130 + 60 * (X - 0.5) + noise(3))
    assert np.std(result.bias - 60 * X) < 1.5
    assert worst_dice(result.labels, WOVEN) > 0.98


@pytest.mark.parametrize(("unevenness", "kept"), [(0.02, (0.9, 1.1)), (0.25, (0, 0.5))])
def test_a_class_that_stays_uneven_says_little_of_the_field(unevenness, kept):
    random = np.random.default_rng(0)
    design, terms = random.normal(0, 0.1, (600, 20)), random.normal(size=20)
    targets = design @ terms + random.normal(0, unevenness, 600)
    found = ridge(design.T @ design, targets @ design, targets @ targets, 600, 600, 2)
    assert kept[0] <= found @ terms / (terms @ terms) < kept[1]


@pytest.mark.parametrize(("true", "fitted", "absorbing"), [(0, 0.3, True), (0.3, 0.3, False), (0, 0.01, False)])
def test_a_field_absorbs_if_it_goes_far_and_sharpens_no_peak(true, fitted, absorbing):
    found = surveyed(TISSUES * np.exp(true * (X - 0.5)) + noise(2), fixed_range=(0, 100))
    sample, flat = found.sample, Field.flat(found.sample.nodes, 1, np.zeros(1))
    trend = np.broadcast_to(fitted * (np.array(sample.nodes.indices[2]) / 39 - 0.5), flat.values.shape)
    assert absorbs(flat.with_trend(trend), sample, 0.6) == absorbing


def test_three_faint_tissues_come_apart_under_a_fivefold_ramp():
    truth = 1 + np.digitize(gyroid(40), (-0.5, 0.5))
    scan = ndimage.gaussian_filter(70 + 30.0 * truth, 0.6) * 5.0**-X + noise(0.5)
    assert worst_dice(stage_one(scan).labels, truth) > 0.98


def test_shading_is_found_under_noise_as_strong_as_the_contrast():
    picture = shapes(0.1, shading=0.8)
    assert np.mean(stage_one(np.clip(picture.scan, 0, 1), classes=2).labels == picture.truth) > 0.975


@pytest.mark.parametrize(
    "gain", [5 ** -(X + 0.5 * Y**2), 8**-Z, (1 + 4 * (X + 0.1) ** 2 + (2 * Y - 1) ** 2 + (2 * Z - 1) ** 2) ** -1]
)
def test_a_steep_fall_off_puts_no_tissue_on_anothers_level(gain):
    truth = 1 + np.digitize(gyroid(40), (-0.5, 0.5))
    result = stage_one(ndimage.gaussian_filter(70 + 30.0 * truth, 0.6) * gain + noise(0.5))
    assert worst_dice(result.labels, truth) > 0.93


def test_a_local_dip_is_mostly_corrected():
    gain = 1 - 0.35 * np.exp(-((Z - 0.35) ** 2 + (Y - 0.6) ** 2 + (X - 0.4) ** 2) / (2 * 0.18**2))
    result = stage_one(TISSUES * gain + noise(3))
    assert worst_dice(result.labels, WOVEN) > 0.99
    assert field_error(result, gain) < 0.5 * np.std(np.log(gain))
