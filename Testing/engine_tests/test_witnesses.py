"""The steps by which the materials and their constants are found, each against a known answer."""

from dataclasses import replace

import numpy as np
import pytest
from material_scans import BLOCK, CENTRE, SHAPE, noise, part, surveyed
from scipy import ndimage
from tiny import mixture_of, sample_of

from HMRFLevelSetLogic.model.fineness import correlation_length
from HMRFLevelSetLogic.model.flats import flatness
from HMRFLevelSetLogic.model.materials import FOUND, Materials
from HMRFLevelSetLogic.model.update import Evidence, Model, UpdateRule, update
from HMRFLevelSetLogic.phantoms import ball, scanned, without

X = np.indices(SHAPE)[2]


def materials_of(scan):
    """In hundreds of the stored intensities."""
    found = surveyed(scan, 32_000, fixed_range=(0, 100))
    return Materials(found.sample, found.edges, None)


def updated(values, means, widths=np.inf):
    """The first component, after it has been given every point for some rounds."""
    sample = sample_of(np.zeros(values.shape, np.float32))
    evidence = Evidence(np.outer([1, 0], np.ones(values.size, np.float32)), values.reshape(1, 1, -1))
    model = Model(replace(mixture_of(means, [0.05, 0.05]), widths=np.full(2, widths)), None)
    for _ in range(15):
        model = update(model, sample, evidence, UpdateRule(0, 0, robust=True))
    return model.mixture.means[0, 0], model.mixture.sds[0, 0]


def test_a_noisy_plateau_is_flat_and_an_edge_is_not():
    found = surveyed(100 * (X > 19) + noise(20))
    flat, x = flatness(found.sample, found.edges.contrast), found.sample.voxels[2]
    assert flat[np.abs(x - 19.5) > 2].mean() > 0.4
    assert flat[np.abs(x - 19.5) < 1].mean() < 0.01


def test_the_spread_is_that_of_a_mean_of_eight_voxels():
    flats = materials_of(100 * (X > 19) + noise(1) * np.where(X > 19, 16, 8)).flats
    np.testing.assert_allclose(flats.spreads(np.array([0, 1])), np.array([0.08, 0.16]) / 8**0.5, rtol=0.1)


def test_a_thin_wall_regains_much_of_what_blur_took():
    flats = materials_of(ndimage.gaussian_filter(100.0 * (np.abs(X % 13 - 6) < 2), 1.5) + noise(1)).flats
    peaks = flats.peaks
    assert peaks[-1] < 0.75
    assert 0.8 < flats.unblurred(peaks)[-1] < 1.1


def test_walls_of_many_thicknesses_get_the_level_of_the_thickest():
    """The walls are from two to five voxels thick."""
    walls = np.abs(X % 13 - 6) < np.linspace(1, 2.9, 40)[:, None]
    mixture = materials_of(ndimage.gaussian_filter(100.0 * walls, 1.2) + noise(1)).mixture(2)
    assert mixture.means[-1, 0] == pytest.approx(1, abs=0.1)


def test_a_thin_shell_has_no_interior_and_a_block_has():
    shell = without(ball(CENTRE, 10), ball(CENTRE, 8))
    mixture = materials_of(scanned(SHAPE, [BLOCK, shell], (0, 100, 300), noise=0.01, blur=1).scan).mixture(3)
    assert mixture.solid.tolist() == [True, True, False]


def test_a_layer_that_is_all_edges_has_no_interior():
    layer = scanned(SHAPE, [ball(CENTRE, 15), ball(CENTRE, 12)], (0, 100, 200), noise=0.005, blur=0.9)
    assert materials_of(layer.scan).mixture(3).solid.tolist() == [True, False, True]


def test_a_narrow_pair_of_peaks_is_split_before_a_wide_single_one():
    scan = np.where(X > 19, 100 + 12 * (np.indices(SHAPE)[0] > 19) + noise(1), noise(20, correlation=2))
    split = materials_of(scan).flats.best_split(np.array([[0], [1.06]]))
    np.testing.assert_allclose(split.halves[:, 0], (1, 1.12), atol=0.02)


def test_texture_holds_no_strong_edges():
    steps = materials_of(100 * (X > 19) + np.where(X > 19, noise(1), noise(10, correlation=1))).steps
    assert steps.joined(np.array([0, 1]), np.zeros(2, int))[0] > 0.95


