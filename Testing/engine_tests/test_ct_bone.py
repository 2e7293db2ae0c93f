import pickle
import time
from functools import cache

import numpy as np
import pytest
from ct_phantoms import SPACING, cone_beam, dice, neck, painted, rod
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from HMRFLevelSetLogic import InputError, Settings, segment, surface
from HMRFLevelSetLogic.anatomy import bone as bone_anatomy
from HMRFLevelSetLogic.anatomy import skeleton
from HMRFLevelSetLogic.anatomy.cortex import largest_eigenvalues
from HMRFLevelSetLogic.anatomy.patient import find_patient
from HMRFLevelSetLogic.voxels.blocks import extent, running

UNITS, PARTS = neck()


def run(units, spacing=SPACING, **changes):
    return segment(units, spacing, settings=Settings.preset("ct-bone", **changes), threads=1)


def bone_of(units, spacing=SPACING, **changes):
    return run(units, spacing, **changes).labels == 1


@cache
def plain():
    return bone_of(UNITS)


def test_the_bones_are_solid_and_beat_every_threshold():
    assert dice(plain(), PARTS["bone"]) > 0.92
    assert all(plain()[PARTS[name]].mean() > 0.99 for name in ("spongy bone", "marrow", "shaft", "arch", "wall"))
    assert max(dice((level < UNITS) & ~PARTS["table"], PARTS["bone"]) for level in range(100, 500, 25)) < 0.85


@pytest.mark.parametrize("name", ["disc", "canal", "sinus", "artery", "table", "skin"])
def test_what_is_not_bone_stays_open(name):
    assert plain()[PARTS[name]].mean() < (0.12 if name in ("disc", "artery") else 0.05)


def test_a_dense_shaft_is_not_inflated():
    assert plain()[:, 44:70, 62:84].sum(axis=(1, 2)).mean() == pytest.approx(np.pi * 8**2, rel=0.05)


@pytest.mark.parametrize("blood", [300, 500])
def test_an_artery_brighter_than_the_vertebra_is_left_out(blood):
    units, parts = neck(blood)
    bone = bone_of(units)
    assert bone[parts["artery"]].mean() < 0.12
    assert bone[parts["spongy bone"]].mean() > 0.99


def test_an_organ_with_a_bright_rind_and_a_stone_is_no_bone():
    at = np.ix_(*[np.arange(-30.0, 31)] * 3)
    out = np.sqrt(sum(each**2 for each in at))
    stone = np.sqrt(at[0] ** 2 + at[1] ** 2 + (at[2] - 19) ** 2) - 2
    layers = [("flesh", out - 29, 40), ("rind", out - 21, 220), ("middle", out - 18, 90), ("stone", stone, 700)]
    units, parts = painted(out.shape, layers, 10)
    assert bone_of(units)[parts["rind"] | parts["middle"]].mean() < 0.01


def test_noise_makes_no_bone():
    bone = bone_of(neck(noise=70).units)
    assert dice(bone, PARTS["bone"]) > 0.88
    assert ndimage.label(bone)[1] <= ndimage.label(plain())[1] + 2


def test_the_skulls_cavity_is_no_marrow_and_a_burr_hole_stays_open():
    z, y, x = np.ix_(*[np.arange(-34.0, 35)] * 3)
    shell, hole = np.sqrt(z * z + y * y + x * x), rod((z, y, x), (0, 0), 2.5)
    vault = np.maximum(np.abs(shell - 24) - 2, np.minimum(-hole, z))
    units, parts = painted(shell.shape, [("brain", shell - 32, 35), ("vault", vault, 1200)], 10)
    bone = bone_of(units)
    assert bone[parts["vault"]].all()
    assert not bone[(shell < 20) | (hole < -1) & (z > 0)].any()


