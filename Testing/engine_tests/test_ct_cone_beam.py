"""A small field of view that lies inside the patient, on scales of its own."""

from functools import cache

import numpy as np
import pytest
from ct_phantoms import axes, dice, painted, rod

from HMRFLevelSetLogic import Settings, segment
from HMRFLevelSetLogic.anatomy.coarse import life_size
from HMRFLevelSetLogic.anatomy.cone_beam import levels_of
from HMRFLevelSetLogic.anatomy.hounsfield import calibrate
from HMRFLevelSetLogic.anatomy.streaks import METAL
from HMRFLevelSetLogic.anatomy.suggest import suggest_preset

SPACING = (0.5, 0.5, 0.5)
AT = Z, Y, X = axes((-10, -19, -20.5), (10, 19, 20.5), 0.5)
FIELD = np.broadcast_to(rod(AT, (0, 0), 19) < 0, (40, 76, 82))
JAW = np.hypot(Z / 1.5, Y - 3 - X * X / 80) - 4


@cache
def jaw(air, noise=60):
    """A jaw with a metal crown, which the field's edge cuts. It is cupped, and brighter on one side."""
    layers = [
        ("flesh", JAW - 99, 40),
        ("air", rod(AT, (-16, 0), 8) + (0 if air else 99), -1000),
        ("cortex", JAW, 1300),
        ("spongy bone", JAW + 1.8, 350),
        ("crown", np.sqrt((Z - 7) ** 2 + (Y - 3) ** 2 + X * X) - 3.5, 9000),
    ]
    units, parts = painted(JAW.shape, [(name, 2 * distance, level) for name, distance, level in layers], noise, 1)
    return units + 0.4 * (X * X + Y * Y) + 3 * X, parts


SCALES = {
    "nearly Hounsfield units": lambda units: np.where(FIELD, np.clip(units - 60, -1000, 3095), -1000),
    "offset": lambda units: np.where(FIELD, units + 950, -2048),
    "bright, with the padding of air": lambda units: np.where(FIELD, 0.8 * units + 650, -1000),
    "padded at the level of tissue": lambda units: np.where(FIELD, 1.5 * units + 200, 0),
    "eight bits": lambda units: np.where(FIELD, np.clip(units / 14 + 90, 0, 255), 0),
}


@pytest.mark.parametrize("air", [True, False])
@pytest.mark.parametrize("scale", SCALES)
def test_flesh_and_bone_get_their_levels_on_any_scale(scale, air):
    units, parts = jaw(air)
    found = calibrate(np.int16(SCALES[scale](units)), SPACING)[0][:, :, :]
    flesh = found[parts["flesh"] & FIELD & (JAW > 2)]
    assert np.median(flesh) == pytest.approx(40, abs=30)
    assert flesh.std() < 130
    assert 750 < np.median(found[parts["cortex"] & FIELD]) < 1700
    assert not air or np.median(found[parts["air"] & FIELD]) == pytest.approx(-1000, abs=120)


@pytest.mark.parametrize("scale", ["nearly Hounsfield units", "offset"])
def test_a_small_field_is_recognised(scale):
    assert suggest_preset(np.int16(SCALES[scale](jaw(True)[0])), SPACING) == "ct-bone"


def test_a_jaw_is_solid_in_a_field_without_air():
    units, parts = jaw(False)
    scan = np.int16(SCALES["bright, with the padding of air"](units))
    bone = segment(scan, SPACING, settings=Settings.preset("ct-bone"), threads=1).labels == 1
    assert dice(bone, FIELD & ((JAW < 0) | parts["crown"])) > 0.93


@pytest.mark.parametrize("insert", [(JAW < 0) * 600, (JAW < -2.5) * 2000, (JAW < 0) * (2500 + 50 * X)])
def test_a_part_with_an_insert_is_no_face(insert):
    scan = insert + np.random.default_rng(0).normal(1000, 30, JAW.shape) * (Y > -12)
    assert suggest_preset(scan, SPACING) != "ct-bone"


def test_a_thin_part_in_air_is_no_face():
    assert suggest_preset(jaw(False, 20)[0], SPACING) != "ct-bone"


def test_a_finger_in_much_noisy_air_is_the_flesh():
    out = rod(AT, (0, 0), 0) + 0 * Z
    finger = painted(JAW.shape, [("flesh", 2 * out - 14, 40), ("bone", 2 * out - 5, 1200)], 100).units
    assert levels_of(finger).tissue == pytest.approx(40, abs=60)


def test_a_dental_field_is_life_size_and_a_body_in_centimetres_is_not():
    assert life_size((150, 200, 200), (0.2,) * 3) == pytest.approx(0.2)
    for shape, spacing in (
        ((50, 88, 88), (0.4,) * 3),
        ((100, 512, 512), (0.25, 0.07, 0.07)),
        ((200, 180, 240), (0.15,) * 3),
        ((200, 256, 256), (0.1,) * 3),
    ):
        assert life_size(shape, spacing) == pytest.approx(10 * np.array(spacing))


@pytest.mark.parametrize(("top", "metal"), [(2200, True), (1000, False)])
def test_what_a_scale_cuts_off_above_bone_is_metal(top, metal):
    units, parts = jaw(True)
    found = calibrate(2 * np.minimum(units, top) + 5000, SPACING)[0][:, :, :]
    assert (np.median(found[parts["crown"]]) > METAL) == metal


def test_loud_noise_in_air_is_not_taken_for_padding():
    units = calibrate(2 * jaw(True, 130)[0] + 5000, SPACING)[0]
    assert np.isfinite(units[:, :, :]).all()


def test_air_that_was_clipped_is_at_the_scans_least_value():
    skin = np.clip(40 + 250 * (Y + 0.1 * X + 8), -1000, 40)
    assert levels_of(np.where(Y < -7, np.maximum(skin, -900), jaw(False)[0])).air == -900


def test_a_part_that_lies_whole_in_the_scan_is_no_face():
    part = (np.abs(Z) < 7) & (np.abs(Y) < 16) & (np.abs(X) < 16)
    insert = (np.abs(Z) < 4) & (np.abs(Y) < 9) & (np.abs(X) < 9)
    scan = 1000 * part + insert * (800 + 50 * X) + np.random.default_rng(0).normal(0, 30, part.shape)
    assert suggest_preset(scan, SPACING) != "ct-bone"


def test_a_thin_dry_bone_is_kept_whole():
    wall = np.abs(np.sqrt(4 * Z * Z + Y * Y + X * X) - 15) - 1.2
    units, parts = painted(wall.shape, [("wall", 2 * wall, 800)], 20, 1.5)
    assert segment(units, SPACING, settings=Settings.preset("ct-bone"), threads=1).labels[parts["wall"]].mean() > 0.95
