"""What `segment` promises, on phantoms whose truth is known."""

import pickle
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from HMRFLevelSetLogic import Cancelled, InputError, Settings, phantoms, segment, surface
from HMRFLevelSetLogic.phantoms import ball, scanned, union
from HMRFLevelSetLogic.voxels import blocks

SHELLS = phantoms.shells(noise=0.08, size=40, shading=0.3, blur=0.7)
THREE, PART = Settings(classes=3), Settings.preset("industrial-ct", classes=2)


@cache
def shells_result():
    return segment(SHELLS.scan, settings=THREE)


def wrong(labels, truth):
    return np.mean(labels != truth)


def test_a_shaded_noisy_scan_is_segmented_and_its_field_found():
    result = shells_result()
    assert wrong(result.labels, SHELLS.truth) < 0.008
    ratio = (result.bias / SHELLS.field)[SHELLS.truth > 1]
    assert ratio.std() / ratio.mean() < 0.015
    assert result.bias.mean() == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(result.corrected * result.bias, SHELLS.scan, rtol=1e-5)
    assert result.warnings == []
    assert [(stage.name, stage.converged) for stage in result.stages] == [("HMRF-EM", True), ("level set", True)]


def test_noise_and_blur_are_measured():
    part = scanned((48,) * 3, [ball((23.2, 24.1, 22.7), 15)], (20, 200), blur=1.2)
    result = segment(part.scan + np.random.default_rng(0).normal(0, 8, part.scan.shape), settings=PART)
    assert result.noise == pytest.approx(8, rel=0.05)
    assert np.mean(result.blur) == pytest.approx(np.sqrt(1.2**2 + 1 / 12), rel=0.06)
    assert np.ptp(result.blur) < 0.3  # a small scan has few places to measure, and some lack an edge across an axis


def test_stage_two_improves_on_stage_one():
    part = phantoms.casting(0.1, size=80)
    results = (segment(part.scan, settings=PART.replace(method=method)) for method in ("two-stage", "hmrf"))
    both, first = (np.abs(part.distance(*surface(each, 2).vertices.T[::-1])).mean() for each in results)
    assert both < 0.1
    assert both < 0.85 * first


def test_a_brain_is_named_and_beats_stage_one():
    brain = phantoms.brain()
    inside = brain.truth > 0
    both, first = (
        segment(brain.scan, mask=inside, settings=Settings.preset("brain-t1", method=method))
        for method in ("two-stage", "hmrf")
    )
    assert [each.name for each in both.classes] == ["CSF", "grey matter", "white matter"]
    assert wrong(both.labels[inside], brain.truth[inside]) < wrong(first.labels[inside], brain.truth[inside]) < 0.08
    assert not both.labels[~inside].any()


def test_t2_gives_the_tissues_the_same_labels():
    brain = phantoms.brain(noise=0, shading=0)
    t2 = np.tensordot([220, 100, 70], brain.fractions[-3:], 1) + np.random.default_rng(0).normal(
        0, 4, brain.truth.shape
    )
    inside = brain.truth > 0
    result = segment(t2, mask=inside, settings=Settings.preset("brain-t2"))
    assert wrong(result.labels[inside], brain.truth[inside]) < 0.08


def test_a_blurred_edge_is_not_taken_for_a_third_material():
    light, dense = ball((20, 20, 20), 13.3), ball((20, 20, 56), 13.3)
    scan = scanned((40, 40, 76), [union(light, dense), dense], (20, 110, 200), noise=0.03, blur=1.2)
    result = segment(scan.scan, settings=PART.replace(classes=3))
    assert not (result.labels[..., 38:] == 2).any()
    assert result.probability(2)[..., 38:].max() < 0.5
    assert wrong(result.labels, scan.truth) < 0.002


def test_thin_walls_win_over_a_flat_haze():
    radius = np.linalg.norm(np.indices((64,) * 3) - 31.5, axis=0)
    wall = np.abs(radius - 22) < 1.8
    scan = ndimage.gaussian_filter(120.0 * wall + 14 * (np.indices(wall.shape)[0] > 56), 1.1)
    labels = segment(np.uint8(scan + np.random.default_rng(0).random(scan.shape)), settings=PART).labels
    assert np.mean(labels[wall] == 2) > 0.98
    assert scan[labels == 2].min() > 30


