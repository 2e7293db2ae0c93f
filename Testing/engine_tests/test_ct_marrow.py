"""Each term of the cut that fills marrow, on a section that is the same in every slice. Voxels are 1 mm."""

import itertools

import numpy as np
import pytest

from HMRFLevelSetLogic.anatomy.cortex import Limits
from HMRFLevelSetLogic.anatomy.marrow import solid_bones
from HMRFLevelSetLogic.anatomy.sites import Sites, least_cut

Y, X = np.mgrid[-50:51, -50:51]
R, ANGLE = np.hypot(Y, X), np.abs(np.degrees(np.arctan2(Y, X)))
FAT, FAINT, DENSE = -80, 250, 1000


def ring(radius, gaps=0, thickness=1.5):
    """`gaps` is the share of it that is missing, in six places."""
    return (radius <= R) & (radius + thickness > R) & (60 * gaps <= ANGLE % 60)


def box(top, bottom, left, right):
    return (top <= Y) & (bottom >= Y) & (left <= X) & (right >= X)


def solid(cortex, level, *layers, around=60, noise=0, crop=np.s_[:], size=1.0):
    levels = np.full(R.shape, around)
    for where, value in (*layers, (cortex, level)):
        levels = np.where(where, value, levels)
    cortex, levels = (np.tile(each[crop], (8, 1, 1)) for each in (cortex, levels))
    smooth = np.int16(np.maximum(levels, -150) + np.random.default_rng(0).normal(0, noise, levels.shape))
    return solid_bones(cortex, smooth, levels < -400, np.full(3, size), Limits(organs=200))[4]


def test_a_faint_cortex_holds_its_marrow_through_gaps_but_a_curved_plate_has_none():
    assert solid(ring(14, 0.2), FAINT)[R < 12].all()
    assert not solid(ring(7) & (ANGLE < 100), FAINT)[R < 5].any()


def test_a_gap_narrower_than_the_ball_lets_no_tissue_in_and_an_orbit_does():
    assert solid(ring(17) & ~box(-6, 6, 0, 50), FAINT)[R < 12].all()
    assert not solid(ring(17) & ~box(-9, 9, 0, 50), FAINT)[R < 12].any()


def test_the_openings_of_a_dense_wall_are_foramina():
    assert not solid(ring(14, 0.2), DENSE)[R < 12].any()


def test_a_thick_cortex_has_tissue_behind_it_too():
    assert solid(ring(12, thickness=5) & ~box(-2, 2, 0, 50), FAINT)[R < 10].all()


def test_the_wall_of_a_sinus_holds_no_marrow():
    assert not solid(ring(14, 0.2), FAINT, (R > 15, -1000))[R < 12].any()


def test_a_ridge_too_faint_for_cortex_closes_a_gap_but_noise_does_not():
    cortex = ring(14, 0.4)
    assert solid(cortex, FAINT, (ring(14), 130))[R < 12].all()
    assert not solid(cortex, FAINT)[R < 12].any()
    assert not solid(cortex, FAINT, noise=20)[R < 12].any()


def test_a_joint_stays_open_between_solid_bones_though_its_rim_is_nearly_closed():
    joint = box(-3, 3, -20, 20) | (Y == 0)
    assert not solid(box(-15, 15, -22, 22) & ~joint, FAINT)[box(-1, 1, -8, 8)].any()


def test_trabeculae_are_no_walls_of_a_joint():
    trabeculae = (R < 14) & ((X % 6 == 0) | (Y % 6 == 0)) & np.isin(X % 6, (0, 1, 4, 5)) & np.isin(Y % 6, (0, 1, 4, 5))
    assert solid(ring(17, 0.2) | trabeculae, FAINT)[R < 12].all()


def test_a_sealed_cavity_is_filled_unless_it_is_too_wide_for_marrow():
    assert solid(ring(20, thickness=12), DENSE, (R < 20, FAT))[R < 20].all()
    assert not solid(ring(28), DENSE, (R < 28, FAT))[R < 26].any()


def test_a_small_crop_has_an_outside():
    found = solid(ring(8), FAINT, crop=np.s_[25:-25, 25:-25])
    assert np.array_equal(found, (R < 9.5)[25:-25, 25:-25])


def test_fluid_in_a_sinus_is_no_marrow_but_marrow_near_zero_is():
    assert not solid(ring(17), FAINT, (R < 17, 30), noise=15)[R < 15].any()
    assert solid(ring(17), FAINT, (R < 17, 5))[R < 15].all()
    assert solid(ring(11), FAINT, (R < 11, 30))[R < 9].all()


def test_a_canal_full_of_fluid_stays_open_where_marrow_would_be_filled():
    assert solid(ring(11, 0.2), FAINT, (R < 11, FAT))[R < 9].all()
    assert not solid(ring(11, 0.2), FAINT, (R < 11, 20))[R < 9].any()
    assert not solid(ring(12, 0.2), FAINT, (R < 12, 20), size=0.7)[R < 9].any()


SPONGY = 190 + 50 * np.sin(X / 3 + Y / 4)


def test_spongy_bone_needs_little_cortex_but_blood_between_plaques_is_even():
    assert solid(ring(14, 0.7), FAINT, (R < 14, SPONGY))[R < 9].all()
    assert not solid(ring(14, 0.7), FAINT, (R < 14, 170), noise=10)[R < 9].any()


def test_a_dark_pocket_in_spongy_bone_is_bone():
    pocket = box(-4, 4, -6, 30)
    assert solid(ring(12, 0.7), FAINT, ((R < 12) & ~pocket, SPONGY))[box(-2, 2, -4, 0)].all()


@pytest.mark.parametrize(("level", "filled"), [(400, True), (200, False)])
def test_bone_under_half_of_its_dense_neighbours_leaves_no_hole(level, filled):
    hole = box(-1, 2, -8, 8)
    assert solid(box(-50, 50, -8, 8) & ~hole, 1500, (hole, level))[box(0, 1, -2, 2)].all() == filled


def test_no_wall_slips_between_sites():
    values = np.random.default_rng(0).integers(0, 999, (7, 9, 12))
    sites = Sites(values, np.array([2, 1, 0.6]))
    z, y, x = (each.ravel() for each in sites.places)
    expected = [[[values[k, j, a : b + 1].max() for a, b in itertools.pairwise(x)] for j in y] for k in z]
    assert np.array_equal(sites.highest_between(values, 2), expected)
    assert np.allclose(sites.step, (2, 2, 1.8))


@pytest.mark.parametrize("seed", range(5))
def test_the_least_cut_agrees_with_brute_force(seed):
    random = np.random.default_rng(seed)
    gains, (first, second), costs = random.normal(0, 2, 8), np.triu_indices(8, 1), random.random(28) ** 4

    def worth(chosen):
        return gains[chosen].sum() - costs[chosen[first] != chosen[second]].sum()

    best = max(worth(np.array(each)) for each in itertools.product((False, True), repeat=8))
    assert worth(least_cut(gains, first, second, costs)) == pytest.approx(best, abs=0.05)
