"""Floors on the accuracy, and what each rule of the labelling and the level set is for."""

import numpy as np
import pytest
from material_scans import CENTRE, SHAPE, both_stages, foam, noise, part, stage_one, worst_dice
from scipy import ndimage

from HMRFLevelSetLogic import Settings, phantoms, segment

RADIUS = phantoms.ball(CENTRE, 0)(*np.indices(SHAPE))


@pytest.mark.parametrize(("sd", "floor"), [(0.03, 0.985), (0.1, 0.98), (0.2, 0.97)])
def test_the_casting(sd, floor):
    casting = phantoms.casting(sd, size=56)
    result = both_stages(casting.scan)
    assert worst_dice(result.labels, casting.truth) > floor
    assert result.classes[1].fraction_volume_mm3 == pytest.approx(casting.fractions[1].sum(), rel=0.02)


def test_the_shells():
    shells = phantoms.shells(0.08, size=40, shading=0.4, blur=0.8)
    assert worst_dice(both_stages(shells.scan).labels, shells.truth) > 0.96


def test_the_flat_shapes():
    shapes = phantoms.shapes()
    assert worst_dice(both_stages(shapes.scan).labels, shapes.truth) > 0.98


def test_the_potts_prior_clears_speckle_at_full_resolution():
    plain = part(noise=0.25, blur=0)
    wrong = [
        np.mean(stage_one(plain.scan, classes=2, denoising=0, potts_weight=w).labels != plain.truth) for w in (0, 1)
    ]
    assert wrong[1] < wrong[0] / 5


def test_the_level_set_stops_where_it_would_only_fit_the_models_own_error():
    """Long tails, as scatter gives, and a blur that changes across the scan."""
    scan = 100 + 200 / np.pi * np.arctan((13 - RADIUS) / np.linspace(0.6, 3, 40)) + noise(1)
    stage = both_stages(scan, classes=2, tolerance=1e-4).stages[-1]
    assert stage.converged
    assert stage.iterations < 8


def test_fractions_follow_the_intensity_where_walls_are_too_fine_for_a_surface():
    scan, filled = foam(shape=(32,) * 3)
    assert np.abs(both_stages(scan).fraction(2) - filled).mean() < 0.05


def test_a_strong_edge_draws_no_faint_class_along_as_a_rim():
    truth = 1 + (RADIUS < 13) * (1 + (np.indices(SHAPE)[0] > 19))
    labels = both_stages(ndimage.gaussian_filter(np.choose(truth - 1, (20.0, 40, 220)), 1) + noise(1), classes=3).labels
    assert np.count_nonzero((labels == 2) & (truth != 2)) < 0.065 * np.count_nonzero(truth == 2)


def test_a_blurred_step_over_a_middle_class_leaves_no_rim_of_it():
    truth = 1 + (RADIUS < 13) * (1 + (np.indices(SHAPE)[0] > 19))
    labels = stage_one(ndimage.gaussian_filter(np.choose(truth - 1, (20.0, 120, 220)), 1) + noise(3)).labels
    assert worst_dice(labels, truth) > 0.93
    assert not (labels[25:] == 2).any()


def test_seeded_classes_stay_with_their_strokes():
    """On a slope of intensity, free means would drift until the two classes were equally wide."""
    scan, seeds = 5 * np.indices(SHAPE)[2] + noise(1), np.zeros(SHAPE, np.uint8)
    seeds[20, 5:35, 3], seeds[20, 5:35, 12] = 1, 2
    labels = segment(scan, seeds=seeds, settings=Settings(bias="none"), threads=1).labels
    assert np.mean(labels == 1) == pytest.approx(8 / 40, abs=0.02)


@pytest.mark.parametrize("method", ["hmrf", "two-stage"])
def test_a_stroke_keeps_its_label_against_the_intensity(method):
    seeds = np.zeros(SHAPE, np.uint8)
    seeds[1:3], seeds[12:28, 12:28, 12:28] = 1, 2
    seeds[20, 20, :8] = 2
    labels = segment(part().scan, seeds=seeds, settings=Settings(method=method), threads=1).labels
    np.testing.assert_array_equal(labels[seeds > 0], seeds[seeds > 0])


def test_a_class_painted_over_two_materials_keeps_both():
    three, seeds = part((20, 120, 220)), np.zeros(SHAPE, np.uint8)
    seeds[2, 15:25, 15:25] = seeds[19, 16:25, 15:23] = 1
    seeds[8, 12:28, 12:28] = 2
    labels = segment(three.scan, seeds=seeds, settings=Settings(method="hmrf"), threads=1).labels
    assert worst_dice(labels, 1 + (three.truth == 2)) > 0.95


def test_a_classes_mean_leaves_out_its_mixed_voxels():
    result = both_stages(part((20, 120, 220), radius=5, blur=0, noise=0.01).scan, bias="none")
    np.testing.assert_allclose([each.mean for each in result.classes], (20, 120, 220), atol=2.5)