def test_sensitivity_trades_faint_bone():
    faint = neck(cortex=330).units
    low, usual, high = (bone_of(faint, bone_sensitivity=value)[PARTS["spongy bone"]].mean() for value in (0, 0.5, 1))
    assert low < 0.1 and low <= usual <= high and high > 0.95


def test_cone_beam_ct_gives_the_same_bone():
    assert dice(bone_of(cone_beam(UNITS)), plain()) > 0.97


def test_cone_beam_ct_that_passes_for_hounsfield_units_is_levelled():
    shaded = (UNITS + 1000) * np.linspace(0.88, 1.2, UNITS.shape[2]) - 1000
    units = find_patient(shaded, (0.4, 0.4, 0.4)).units[:, :, :]
    assert units[PARTS["muscle"]].std() < 0.7 * shaded[PARTS["muscle"]].std()
    assert find_patient(UNITS, (0.4, 0.4, 0.4)).units.gain is None


def test_a_blurred_scan_keeps_its_vertebrae():
    assert bone_of(ndimage.gaussian_filter(UNITS, 1.3))[PARTS["spongy bone"]].mean() > 0.98


def test_an_enlarged_scan_has_the_bone_of_the_original():
    coarse = ndimage.uniform_filter(neck(blood=45).units[4:52, 24:84, 21:63].astype(np.float32), 3)[1::3, 1::3, 1::3]
    fine = ndimage.zoom(coarse, (3, 5, 4), order=1, mode="nearest", grid_mode=True)
    assert bone_of(fine, (1, 0.6, 0.75)).mean() == pytest.approx(bone_of(coarse, (3, 3, 3)).mean(), rel=0.1)


def test_flips_axis_order_and_padding_change_nothing():
    turned = np.pad(UNITS, ((0, 0), (3, 4), (5, 2)), constant_values=-3024)[::-1, :, ::-1].transpose(2, 0, 1)
    back = bone_of(turned).transpose(1, 2, 0)[::-1, :, ::-1][:, 3:-4, 5:-2]
    assert dice(back, plain()) > 0.99


def test_fine_voxels_are_searched_in_bins():
    fine = UNITS[20:].repeat(2, 1).repeat(2, 2)
    assert dice(bone_of(fine, (1, 0.5, 0.5))[:, ::2, ::2], plain()[20:]) > 0.93


def test_tiles_leave_no_seams_and_the_result_is_small_to_send(monkeypatch):
    patient = find_patient(UNITS, SPACING)
    with running(1) as runner:
        whole = skeleton.find_skeleton(patient, 0.5, runner)
        monkeypatch.setattr(skeleton, "TILE_VOXELS", 120_000)
        assert dice(skeleton.find_skeleton(patient, 0.5, runner)[:, :, :], whole[:, :, :]) > 0.995
    assert len(pickle.dumps(whole)) < UNITS.size / 7


def test_more_cores_hold_no_more_tiles(monkeypatch):
    monkeypatch.setattr(skeleton, "TILE_VOXELS", 60_000)
    held, most = [], []

    def bones(_, tile):
        held.append(tile)
        time.sleep(0.005)
        most.append(len(held))
        held.remove(tile)
        return np.zeros(extent(tile.core), bool)

    monkeypatch.setattr(skeleton._Search, "bones", bones)
    with running(8) as runner:
        skeleton.find_skeleton(find_patient(UNITS, SPACING), 0.5, runner)
    assert len(most) > 2 >= max(most)


def test_one_slice_and_a_mask():
    assert dice(bone_of(UNITS[41], SPACING[1:]), PARTS["bone"][41]) > 0.7
    mask = np.indices(UNITS.shape)[2] < 58
    labels = segment(UNITS, SPACING, settings=Settings.preset("ct-bone"), mask=mask).labels
    assert dice(labels == 1, plain() & mask) > 0.99


