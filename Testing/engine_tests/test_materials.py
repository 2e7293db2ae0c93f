"""Which classes a scan gets: one for each material, and none for noise, blur or junk."""

from dataclasses import replace

import numpy as np
import pytest
from material_scans import (
    BLOCK,
    CENTRE,
    SHAPE,
    both_stages,
    codes,
    dice,
    foam,
    gyroid,
    means,
    noise,
    outside_the_circle,
    part,
    porous,
    stage_one,
    surveyed,
    worst_dice,
)
from scipy import ndimage
from tiny import sample_of

from HMRFLevelSetLogic.hmrf.em import Em
from HMRFLevelSetLogic.model.materials import Materials
from HMRFLevelSetLogic.model.mixture import Mixture
from HMRFLevelSetLogic.model.peaks import Density
from HMRFLevelSetLogic.model.update import Model, UpdateRule
from HMRFLevelSetLogic.phantoms import ball, scanned

THREE = part((20, 120, 200))


def peaks_of(*groups, voxels=1):
    """Each group is a mean, a deviation and a number of points."""
    random = np.random.default_rng(0)
    values = np.concatenate([random.normal(*group) for group in groups])
    weights = np.full(len(values), voxels)
    return Density(values, weights, weights, weights, 0.5, 1).peaks()


def test_peaks_a_seventh_of_the_contrast_apart_are_distinct():
    found = peaks_of((0, 0.02, 9000), (0.86, 0.02, 3000), (1, 0.02, 3000))
    np.testing.assert_allclose(found, (0, 0.86, 1), atol=0.02)


def test_a_broad_peak_lies_at_its_centre_and_not_at_its_highest_bin():
    assert peaks_of((0.5, 0.15, 3000)) == pytest.approx([0.5], abs=0.015)


def test_a_shallow_dip_parts_no_peaks():
    assert len(peaks_of((0.35, 0.11, 50_000), (0.65, 0.11, 50_000))) == 1


def test_a_few_stray_points_are_no_peak():
    assert len(peaks_of((0.3, 0.05, 5000), (0.9, 0.005, 10))) == 1
    assert len(peaks_of((0.3, 0.05, 5000), (0.9, 0.005, 100))) == 2


@pytest.mark.parametrize("values", [(-2000,), (70,), (900,), (-2000, 0)])
def test_padding_takes_no_class_and_moves_no_mean(values):
    shape = (40, 48, 48)
    balls = [ball((19.2, 24.3, 22.6), radius) for radius in (16, 9)]
    plain = scanned(shape, balls, (20, 120, 200), noise=0.02)
    scan, truth = np.where(outside_the_circle(shape), values[0], plain.scan), plain.truth * ~outside_the_circle(shape)
    for value in values[1:]:
        scan, truth = np.pad(scan, 3, constant_values=value), np.pad(truth, 3)
    result = stage_one(scan)
    assert worst_dice(result.labels, truth) > 0.96
    np.testing.assert_allclose(means(result), (20, 120, 200), atol=6)


def test_impulses_take_no_class():
    random = np.random.default_rng(0)
    result = stage_one(np.where(random.random(SHAPE) < 0.02, random.choice([0, 255], SHAPE), THREE.scan))
    assert worst_dice(result.labels, THREE.truth) > 0.95


@pytest.mark.parametrize("classes", [None, 3])
def test_metal_takes_no_materials_class(classes):
    metal = scanned(SHAPE, [ball((10.3, 11.2, 10.4), 1.8)], (0, 5000)).scan
    result, clear = stage_one(THREE.scan + metal, classes=classes), metal < 5
    assert worst_dice(result.labels[clear], THREE.truth[clear]) > 0.95


def test_a_dark_fringe_takes_no_materials_class():
    """Phase contrast darkens the air beside the part."""
    fringe = 45 * np.exp(-np.square(BLOCK(*np.indices(SHAPE)) - 2) / 2)
    plain = part((60, 160, 210), noise=0.01)
    assert worst_dice(stage_one(plain.scan - fringe, classes=3).labels, plain.truth) > 0.93


def test_air_is_joined_to_its_wide_fringes_and_not_to_the_fibres_that_it_never_touches():
    depth = gyroid(40)
    scan = ndimage.gaussian_filter(np.choose(np.digitize(depth, (-0.2, 0.7)), (55.0, 0, 185)), 0.6) + noise(2)
    assert worst_dice(stage_one(scan, classes=2).labels, 1 + (depth > 0.7)) > 0.95