@pytest.mark.parametrize("change", ["flip", "axis order", "intensity", "spacing"])
def test_labels_do_not_depend_on(change):
    there, back, spacing = {
        "flip": (np.flip, np.flip, None),
        "axis order": (np.transpose, np.transpose, None),
        "intensity": (lambda scan: scan * 1e-7, np.asarray, None),
        "spacing": (np.asarray, np.asarray, (0.004,) * 3),
    }[change]
    labels = back(segment(there(SHELLS.scan), spacing, settings=THREE).labels)
    # The sample and the chessboard of the MAP sweeps are not symmetric.
    assert wrong(labels, shells_result().labels) <= (1.5e-3 if change in ("flip", "axis order") else 2e-5)


def test_thick_slices_are_respected():
    shapes = [ball((36, 24.2, 23.6), 20), ball((36, 24.2, 23.6), 11)]
    scan = scanned((24, 48, 48), shapes, (50, 120, 190), noise=0.08, blur=0.5, spacing=(3, 1, 1))
    result = segment(scan.scan, scan.spacing, settings=THREE)
    assert wrong(result.labels, scan.truth) < 0.006
    assert result.classes[2].fraction_volume_mm3 == pytest.approx(4 / 3 * np.pi * 11**3, rel=0.04)


def test_thirty_two_classes_leave_no_gap():
    truth = np.random.default_rng(0).permutation(32).reshape(2, 4, 4).repeat(10, 0).repeat(10, 1).repeat(10, 2) + 1
    result = segment(truth * 10 + np.random.default_rng(1).normal(0, 1, truth.shape), settings=Settings(classes=32))
    assert wrong(result.labels, truth) < 0.002
    np.testing.assert_allclose(sum(result.fraction(k) for k in range(1, 33)), 1, atol=1e-6)


def test_a_class_of_two_materials_has_its_boundary_beside_the_nearer():
    levels = np.repeat([0, 160, 260], [20, 8, 20])[:, None, None] * np.ones((1, 24, 24))
    scan = ndimage.gaussian_filter(levels, 1.5) + np.random.default_rng(0).normal(0, 4, levels.shape)
    found, given, both = (
        segment(scan, settings=Settings(classes=2, bias="none", **more))
        for more in ({}, {"means": (0, 230)}, {"means": (0, 230), "gaussians": 2})
    )
    errors = [abs(each.classes[1].fraction_volume_mm3 / 24**2 - 28) for each in (found, both, given)]
    assert max(errors[:2]) < 0.15 < 0.5 < errors[2]


@pytest.mark.parametrize("levels", [(50, 190), (50, 120, 190), (20, 70, 120, 170, 220)])
def test_the_number_of_classes_is_estimated(levels):
    shapes = [ball((27.5, 28.2, 27.1), 25 - 5.5 * k) for k in range(len(levels) - 1)]
    scan = scanned((56,) * 3, shapes, levels, noise=0.03, blur=0.6, shading=0.3).scan
    assert segment(scan).settings.classes == len(levels)


def test_fractions_and_posteriors_sum_to_one_and_agree_by_region():
    result, region = shells_result(), (slice(3, 30), slice(None), slice(10, 12))
    for read in (result.fraction, result.probability):
        np.testing.assert_allclose(sum(read(label) for label in (1, 2, 3)), 1, atol=1e-5)
        np.testing.assert_allclose(read(2, region), read(2)[region], atol=1e-3)
    assert [each.fraction_volume_mm3 for each in result.classes] == pytest.approx(
        [result.fraction(label).sum(dtype=float) for label in (1, 2, 3)]
    )


def test_blocks_leave_no_seams_and_threads_no_trace(monkeypatch):
    whole = shells_result()
    monkeypatch.setattr(blocks, "BLOCK_VOXELS", 9000)
    one, three = (segment(SHELLS.scan, settings=THREE, threads=threads) for threads in (1, 3))
    for a, b in zip(one._maps, three._maps, strict=True):
        np.testing.assert_array_equal(a, b)
    assert 0 < np.abs(one.level_set(2) - whole.level_set(2)).mean() < 0.02
    assert wrong(one.labels, whole.labels) < 1e-3
    monkeypatch.setattr(blocks, "LEARNING_BLOCKS", 3)
    assert wrong(segment(SHELLS.scan, settings=THREE).labels, whole.labels) < 1e-3