def test_a_dry_bone_in_air():
    at = np.ix_(*[np.arange(-20.0, 21)] * 3)
    units, parts = painted((41,) * 3, [("shaft", rod(at, (0, 0), 10), 1400), ("hollow", rod(at, (0, 0), 6), -1000)], 10)
    assert bone_of(units)[parts["shaft"]].mean() > 0.95


@pytest.mark.parametrize(("size", "level", "table"), [(4.5, 600, -1000), (4.5, 1200, -1000), (11, 1200, 500)])
def test_a_small_dry_bone_keeps_its_size_and_its_table_is_left_out(size, level, table):
    at = np.ix_(*[np.arange(-22.0, 23)] * 3)
    ball = np.sqrt(sum(each**2 for each in at)) - size
    units, _ = painted(ball.shape, [("table", np.abs(at[1] - 20) - 0.7, table), ("ball", ball, level)], 15)
    assert dice(bone_of(units), ball < 0) > 0.85


def test_a_thick_bone_in_little_flesh_is_not_dry():
    at = np.ix_(*[np.arange(-22.0, 23)] * 3)
    units, parts = painted((45,) * 3, [("flesh", rod(at, (0, 0), 19), 40), ("shaft", rod(at, (0, 0), 14), 1500)], 15)
    assert bone_of(units)[parts["flesh"]].mean() < 0.02


def test_no_bone_is_flagged_and_seeds_are_refused():
    assert [flag.code for flag in run(np.where(PARTS["bone"] | (UNITS > 100), 40, UNITS)).warnings] == ["empty-class"]
    with pytest.raises(InputError, match="no use for"):
        segment(UNITS, settings=Settings.preset("ct-bone"), seeds=PARTS["bone"])


def test_eigenvalues_match_lapack():
    a, b, c, d, e, f = entries = np.random.default_rng(0).normal(0, 100, (6, 500))
    expected = np.linalg.eigvalsh(np.array([[a, d, e], [d, b, f], [e, f, c]]).T)
    assert np.allclose(largest_eigenvalues(*entries), expected.T[:0:-1], atol=0.01)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    shape=st.tuples(st.sampled_from([1, 2, 9]), st.sampled_from([1, 3, 20]), st.sampled_from([2, 17])),
    spacing=st.tuples(*[st.sampled_from([1e-6, 0.3, 1, 7, 1e4])] * 3),
    kind=st.sampled_from(["noise", "blobs", "holes", "huge", "binary"]),
    preset=st.sampled_from(["ct-bone", "ct-body"]),
)
def test_any_volume_gets_an_answer_or_a_refusal(shape, spacing, kind, preset):
    noise = np.random.default_rng(0).random(shape, np.float32)
    scan = 1500 * (ndimage.uniform_filter(noise, 3) > 0.5) + 100 * noise - 900 * (noise < 0.2)
    scan = {
        "noise": noise,
        "holes": np.where(noise < 0.3, np.nan, np.where(noise > 0.9, np.inf, scan)),
        "huge": np.where(noise > 0.9, 1e300, scan),
        "binary": noise > 0.5,
    }.get(kind, scan)
    try:
        assert segment(scan, spacing, settings=Settings.preset(preset), threads=1).labels.shape == shape
    except InputError as error:
        assert "constant" in str(error) or "usable" in str(error)


def test_fine_voxels_are_smoothed_as_far_in_millimetres(monkeypatch):
    def ripple():
        vertices = surface(segment(units, (0.5,) * 3, settings=Settings.preset("ct-bone"), threads=1), 1).vertices
        return np.linalg.norm(vertices - vertices.mean(0), axis=1).std()

    out = np.linalg.norm(np.mgrid[-45:46, -45:46, -45:46], axis=0) - 16
    lumps = 10 * ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(out.shape), 2)
    units = painted(out.shape, [("flesh", out - 24, 40), ("bone", out + lumps, 1000)], 15).units
    fine = ripple()
    monkeypatch.setattr(bone_anatomy, "_FINEST", 0.8)
    assert fine < 0.9 * ripple()
