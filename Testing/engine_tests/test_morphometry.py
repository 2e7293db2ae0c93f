import math
from dataclasses import replace

import numpy as np
import pytest
from exact_results import TURNED, alone, distances, exact_result, most_voxels, on_disk, use_small_blocks
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from HMRFLevelSetLogic import Cancelled, find_pores, report_html, surface
from HMRFLevelSetLogic.measure.balls import Balls
from HMRFLevelSetLogic.measure.distance import boundary_distance
from HMRFLevelSetLogic.measure.morphometry import Morphometry
from HMRFLevelSetLogic.measure.painting import painted
from HMRFLevelSetLogic.phantoms import ball, box, plate, rod, union, without
from HMRFLevelSetLogic.result import Compartment

MIDDLE = (23.3, 24.1, 23.6)


def result_of(figure, shape=(48, 48, 48), **options):
    return exact_result(distances(shape, figure), **options)


def shell(thickness, radius=16):
    return without(ball(MIDDLE, radius + thickness / 2), ball(MIDDLE, radius - thickness / 2))


def foam(shape, seed=0):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2)
    return (values / values.std() + 0.5) * 2


def test_distances_are_those_to_the_surfaces_vertices():
    spacing, result = (1.7, 1, 1.2), exact_result(foam((9, 12, 14)))
    inside = result.labels == 2
    vertices = surface(result, 2).vertices[:, ::-1]
    vertices = vertices[((vertices >= 0) & (vertices <= np.subtract(inside.shape, 1))).all(axis=1)]
    true = cdist(np.argwhere(np.ones_like(inside)) * spacing, vertices * spacing).min(axis=1).reshape(inside.shape)
    found = boundary_distance(inside, result._maps.depth, spacing, 4, wanted := np.s_[0:7, 2:12, 1:9])
    assert np.abs(found - (np.where(inside, 1, -1) * np.minimum(true, 4))[wanted]).max() < 0.03


def test_painting_matches_brute_force():
    random, spacing, region = np.random.default_rng(0), (2, 1, 1.5), np.s_[2:9, 3:20, 1:30]
    balls = Balls(random.uniform(0, 1, (3, 40)) * [[20], [24], [50]], random.uniform(0.2, 3, 40) ** 2)
    values = random.integers(1, 60000, 40, np.uint16)
    holds = cdist(np.mgrid[region].reshape(3, -1).T * spacing, balls.centres.T) <= balls.radii
    assert np.array_equal(painted(balls, values, spacing, region).ravel(), (holds * values).max(axis=1))


def test_a_ball_just_beyond_the_last_corner_paints_nothing():
    balls = Balls(np.array([[4.0], [4.0], [6.5]]), np.array([2.0]))
    assert not painted(balls, np.uint16([9]), (1, 1, 1), np.s_[0:5, 0:5, 0:5]).any()


@pytest.mark.parametrize(
    ("figure", "true", "error"),
    [
        (plate(MIDDLE, (0, 0, 1), 2.3), 2.3, 0.03),
        (plate((24, 24, 23.5), (0, 0, 1), 17.4), 17.4, 0.03),
        (rod((0, 23.5, 23.5), (1, 0, 0), 2.8), 5.6, 0.2),
        (box((0, 23.5, 23.5), (200, 4.6, 4.6)), 4.6, 0.1),
        (ball(MIDDLE, 19.3), 38.6, 0.8),
        (shell(4.6), 4.6, 0.1),
        (shell(11.2, 15), 11.2, 0.1),
    ],
)
def test_thickness_is_true_below_the_voxel(figure, true, error):
    result = result_of(figure, spacing=(0.5,) * 3)
    values = Morphometry(result).thickness(2).map[:, :, :]
    assert np.array_equal(values > 0, result.labels == 2)
    assert 2 * np.median(values[values > 0]) == pytest.approx(true, abs=error)