@pytest.mark.parametrize("period", [8, 20])
def test_the_thickness_of_even_layers_is_half_their_period(period):
    found = surveyed(ndimage.gaussian_filter(100.0 * ((X + 2) % period < period / 2), 0.8), fixed_range=(0, 100))
    model = Model(mixture_of([0, 1], [0.05, 0.05]), None)
    assert correlation_length(model, found.sample) == pytest.approx(period / 2, rel=0.25)


def test_edges_name_a_missing_level_and_their_share():
    """The ball's area and the block's are as 1 to 4.2, and their steps are equally high."""
    ((share, level),) = materials_of(part((0, 100, 200), 9, noise=0.01).scan).steps.missing(np.array([0, 1]), *FOUND)
    assert (share, level) == (pytest.approx(0.19, abs=0.04), pytest.approx(2, abs=0.1))


def test_the_robust_update_finds_a_gaussians_mean_and_deviation():
    assert updated(0.3 + noise(0.04, (20,) * 3), [0.27, 1]) == pytest.approx((0.3, 0.04), rel=0.04)


def test_outliers_move_neither():
    values = 0.3 + noise(0.04, (20,) * 3)
    values[0] = 0.9
    assert updated(values, [0.27, 1]) == pytest.approx((0.3, 0.04), rel=0.04)


def test_a_mean_stays_on_its_peak_beside_a_larger_one():
    values = 0.3 + noise(0.02, (20,) * 3)
    values[6:] += 0.12
    assert updated(values, [0.3, 1], widths=0.02)[0] == pytest.approx(0.3, abs=0.01)


def test_a_wall_whose_peak_blur_has_lowered_has_no_interior():
    scan = ndimage.gaussian_filter(100.0 * (np.abs(X % 13 - 6) < 2), 1.5) + noise(3)
    assert not materials_of(scan).mixture(2).solid[1]


def test_a_narrow_terrace_on_a_long_edge_has_no_interior():
    scan = np.interp(X, (8, 18, 20, 30), (0, 100, 100, 200)) * 1.0
    materials = materials_of(np.where(np.indices(SHAPE)[0] < 12, scan, np.interp(X, (9, 29), (0, 200))) + noise(0.3))
    assert materials.mixture(3).solid.tolist() == [True, False, True]


def test_two_materials_whose_peaks_merge_are_split_before_a_speck_gets_a_class():
    sharp = 100 * (X < 16) + 114 * (X > 23) + 250 * (ball((20, 20, 8), 2.5)(*np.indices(SHAPE)) < 0)
    materials = materials_of(ndimage.gaussian_filter(1.0 * sharp, 0.6) + noise(2))
    materials.levels = np.array([0, 1.07])
    np.testing.assert_allclose(materials.mixture(3).means[:, 0], (0, 1, 1.14), atol=0.04)


def test_two_kinds_of_fibre_are_parted_before_the_streaks_in_their_air():
    z, y, _ = np.indices(SHAPE)
    fibres = (np.hypot(z % 20 - 9.5, y % 20 - 9.5) < 3.2) * np.where(y > 19, 100, 70)
    materials = materials_of(ndimage.gaussian_filter(1.0 * fibres, 0.6) - 20 * (X % 20 < 3) * (fibres == 0) + noise(1))
    materials.levels = np.array([0, 0.85])
    np.testing.assert_allclose(materials.mixture(3).means[:, 0], (0, 0.7, 1), atol=0.08)


def test_two_thin_materials_are_never_moved_onto_one_level():
    materials = materials_of(part((0, 100, 200), noise=0.01).scan)
    materials.levels, materials.flats.unblurred = np.array([0, 0.9, 1.9]), lambda levels: levels[[0, 2, 1]]
    assert np.diff(materials.mixture(3).means[:, 0]).min() > 0.05


@pytest.mark.parametrize("bright", [3, 15])
def test_the_noise_is_known_at_each_level_and_is_no_edge(bright):
    found = surveyed(100 * (X > 25) + np.where(X > 25, bright, 3) * noise(1))
    x, loudness = found.sample.voxels[2], found.sample.loudness
    assert np.median(loudness[x < 24]) == pytest.approx(1, abs=0.2)
    assert 0.5 < np.median(loudness[x > 27]) / (bright / 3) ** 2 < 1.2
    assert found.edges.areas.sum() == pytest.approx(X[..., 0].size, rel=0.25)