def test_a_small_dense_inclusion_gets_a_class():
    inclusion = part((20, 120, 220), radius=2.5, noise=0.01)
    assert worst_dice(stage_one(inclusion.scan).labels, inclusion.truth) > 0.75


def test_the_tail_of_correlated_noise_is_no_inclusion():
    assert codes(stage_one(1000 + noise(135, (96,) * 3, 0.9), classes=2, bias="none")) == ["merged-classes"]


@pytest.mark.parametrize(
    ("walls", "sd", "error"),
    [
        (np.abs(gyroid(20)) < 0.55, 2, 0.14),  # little thicker than the blur is wide
        (np.abs(ball(CENTRE, 13)(*np.indices(SHAPE))) < 1.7, 2, 0.03),
        (np.abs(ball(CENTRE, 13)(*np.indices(SHAPE))) < 2.3, 8, 0.03),
    ],
)
def test_a_material_that_is_all_thin_walls_keeps_its_volume(walls, sd, error):
    result = stage_one(ndimage.gaussian_filter(20 + 100.0 * walls, 1) + noise(sd))
    assert len(result.classes) == 2
    assert result.classes[1].voxels == pytest.approx(walls.sum(), rel=error)


def test_the_lone_peak_of_a_foam_too_fine_for_its_blur_is_the_mix_of_two_materials():
    found = surveyed(ndimage.gaussian_filter(100.0 * (noise(1, correlation=0.6) > 0), 0.6) + noise(3, seed=1))
    materials = Materials(found.sample, found.edges, None)
    assert len(materials.flats.peaks) == 1
    low, high = materials.levels * found.scan.scale[0] + found.scan.shift[0]
    assert high - low > 25
    assert (low + high) / 2 == pytest.approx(50, abs=3)


@pytest.mark.parametrize("correlation", [0, 0.7])
def test_a_material_that_is_far_noisier_than_the_air_sets_the_noise(correlation):
    plain = part(noise=0)
    result = stage_one(plain.scan + np.where(plain.truth == 2, 30, 2) * noise(1, correlation=correlation))
    assert result.noise > 15
    assert worst_dice(result.labels, plain.truth) > 0.975


def test_bone_without_a_peak_gets_a_class():
    """A thin shell whose density varies spreads over all the intensities above the soft tissue's."""
    radius = ball(CENTRE, 0)(*np.indices(SHAPE))
    shell = np.clip(1.5 - np.abs(radius - 11), 0, 1)
    sharp = np.where(radius < 18, 40, -1000) + shell * (1100 + noise(250, correlation=3, seed=1))
    result = both_stages(ndimage.gaussian_filter(sharp, 0.7) + noise(15))
    assert len(result.classes) == 3
    assert dice(result.labels == 3, shell > 0.5) > 0.85


@pytest.mark.parametrize(("level", "radius"), [(140, 5), (132, 7), (170, 2.5)])
def test_a_faint_material_wins_over_half_of_a_large_one(level, radius):
    faint = part((20, 120, level), radius, noise=0.02)
    assert worst_dice(stage_one(faint.scan, classes=3).labels, faint.truth) > 0.75


def test_two_large_materials_whose_peaks_merge_are_parted_before_a_speck():
    x = np.indices(SHAPE)[2]
    plain = part((20, 120, 220), radius=2, noise=0)
    inside = plain.truth == 2
    scan = plain.scan + inside * (16 * (x > 18) + noise(5, correlation=1.5)) + noise(1, seed=1)
    labels = stage_one(scan, classes=3, bias="none").labels
    assert dice(labels == 3, inside & (x > 18)) > 0.85


def test_with_too_few_classes_the_materials_that_share_least_boundary_are_joined():
    insert = part((20, 80, 200), radius=5, noise=0.01)
    assert worst_dice(stage_one(insert.scan, classes=2).labels, np.minimum(insert.truth, 2)) > 0.97


def test_five_materials_are_found():
    shells = [ball((23.2, 24.3, 22.6), radius) for radius in (22, 17, 12, 7)]
    onion = scanned((48,) * 3, shells, (10, 70, 110, 135, 220), noise=0.015)
    assert worst_dice(stage_one(onion.scan).labels, onion.truth) > 0.93


@pytest.mark.parametrize("blur", [1.0, 2.0])
def test_blur_is_no_material(blur):
    blurred = part(blur=blur, noise=0.01)
    assert worst_dice(stage_one(blurred.scan).labels, blurred.truth) > 0.97


