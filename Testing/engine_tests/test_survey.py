"""The first look at a scan: its sample, edges, padding, impulses and noise."""

import numpy as np
import pytest
from material_scans import CENTRE, SHAPE, foam, noise, outside_the_circle, part, porous, stage_one, surveyed
from scipy import ndimage

from HMRFLevelSetLogic.phantoms import ball, plate, scanned
from HMRFLevelSetLogic.prepare.nodes import Nodes
from HMRFLevelSetLogic.prepare.noise import class_noise, rough_noise
from HMRFLevelSetLogic.prepare.statistics import quantile
from HMRFLevelSetLogic.voxels.blocks import whole

PART = part()


def stored(found, values):
    return values * found.scan.scale[0] + found.scan.shift[0]


def usable(scan):
    return surveyed(scan).scan.read_raw(whole(scan.shape))[1]


def cleaned(scan):
    return surveyed(scan, scan.size).scan.channels[0][whole(scan.shape)]


def noise_of(scan, truth):
    """The deviation in stored units and its map, given the true classes."""
    found = surveyed(scan, scan.size)
    sd, ratios = class_noise(
        found.sample, truth[tuple(found.sample.voxels)], np.ones(truth.max(), bool), np.ones(truth.max()), found.box
    )
    return sd * found.scan.scale[0], ratios(whole(scan.shape))


def test_a_weighted_quantile_is_that_of_the_repeated_values():
    random = np.random.default_rng(0)
    values, counts, shares = random.random(30), random.integers(1, 9, 30), (0.013, 0.31, 0.77, 1)
    wanted = np.quantile(np.repeat(values, counts), shares, method="inverted_cdf")
    np.testing.assert_array_equal(quantile(values, counts, shares), wanted)


def test_nodes_interpolate_a_slope_exactly():
    nodes = Nodes.spread(whole((27, 27, 27)), (1, 1, 1), 9**3)
    z, y, x = np.ix_(*nodes.indices)
    inner = (slice(1, 26),) * 3
    at = np.ogrid[inner]
    np.testing.assert_allclose(nodes.interpolate(z + 2.0 * y - x, inner), at[0] + 2 * at[1] - at[2], atol=1e-4)


def test_a_long_thin_scan_has_few_nodes_along_its_length():
    assert 100 < max(Nodes.spread(whole((1, 4, 20_000)), (np.inf, 1, 1), 100_000).shape) < 1000


@pytest.mark.parametrize("turned", [np.flip, np.transpose, lambda scan: np.moveaxis(scan, 0, 2)[:, ::-1]])
def test_a_turned_scan_is_sampled_at_the_same_voxels(turned):
    first, second = (surveyed(scan, 4000).sample for scan in (PART.scan, turned(PART.scan)))
    assert first.nodes.cell_voxels > 8
    np.testing.assert_array_equal(np.sort(first.centre), np.sort(second.centre))


