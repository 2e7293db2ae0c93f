from functools import cache

import numpy as np
import pytest
from ct_phantoms import CHEST_SPACING, axes, chest, dice, painted, rod
from scipy import ndimage

from HMRFLevelSetLogic import Settings, segment
from HMRFLevelSetLogic.anatomy.body import AIR, BONE, FAT, LUNG, SOFT_TISSUE
from HMRFLevelSetLogic.anatomy.patient import OUTSIDE, find_patient
from HMRFLevelSetLogic.voxels.grid import Grid

UNITS, PARTS = chest()


def run(units, spacing=CHEST_SPACING):
    return segment(units, spacing, settings=Settings.preset("ct-body"), threads=1)


@cache
def plain():
    return run(UNITS)


def volumes(result):
    return {each.name: each.volume_mm3 for each in (*result.classes[1:], *result.compartments)}


@pytest.mark.parametrize(
    ("label", "names"),
    [
        (AIR, ["foam", "bowel gas"]),
        (LUNG, ["left lung", "right lung", "vessel", "nodule"]),
        (FAT, ["subcutaneous fat", "visceral fat"]),
        (SOFT_TISSUE, ["muscle", "bowel"]),
        (BONE, ["ribs", "spongy bone"]),
    ],
)
def test_each_tissue_gets_its_label(label, names):
    for name in names:
        assert np.mean(plain().labels[PARTS[name]] == label) > 0.95, name
    assert not plain().warnings


def test_the_table_is_no_tissue_and_the_edge_of_gas_is_no_fat():
    assert np.mean(plain().labels[:, 86:] == AIR) > 0.999
    beside_gas = ndimage.binary_dilation(UNITS < -400) & (plain().labels == FAT)
    assert not beside_gas[ndimage.binary_dilation(PARTS["left lung"], iterations=3)].any()
    assert UNITS[beside_gas].min(initial=0) > -150


def test_quiet_air_does_not_hide_the_noise_in_the_body():
    noisy = UNITS + np.where(UNITS > -400, 45, 0) * np.random.default_rng(1).standard_normal(UNITS.shape)
    quiet = np.where(UNITS < -900, -1000 + (UNITS + 1000) / 4, noisy)[:40]
    assert np.mean(run(quiet).labels[PARTS["visceral fat"][:40]] == FAT) > 0.995


def test_compartments_divide_their_classes():
    found, means = volumes(plain()), {each.name: each.mean for each in plain().compartments}
    assert found["left lung"] + found["right lung"] == pytest.approx(found["lung"])
    assert sum(found[f"{name} fat"] for name in ("subcutaneous", "visceral", "intermuscular")) == found["fat"]
    for name, level in (("subcutaneous fat", -105), ("visceral fat", -90), ("left lung", -850), ("right lung", -820)):
        assert 1 <= found[name] / (PARTS[name].sum() * 2.5**3) < 1.25  # the parts leave out their mixed voxels
        assert means[name] == pytest.approx(level, rel=0.1)


def test_left_follows_the_header_and_air_around_changes_nothing():
    turned = np.pad(UNITS, (3, 4), constant_values=-1000)[:, :, ::-1].transpose(2, 1, 0)
    result = run(turned, Grid(turned.shape, CHEST_SPACING, direction=(0, 0, -1, 0, 1, 0, 1, 0, 0)))
    assert volumes(result) == pytest.approx(volumes(plain()), rel=0.005, abs=3000)


def test_a_ct_clipped_to_a_window_keeps_its_volumes():
    result = run(np.clip(UNITS, -160, 240))
    assert [flag.code for flag in result.warnings] == ["clipped-window"]
    for label, least in ((FAT, 0.97), (LUNG, 0.9), (SOFT_TISSUE, 0.93), (BONE, 0.85)):
        assert dice(result.labels == label, plain().labels == label) > least


@pytest.mark.parametrize("fill", [0, -100])
def test_a_registrations_fill_is_no_tissue(fill):
    z, y, x = np.indices(UNITS.shape)
    filled = (z + 0.2 * x < 18) | (y < 3)
    labels = run(np.where(filled, fill, UNITS)).labels
    assert not labels[filled].any()
    assert np.mean(labels[~filled] == plain().labels[~filled]) > 0.995


def test_a_fill_under_air_is_missing():
    filled = np.indices(UNITS.shape)[0] < 12
    assert np.array_equal(np.isnan(find_patient(np.where(filled, -2000, UNITS), CHEST_SPACING).units[:, :, :]), filled)


def test_units_with_an_offset_are_rescaled_and_flagged():
    result = run(UNITS + np.int16(1024))
    assert [flag.code for flag in result.warnings] == ["not-hounsfield"]
    assert np.mean(result.labels == plain().labels) > 0.98


def test_an_arm_and_an_ear_are_the_patient_but_a_bag_of_water_is_not():
    units = np.pad(UNITS, ((0, 0), (0, 0), (30, 30)), constant_values=-1000)
    arm, bag, ear = np.s_[:, 30:50, 2:22], np.s_[:, 30:50, -22:-2], np.s_[40:50, 44:46, 28:36]
    units[arm], units[bag], units[ear] = 40, 0, 40
    units[:, 38:43, 10:15] = 1000
    zones = find_patient(units, CHEST_SPACING).zones
    assert (zones[arm] > OUTSIDE).all() and (zones[ear] > OUTSIDE).all()
    assert (zones[bag] == OUTSIDE).all()


@pytest.mark.parametrize(("preset", "value"), [("ct-body", np.nan), ("ct-bone", np.inf)])
def test_a_voxel_without_a_value_inside_bone_gets_no_label(preset, value):
    inside = tuple(np.argwhere(ndimage.binary_erosion(plain().labels == BONE))[0])
    units = UNITS.astype(np.float32)
    units[inside] = value
    result = segment(units, CHEST_SPACING, settings=Settings.preset(preset), threads=1)
    assert result.labels[inside] == 0
    assert np.isfinite([each.mean for each in result.classes]).all()


def test_a_gown_just_off_the_skin_is_air():
    at = axes((0, -40, -40), (12, 40, 40), 0.8)
    out = rod(at, (0, 0), 30) + 0 * at[0]
    layers = [("gown", np.abs(out - 3) - 0.5, 0), ("skin", out, 50), ("fat", out + 2, -100), ("muscle", out + 9, 45)]
    units, _ = painted(out.shape, [(name, distance / 0.8, level) for name, distance, level in layers], 12)
    labels = run(units, (0.8,) * 3).labels
    assert np.mean(labels[np.abs(out - 3) < 0.5] == AIR) > 0.99
    assert np.mean(labels[(out < -0.3) & (out > -1.5)] == SOFT_TISSUE) > 0.99