def test_thin_walls_are_of_the_same_material_as_thick_ones():
    z, _, x = np.indices(SHAPE)
    solid = (x < 12) | (z % 10 < 2)
    result = stage_one(ndimage.gaussian_filter(20 + 100.0 * solid, 1) + noise(2))
    assert worst_dice(result.labels, 1 + solid) > 0.95


@pytest.mark.parametrize("correlation", [0.8, 1.5])
def test_correlated_noise_is_not_cut_into_classes(correlation):
    pores = porous()
    result = stage_one(pores.scan + noise(12, correlation=correlation))
    assert worst_dice(result.labels, 3 - pores.truth) > 0.9
    assert codes(result) == []


@pytest.mark.parametrize("sd", [0, 4])
def test_a_foam_is_not_smoothed_away(sd):
    scan, filled = foam(shape=(32,) * 3)
    labels, decided = both_stages(scan + noise(sd, scan.shape)).labels, filled != 0.5
    assert worst_dice(labels[decided], 1 + (filled > 0.5)[decided]) > 0.97


def test_a_noisy_foam_is_labelled_better_than_by_any_smoothed_threshold():
    scan, filled = foam(0.8, (32,) * 3)
    scan, decided, truth = scan + noise(22, scan.shape), filled != 0.5, filled > 0.5
    rival = min(np.mean(((ndimage.gaussian_filter(scan, sd) > 70) != truth)[decided]) for sd in (0, 0.4, 0.6, 0.8))
    assert np.mean(((both_stages(scan, classes=2).labels == 2) != truth)[decided]) < rival


@pytest.mark.parametrize("period", [6, 8])
def test_a_lattice_in_step_with_the_sample_keeps_its_struts(period):
    struts = (np.indices((48,) * 3) % period < 3).sum(axis=0) >= 2
    scan = ndimage.gaussian_filter(20 + 100.0 * struts, 0.6) + noise(3, struts.shape)
    assert worst_dice(stage_one(scan, sample_size=(96 // period) ** 3).labels, 1 + struts) > 0.97


@pytest.mark.parametrize("kind", [np.float32, np.uint8])
def test_the_histograms_curves_are_those_of_the_classes_and_add_up(kind):
    scan = THREE.scan.clip(0, 255).astype(kind)
    result = stage_one(scan, bias="none")
    centres, counts, curves = result.histogram
    half = (centres[1] - centres[0]) / 2
    edges = np.append(centres - half, centres[-1] + half)
    assert len(centres) > 60
    assert counts.sum() > 0.995 * scan.size
    np.testing.assert_allclose(curves.sum(axis=0), counts)
    for each, curve in zip(result.classes, curves, strict=True):
        # A whole value may lie on the edge between two bins, and then belongs to either.
        own = scan[result.labels == each.label]
        fewest, most = (np.histogram(own, edges + np.array([side] * len(edges)))[0] for side in (-1e-3, 1e-3))
        assert np.abs(np.cumsum(curve) - np.cumsum(fewest + most) / 2).max() <= 0.05 * len(own)


def test_two_noisy_materials_are_parted_though_edges_fill_the_valley_between_their_peaks():
    truth = np.where(noise(1, correlation=3, seed=5) > 0.4, 0, 1 + (noise(1, correlation=3) > -0.5))
    scan = ndimage.gaussian_filter(np.choose(truth, (20.0, 150, 200)), 1) + noise(17, seed=9)
    assert worst_dice(stage_one(scan).labels, 1 + truth) > 0.75


def test_a_small_peak_is_not_drawn_into_the_tail_of_a_large_one():
    scan = 0.6 + noise(0.05, correlation=3)
    scan[:7, :7, :7] += 0.85 - scan[:7, :7, :7].mean()
    sample = sample_of(scan)
    model = Model(replace(Mixture.at([[0.6], [0.85]]), widths=np.float32([0.05, 0.05])), None)
    fit = Em(UpdateRule(0, 0, True), True, 0, 40).fit(model, sample, 0.002)
    assert fit.model.mixture.means[1, 0] == pytest.approx(0.85, abs=0.03)


def test_the_smallest_grains_of_a_sharp_foam_are_no_further_material():
    fine = noise(1, (160,) * 3, 5) > 0.84
    scan = ndimage.gaussian_filter(20 + 140.0 * fine, 1).reshape(40, 4, 40, 4, 40, 4).mean(axis=(1, 3, 5))
    assert len(stage_one(scan).classes) == 2