@pytest.mark.parametrize("period", [2, 3, 4])
def test_a_lattice_does_not_alias_with_the_sample(period):
    walls = (np.indices((48,) * 3) % period == 0).any(axis=0)
    sample = surveyed(100 * walls + noise(3, walls.shape), (48 // period) ** 3).sample
    assert sample.nodes.cell_voxels == period**3
    assert np.average(walls[tuple(sample.voxels)], weights=sample.weights) == pytest.approx(walls.mean(), abs=0.04)


@pytest.mark.parametrize("radius", [2, 7])
def test_rare_intensities_get_more_points_but_no_more_weight(radius):
    bead = scanned((56,) * 3, [ball((27.2, 28.4, 26.7), radius)], (20, 200), noise=0.02, blur=0)
    sample, inside = surveyed(bead.scan, 3000).sample, bead.truth == 2
    on_it = inside[tuple(sample.voxels)]
    assert on_it.sum() > max(2.5 * inside.sum() / sample.nodes.cell_voxels, 25)
    assert sample.weights[on_it].sum() == pytest.approx(inside.sum(), rel=0.25)
    assert sample.weights.sum() == pytest.approx(inside.size, rel=0.05)


def test_a_mask_that_fills_little_of_its_box_still_gets_its_points():
    mask = np.abs(np.indices(SHAPE).sum(axis=0) - 58) < 8
    assert 4000 < surveyed(PART.scan, 8000, mask=mask).sample.even <= 8000


def test_a_wire_of_a_mask_is_sampled_whole():
    z, y, x = np.indices(SHAPE)
    assert surveyed(PART.scan, 1000, mask=(z == y) & (y == x)).sample.even == 40


def test_patches_that_the_mask_cuts_count_for_little():
    mask = np.indices(SHAPE)[2] % 8 < 4
    sample = surveyed(PART.scan, mask=mask).sample
    whole_patch = ndimage.minimum_filter(mask, 3, mode="constant")[tuple(sample.voxels)]
    assert sample.trust[~whole_patch].sum() < 0.1 * sample.trust.sum()


def test_a_patch_averages_noise_but_keeps_the_crest_of_a_wall():
    wall = scanned(SHAPE, [plate((20, 0, 0), (1, 0, 0), 1)], (20, 120), noise=0.02, blur=0)
    found = surveyed(wall.scan)
    level, z = stored(found, found.sample.level[0]), found.sample.voxels[0]
    assert np.median(level[z == 20]) > 105  # the patch's mean is 53
    assert np.std(level[: found.sample.even][z[: found.sample.even] < 15]) < 0.5 * 2.4


def test_metal_does_not_stretch_the_working_range():
    scan = PART.scan.copy()
    scan[16:24, 16:24, 16:24] = 5000
    np.testing.assert_allclose(stored(surveyed(scan), np.array([0, 1])), (20, 120), atol=15)


def test_a_further_channel_is_scaled_to_the_same_noise():
    first, second = rough_noise(surveyed(PART.scan, channels=[part((900, 4000), noise=0.1, seed=2).scan]).sample)
    assert second == pytest.approx(first, rel=0.1)


def test_a_noiseless_channel_does_not_drown_the_first():
    sample = surveyed(part(noise=0.2).scan, channels=[np.float32(PART.truth)]).sample
    assert np.ptp(sample.centre[1]) < 2.5 * np.ptp(sample.centre[0])


@pytest.mark.parametrize("blur", [0.8, 2.0])
def test_edges_give_a_balls_levels_area_and_blur(blur):
    found = surveyed(scanned(SHAPE, [ball(CENTRE, 13)], (20, 120), noise=0.01, blur=blur).scan)
    edges = found.edges
    np.testing.assert_allclose(stored(found, np.median(edges.ends, axis=1)), (20, 120), atol=8)
    assert edges.areas.sum() == pytest.approx(4 * np.pi * 13**2, rel=0.15)
    assert edges.width == pytest.approx(np.sqrt(blur**2 + 2 / 3), rel=0.2)


def test_an_edge_ends_where_a_gentle_slope_goes_on():
    x = np.indices(SHAPE)[2]
    found = surveyed(ndimage.gaussian_filter(100.0 * (x > 19), 0.8) + 3 * x + noise(0.1))
    assert found.edges.contrast * found.scan.scale[0] == pytest.approx(112, abs=10)


def test_noise_adds_few_edges():
    edges = surveyed(scanned(SHAPE, [ball(CENTRE, 13)], (20, 120), noise=0.08).scan).edges
    assert edges.areas.sum() == pytest.approx(4 * np.pi * 13**2, rel=0.25)


def test_the_contrast_is_neither_of_faint_edges_nor_of_a_little_metal():
    scan = part((20, 120, 2000), radius=3, noise=0).scan + 10 * (np.indices(SHAPE)[0] // 10 % 2) + noise(0.5)
    found = surveyed(scan)
    assert found.edges.contrast * found.scan.scale[0] == pytest.approx(100, abs=12)


@pytest.mark.parametrize("value", [-3024, -1, 0, 70, 120, 255, 30_000])
def test_padding_of_any_value_is_left_out(value):
    corners = outside_the_circle()
    found = usable(np.where(corners, value, porous(noise=0.03).scan.round()).astype(np.int16))
    assert found[corners].mean() < 0.02
    assert found[~corners].mean() > 0.99


def test_two_values_of_padding_are_left_out():
    scan = np.pad(np.where(outside_the_circle(), -500, porous(noise=0.03).scan), 4, constant_values=0)
    np.testing.assert_array_equal(usable(scan), np.pad(~outside_the_circle(), 4))


def test_padding_below_any_air_may_have_any_shape_and_a_blended_rim():
    hole = np.clip(0.5 - ball(CENTRE, 9)(*np.indices(SHAPE)) / 1.5, 0, 1)
    air_and_water = part((-1000, 0), noise=0).scan + noise(10)
    scan = np.where(hole == 1, -3024, air_and_water * (1 - hole) - 3024 * hole)
    found = usable(scan)
    assert not found[scan < -1200].any()
    assert found[hole == 0].all()


def test_a_background_that_blur_leads_into_is_no_padding():
    scan = part((0, 120), noise=0).scan
    assert usable(np.where(scan > 8, scan * (1 + noise(0.03)), 0)).all()


def test_the_background_of_a_stripped_ball_is_no_padding():
    assert usable(np.where(ball(CENTRE, 17)(*np.indices(SHAPE)) < 0, 100 + noise(3), 0)).all()


@pytest.mark.parametrize("share", [0.002, 0.03])
def test_impulses_are_removed_and_little_else_changes(share):
    random = np.random.default_rng(0)
    hit = random.random(SHAPE) < share
    found = cleaned(np.where(hit, random.choice([-200, 400], SHAPE), PART.scan))
    assert np.mean(np.abs(found - PART.scan)[hit] < 40) > 0.9
    assert np.mean(found[~hit] != PART.scan[~hit]) < 0.001


def test_a_wire_is_no_impulse():
    scan = np.where(np.random.default_rng(0).random(SHAPE) < 0.005, 400, 20 + noise(3))
    scan[20, 20] = 400
    assert (cleaned(scan)[20, 20] == 400).all()


def test_small_beads_that_the_scanner_blurred_are_no_impulses():
    beads = np.zeros(SHAPE)
    beads[3::6, 3::6, 3::6] = 600
    scan = ndimage.gaussian_filter(beads, 0.5) + noise(2)
    np.testing.assert_array_equal(cleaned(scan), scan)


@pytest.mark.parametrize("sd", [2, 20])
def test_white_noise_is_measured_and_its_map_is_flat(sd):
    scan = part(noise=0).scan + noise(sd)
    found, ratios = noise_of(scan, PART.truth)
    assert found == pytest.approx(sd, rel=0.08)
    np.testing.assert_allclose(np.quantile(ratios, (0.01, 0.99)), 1, atol=0.12)


def test_correlated_noise_counts_for_more_than_its_roughness():
    """Its patches are nearly quadratic, yet it moves a boundary at least as far as white noise of its deviation."""
    assert 7 < noise_of(part(noise=0).scan + noise(10, correlation=0.8), PART.truth)[0] < 25


def test_a_foam_is_not_taken_for_noise():
    scan, filled = foam()
    assert noise_of(scan + noise(2), np.uint8(1 + (filled > 0.5)))[0] < 5


def test_what_differs_between_thick_slices_is_not_noise():
    slices = noise(60, correlation=(0, 3, 3), seed=1)
    found = surveyed(slices + noise(2), spacing=(5, 1, 1))
    assert rough_noise(found.sample)[0] * found.scan.scale[0] == pytest.approx(2, rel=0.2)


@pytest.mark.parametrize("blur", [0.6, 1.5])
def test_the_scanners_blur_is_measured(blur):
    """A voxel's own width adds a twelfth to the variance."""
    found = stage_one(scanned(SHAPE, [ball(CENTRE, 13)], (20, 120), noise=0.02, blur=blur).scan).blur
    np.testing.assert_allclose(found, blur, atol=0.1)


def test_the_map_rises_where_the_noise_is_louder():
    ratios = noise_of(part(noise=0).scan + noise(1) * np.repeat([4, 8], 20), PART.truth)[1]
    assert ratios[..., 28:].mean() / ratios[..., :12].mean() == pytest.approx(2, rel=0.2)


def test_equal_landmarks_are_told_apart_by_their_surroundings():
    scan = np.random.default_rng(0).integers(0, 9, SHAPE)
    for at in (10, 30):
        scan[at - 1 : at + 2, 20, 20] = scan[at, 19:22, 20] = scan[at, 20, 19:22] = 0
        scan[at, 20, 20] = 100
    first, second = (surveyed(each, 4000).sample.centre for each in (scan, np.flip(scan)))
    np.testing.assert_array_equal(np.sort(first), np.sort(second))


def test_a_material_of_two_per_cent_is_sampled_densely_throughout():
    inner = ball(CENTRE, 6.5)(*np.indices(SHAPE)) < 0
    sample = surveyed(100 * inner + noise(3), 2000).sample
    assert sample.weights[inner[tuple(sample.voxels)] & (sample.weights > 0)].max() < sample.nodes.cell_voxels / 3


def test_removing_impulses_leaves_a_rough_texture_alone():
    hit, rough = np.random.default_rng(0).random(SHAPE) < 0.01, np.indices(SHAPE)[0] < 10
    scan = np.where(hit, 900, noise(1) * np.where(rough, 30, 2))
    assert np.mean((cleaned(scan) != scan)[rough & ~hit]) < 0.1


def test_a_class_of_a_few_voxels_is_not_asked_for_the_noise():
    scan, truth = noise(5), np.ones(SHAPE, np.uint8)
    scan[10:15, 10:15, 10:15] *= 0.1
    truth[11:14, 11:14, 11:14] = 2
    assert noise_of(scan, truth)[0] == pytest.approx(5, rel=0.08)


def test_fine_texture_in_most_of_a_class_is_not_noise():
    z = np.indices(SHAPE)[0]
    assert noise_of(noise(2) + (z > 6) * noise(20, seed=1), np.ones(SHAPE, np.uint8))[0] < 5


def test_a_noiseless_first_channel_does_not_drown_the_second():
    sample = surveyed(np.float32(PART.truth), channels=[part(noise=0.005).scan]).sample
    assert np.ptp(sample.centre[1]) > 0.5 * np.ptp(sample.centre[0])


def test_gaussian_noise_in_a_picture_is_not_impulses():
    assert isinstance(surveyed(np.random.default_rng(0).normal(100, 10, (1, 256, 256))).scan.channels[0], np.ndarray)


def test_the_noise_is_that_at_the_weakest_boundary_and_not_the_airs():
    body = part((0, 200, 240), radius=10, noise=0)
    result = stage_one(body.scan + noise(1) * np.where(body.truth == 1, 3, 7), classes=3)
    assert result.noise == pytest.approx(7, rel=0.15)