def test_thickness_falls_towards_the_edges_of_a_bar():
    """Outside the inscribed circle, the mean ball is two thirds as large."""
    found = Morphometry(result_of(box((0, 11.6, 12.1), (200, 14, 14)), (6, 24, 24))).thickness(2)
    assert found.mean_mm == pytest.approx(14 * (1 - (1 - np.pi / 4) / 3), rel=0.02)


def test_thickness_follows_its_definition_on_a_foam():
    """Brute force: a ball at every half voxel, as large as the surface allows."""
    result = exact_result(np.maximum(-foam((20, 20, 20)), distances((20,) * 3, ball((9.5,) * 3, 9))))
    inside = result.labels == 2
    centres = np.argwhere(ndimage.zoom(result.level_set(2), 39 / 20, order=1) > 0) / 2
    radii = KDTree(surface(result, 2).vertices[:, ::-1]).query(centres)[0]
    true = 2 * ((cdist(np.argwhere(inside), centres) <= radii + 0.3) * radii).max(axis=1)
    found = Morphometry(result).thickness(2)
    assert found.mean_mm == pytest.approx(true.mean(), rel=0.03)
    assert np.median(np.abs(found.map[:, :, :][inside] - true)) < 0.25


def test_a_thin_wall_beside_a_thick_block_keeps_its_own_thickness_on_the_model():
    figure = union(ball((24, 24, 20), 18), plate((0, 0, 41.4), (0, 0, 1), 3))
    result = result_of(figure, origin=(5, -7, 9), direction=TURNED)
    vertices = surface(result, 2).vertices
    on_wall = ((vertices - (5, -7, 9)) @ np.reshape(TURNED, (3, 3)))[:, 0] > 39
    assert Morphometry(result).thickness(2).at(vertices) == pytest.approx(np.where(on_wall, 3, 36), abs=0.3)


def test_a_single_voxel_of_void_limits_the_balls_of_a_thick_plate():
    figure = distances((42, 12, 12), plate((20.5, 0, 0), (1, 0, 0), 38)).copy()
    figure[21, 5, 7] = 0.5
    assert Morphometry(exact_result(figure)).thickness(2).max_mm < 25


@pytest.mark.parametrize("axis", range(3))
def test_thick_slices_along_any_axis(axis):
    spacing = np.roll((3.0, 1, 1), axis)
    places = np.ix_(*(np.arange(48 / side) * side for side in spacing))
    distance = shell(9, 15)(*places)
    slope = np.linalg.norm(np.gradient(distance), axis=0).clip(0.9)
    found = Morphometry(exact_result(distance / slope, spacing=tuple(spacing))).thickness(2)
    assert found.mean_mm == pytest.approx(9, rel=0.05)


def test_a_hollow_ball():
    outer, inner = 18.3, 13.7
    measuring = Morphometry(result_of(shell(4.6), spacing=(0.1,) * 3))
    void, wall = measuring.measures(1), measuring.measures(2)
    assert wall.envelope_percent == pytest.approx(100 - 100 * (inner / outer) ** 3, rel=0.005)
    assert wall.envelope_percent + void.envelope_percent == pytest.approx(100)
    assert wall.area_mm2 == void.area_mm2 == pytest.approx(0.04 * np.pi * (outer**2 + inner**2), rel=0.003)
    assert wall.spacing_mean_mm == void.thickness_mean_mm == pytest.approx(0.2 * inner, rel=0.01)
    assert wall.euler_number == 2


def test_a_class_with_none_round_it_is_measured_alike():
    result = result_of(shell(4.6))
    assert Morphometry(alone(result)).measures(2)[2:] == pytest.approx(Morphometry(result).measures(2)[2:], rel=1e-3)


def test_a_picture_has_discs_and_outlines():
    ring = distances((50, 50), without(ball((24.2, 25.1), 20), ball((24.2, 25.1), 14.5)))[None]
    found = Morphometry(exact_result(ring, spacing=(7, 0.01, 0.01))).measures(2)
    assert found.thickness_mean_mm == pytest.approx(0.055, rel=0.02)
    assert found.area_mm2 == pytest.approx(7 * 0.02 * np.pi * 34.5, rel=0.003)
    assert found.envelope_percent == pytest.approx(100 - 100 * (14.5 / 20) ** 2, rel=0.01)
    assert found.euler_number == 0