def test_blocks_run_in_other_processes_and_results_pickle():
    with ProcessPoolExecutor(1) as executor:
        result = segment(SHELLS.scan, settings=THREE, executor=executor)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).labels, shells_result().labels)


def test_resolved_settings_repeat_the_run():
    again = segment(SHELLS.scan, settings=shells_result().settings)
    np.testing.assert_array_equal(again._maps.depth, shells_result()._maps.depth)


def test_progress_rises_and_energies_are_reported():
    done, energies = [], []
    result = segment(
        SHELLS.scan,
        settings=THREE,
        progress=lambda share, stage: done.append(share),
        on_iteration=lambda stage, iteration, energy: energies.append((stage, energy)),
    )
    assert done == sorted(done)
    assert done[-1] == 1
    assert energies == [(stage.name, energy) for stage in result.stages for energy in stage.energy]
    assert all(stage.energy[-1] < stage.energy[0] for stage in result.stages)


@pytest.mark.parametrize("at", [0.0, 0.1, 0.5])
def test_a_run_can_be_cancelled(at):
    done = [0.0]
    with pytest.raises(Cancelled):
        segment(
            SHELLS.scan, settings=THREE, progress=lambda share, _: done.append(share), cancel=lambda: done[-1] >= at
        )
    assert done[-1] < 1


def test_an_image_brings_its_own_spacing_and_stays_unchanged():
    image = sitk.GetImageFromArray(SHELLS.scan)
    image.SetSpacing((0.5, 0.5, 0.6))
    result = segment(image, settings=THREE)
    assert result.classes[0].volume_mm3 == pytest.approx(result.classes[0].voxels * 0.15)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image), SHELLS.scan)


def test_what_lies_outside_the_mask_has_no_effect():
    mask = np.indices(SHELLS.scan.shape).sum(axis=0) < 70
    one, other = (segment(np.where(mask, SHELLS.scan, fill), mask=mask, settings=THREE) for fill in (0, 1e9))
    np.testing.assert_array_equal(one._maps.depth, other._maps.depth)
    np.testing.assert_array_equal(one.labels > 0, mask)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"image": np.full((9, 9, 9), 7)}, "constant"),
        ({"image": np.full((9, 9, 9), np.nan)}, "NaN"),
        ({"image": np.zeros((3, 9, 9, 9))}, "dimensions"),
        ({"image": np.zeros(9)}, "dimensions"),
        ({"image": np.zeros((0, 9, 9))}, "empty"),
        ({"image": np.zeros((9, 9), complex)}, "real numbers"),
        ({"image": "scan.nrrd"}, "array"),
        ({"mask": np.zeros(SHELLS.scan.shape)}, "mask is empty"),
        ({"mask": np.ones((3, 3, 3))}, "shape"),
        ({"spacing": (1, 0, 1)}, "positive"),
        ({"spacing": (1, 1)}, "each of the image's axes"),
        ({"threads": 0}, "threads"),
        ({"settings": "brain-t1"}, "Settings"),
        ({"settings": Settings.preset("brain-t1", classes=4)}, "4 from the setting classes"),
        ({"settings": Settings(start="labels")}, "no start labels"),
        ({"seeds": np.ones(SHELLS.scan.shape)}, "seeds mark 1"),
        ({"seeds": SHELLS.scan}, "whole numbers"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        segment(**{"image": SHELLS.scan} | arguments)


def test_edges_that_the_model_cannot_explain_raise_no_speckle():
    radius = np.linalg.norm(np.indices((56,) * 3) - 27.4, axis=0)
    # Long tails, as scatter gives, and a blur that changes across the scan.
    scan = 100 + 200 / np.pi * np.arctan((18 - radius) / np.linspace(0.6, 3, 56))
    result = segment(scan + np.random.default_rng(0).normal(0, 1, scan.shape), settings=PART)
    assert [ndimage.label(result.labels == label)[1] for label in (1, 2)] == [1, 1]
    assert result.warnings == []


def test_without_blur_single_voxel_sheets_and_wires_survive():
    drawing = np.zeros((40,) * 3, np.uint8)
    drawing[20, 10:30, 10:30] = drawing[30, 5:35, 7] = drawing[8:16, 20:30, 20:30] = 1
    np.testing.assert_array_equal(segment(drawing, settings=Settings(classes=2)).labels, drawing + 1)
