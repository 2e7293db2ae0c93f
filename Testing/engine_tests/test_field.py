"""The field is as supple as the data support, and absorbs no material."""

import numpy as np
import pytest
from material_scans import SHAPE, codes, gyroid, noise, part, stage_one, worst_dice
from scipy import ndimage

from HMRFLevelSetLogic.model.shading import ridge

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