def test_the_euler_number_counts_tunnels_and_joins_at_corners():
    bores = (rod((0, y, 24), (1, 0, 0), 3) for y in (14, 24, 34))
    assert Morphometry(result_of(without(box(MIDDLE, (20, 40, 20)), *bores))).measures(2).euler_number == -2
    diagonal = np.ones((6, 6, 6))
    diagonal[range(6), range(6), range(6)] = -1
    assert Morphometry(exact_result(diagonal)).measures(2).euler_number == 1


@pytest.mark.parametrize("shape", [(40, 40, 40), (3, 90, 90)])
def test_a_foam_that_fills_the_volume_has_it_for_its_envelope(shape):
    assert find_pores(exact_result(foam(shape))).envelope_mm3 == pytest.approx(math.prod(shape), rel=0.01)


def test_a_foam_that_fills_a_mask_has_it_for_its_envelope():
    mask = distances((56,) * 3, ball((27.5,) * 3, 26)) < 0
    assert find_pores(exact_result(foam((56,) * 3), mask=mask)).envelope_mm3 == pytest.approx(mask.sum(), rel=0.015)


def test_a_speck_in_the_air_does_not_widen_the_envelope():
    found = find_pores(result_of(union(ball((14, 14, 14), 10), ball((42, 42, 42), 1.5))))
    assert found.total_percent < 0.3


@pytest.mark.parametrize("distance", [-3.0, 3.0])
def test_a_class_that_is_empty_or_everywhere_has_no_thickness(distance):
    found = Morphometry(exact_result(np.full((9, 20, 20), distance))).measures(2)
    assert math.isnan(found.thickness_mean_mm)
    assert found.area_mm2 == 0


def test_blocks_bound_what_is_read_and_hardly_change_the_figures(monkeypatch):
    result = exact_result(np.minimum(foam((12, 70, 90)), distances((12, 70, 90), ball((6, 30, 40), 17))))
    whole = Morphometry(result).measures(2)
    use_small_blocks(monkeypatch, 6000)
    streamed = on_disk(result)
    one, three = (Morphometry(streamed, threads=threads).measures(2) for threads in (1, 3))
    assert one == three
    assert one[2:] == pytest.approx(whole[2:], rel=0.01)
    assert (one.euler_number, one.area_mm2) == (whole.euler_number, pytest.approx(whole.area_mm2))
    assert most_voxels(streamed) < result.labels.size / 3


def test_it_can_be_cancelled():
    with pytest.raises(Cancelled):
        Morphometry(result_of(shell(4)), cancel=lambda: True).measures(2)


def test_the_report_shows_a_small_sample_in_micrometres():
    result = result_of(shell(4.6), spacing=(0.03,) * 3)
    wall = Morphometry(result).measures(2)
    page = report_html(result, "", find_pores(result), [wall])
    assert "voxels of 30 × 30 × 30 µm" in page
    assert f"<td>{1000 * wall.thickness_mean_mm:.0f} ± " in page
    assert all(f"<th>{each}</th>" in page for each in ("Thickness, µm", "Area, mm²", "Diameter, µm", "Sphericity"))
    assert "<td>Total</td><td>42" in page
    assert "µm" not in report_html(result_of(shell(4.6)))


def test_the_report_shows_an_anatomys_figures_and_compartments():
    result = result_of(ball(MIDDLE, 10))
    cranium = result.classes[1].volume_mm3 / 400
    fat = Compartment("visceral fat", 2500.0, -98.5)
    page = report_html(replace(result, figures={"intracranial_volume_ml": cranium}, compartments=(fat,)))
    assert f"Intracranial volume: {cranium:.5g} mL." in page
    assert "<td>40.0</td>" in page
    assert "<td>visceral fat</td><td>2.5</td><td>-98.5</td>" in page
