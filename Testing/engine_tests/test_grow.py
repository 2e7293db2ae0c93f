"""Growing objects from strokes."""

import itertools

import numpy as np
import pytest
from hard_objects import scene, strokes
from scipy import ndimage

from HMRFLevelSetLogic import Cancelled, InputError
from HMRFLevelSetLogic.grow import grow, stroke_box
from HMRFLevelSetLogic.grow.cut import Cut
from HMRFLevelSetLogic.grow.links import Links
from HMRFLevelSetLogic.grow.shell import Shell

Z, Y, X = np.indices((44, 44, 72)) - np.reshape([22, 22, 36], (3, 1, 1, 1))
RADIUS = np.sqrt(Z**2 + Y**2 + X**2)
EGG = (Z / 9) ** 2 + (Y / 11) ** 2 + (X / 15) ** 2 < 1
PLANES = (Z == 0) | (Y == 0) | (X == 0)
STROKE = (Z == 0) & (Y == 0) & (abs(X) < 8)


def scanned(values, noise=10):
    return ndimage.gaussian_filter(1.0 * values, 0.6) + np.random.default_rng(0).normal(0, noise, values.shape)


def ring(region, gap=4):
    distance = ndimage.distance_transform_edt(~region)
    return (distance > gap) & (distance < gap + 1.5)


def ball(x, radius):
    return Z**2 + Y**2 + (X - x) ** 2 < radius**2


def painted(*masks):
    return np.select(masks, range(1, len(masks) + 1)).astype(np.uint8)


def error(found, truth):
    return np.sum(found != truth) / (found.sum() + truth.sum())


SCAN, RINGS = scanned(50 * EGG), ring(EGG) & PLANES
TAUGHT = painted(STROKE, RINGS)


@pytest.mark.parametrize(
    "seeds",
    [
        pytest.param(TAUGHT, id="rings"),
        pytest.param(painted(STROKE, ring(EGG, 10) & PLANES), id="wide rings"),
        pytest.param(painted(STROKE, RINGS & (Z == 0)), id="one plane"),
        pytest.param(painted(STROKE, RINGS & (Z == 0) & (abs(X) < 8)), id="two scribbles"),
        pytest.param(painted(STROKE, RINGS & (Z == 0) & (abs(X) < 8) & (Y > 0)), id="one scribble"),
        pytest.param(painted(RADIUS < 1.5, RINGS), id="a dab in rings"),
        pytest.param(painted((Z == 0) & (Y == 0) & (abs(X) < 14)), id="one stroke"),
        pytest.param(painted((RADIUS < 2.5) & (Z == 0)), id="one dab"),
        pytest.param(painted(EGG & (Z % 6 == 0), ~EGG & (Z % 6 == 0)), id="whole slices"),
    ],
)
def test_any_way_of_painting_finds_a_clear_object_and_keeps_the_strokes(seeds):
    labels = grow(SCAN, None, seeds)
    assert error(labels == 1, EGG) < 0.04
    assert labels.dtype == np.uint8 and np.array_equal(labels[seeds > 0], seeds[seeds > 0])


@pytest.mark.parametrize(
    ("name", "way", "limit"),
    [
        pytest.param("beside a twin", "wide rings", 0.02, id="the edges found tell how loose the strokes are"),
        pytest.param("beside a twin", "scribbles", 0.04, id="the cost of boundary stops a leak"),
        pytest.param("mottled", "wide rings", 0.07, id="odd parts stay inside"),
        pytest.param("spiked", "rings", 0.01, id="thin parts are kept, by mixtures learnt twice"),
    ],
)
def test_hard_objects(name, way, limit):
    scan, truth = scene(name)
    assert error(grow(scan, None, strokes(truth, way)) == 1, truth) < limit


def test_the_surrounding_label_is_the_background_whatever_its_value():
    seeds = np.array([0, 255, 3])[TAUGHT]
    labels, box = grow(SCAN, None, seeds), stroke_box(seeds, None)
    assert error(labels == 255, EGG) < 0.04
    assert set(np.unique(labels[box])) == {3, 255} and np.count_nonzero(labels) == labels[box].size


def test_without_any_edge_the_object_ends_between_the_strokes():
    found = grow(scanned(0 * EGG), None, painted(RADIUS < 3, (abs(RADIUS - 18) < 0.7) & PLANES)) == 1
    assert found[RADIUS < 9].all() and not found[RADIUS > 16].any()


@pytest.mark.parametrize(("name", "limit"), [("faint", 0.3), ("mottled", 0.15)])
def test_a_short_stroke_finds_an_object_whose_edge_is_weak(name, limit):
    scan, truth = scene(name)
    assert error(grow(scan, None, strokes(truth, "rings") == 1) == 1, truth) < limit


def test_a_stroke_across_a_hollow_bone_takes_its_wall_too():
    outer, marrow = np.hypot(Y, X) < 12, np.hypot(Y, X) < 5
    found = grow(scanned(1000 * (outer & ~marrow)), None, (Z == 0) & (Y == 0) & (abs(X) < 10)) == 1
    assert error(found[22], outer[22]) < 0.08


def test_a_short_stroke_in_noise_finds_no_large_object():
    assert grow(scanned(0 * EGG), None, STROKE)[RADIUS > 12].sum() == 0


def test_a_wide_ring_does_not_take_in_the_tissue_that_it_is_painted_on():
    rod, organ = (np.hypot(Z, Y) < 5) & (abs(X) < 14), (RADIUS < 15) | (Y > 0)
    seeds = painted(STROKE, (abs(RADIUS - 19) < 0.8) & PLANES)
    assert error(grow(scanned(200 * organ + 60 * rod), None, seeds) == 1, rod) < 0.15


def test_corners_and_a_look_alike_next_door():
    block = (abs(Z) < 10) & (abs(Y) < 10) & (abs(X) < 13)
    scan = scanned(80 * (block | (X > 15)))
    assert error(grow(scan, None, painted(STROKE, ring(block, 6) & PLANES)) == 1, block) < 0.03


@pytest.mark.parametrize("background", [False, True])
def test_objects_side_by_side_share_their_boundary(background):
    left, right = ball(-9, 12) & (X < 0), ball(9, 12) & (X >= 0)
    lines = [(Z == 0) & (x == X) & (abs(Y) < 10) for x in (-9, 9)]
    seeds = painted(*lines, ring(left | right) & PLANES & background)
    labels = grow(scanned(50 * left + 100 * right), None, seeds)
    assert error(labels == 1, left) < 0.05 and error(labels == 2, right) < 0.05
    assert set(np.unique(labels)) == ({0, 1, 2, 3} if background else {0, 1, 2})


def test_a_tumour_within_an_organ():
    organ, tumour = ball(0, 16), ball(6, 6)
    seeds = painted((Z == 0) & (X == -6) & (abs(Y) < 10), ball(6, 3) & (Z == 0), ring(organ, 3) & PLANES)
    labels = grow(scanned(50 * organ + 50 * tumour), None, seeds)
    assert error(labels == 1, organ & ~tumour) < 0.05 and error(labels == 2, tumour) < 0.1


@pytest.mark.parametrize("background", [False, True])
def test_one_label_may_mark_two_objects(background):
    both = ball(-24, 7) | ball(24, 7)
    seeds = painted(both & (Z == 0) & (X % 24 == 0), ring(both, 3) & PLANES & background)
    assert error(grow(scanned(30 * both), None, seeds) == 1, both) < 0.07


def test_a_vessel_painted_on_slices_far_apart_is_found_between_them():
    vessel, slices = np.hypot(Z, Y - X / 6) < 4, X % 26 == 0
    seeds = painted(slices & (np.hypot(Z, Y - X / 6) < 1.5), slices & ring(vessel, 2))
    assert error(grow(scanned(40 * vessel), None, seeds) == 1, vessel) < 0.12


def test_two_faint_lesions_ringed_on_their_own_slices_stay_two():
    both, slices = ball(-24, 7) | ball(24, 7), abs(X) == 24
    seeds = painted(slices & (Z == 0) & (abs(Y) < 5), slices & ring(both, 3))
    assert error(grow(scanned(15 * both), None, seeds) == 1, both) < 0.25


def test_a_correction_acts_round_itself_and_not_far_away():
    scan, seeds = scanned(0 * EGG), painted(RADIUS < 3, (abs(RADIUS - 18) < 0.7) & PLANES)
    before = grow(scan, None, seeds) == 1
    seeds[ball(10, 2) & (Z == 0)] = 2
    after = grow(scan, None, seeds) == 1
    assert before[ball(10, 2)].all() and not after[ball(10, 2)].any()
    assert error(after[X < 0], before[X < 0]) < 0.06


def test_the_box_alone_gives_the_same_labels():
    scan, seeds = (np.pad(each, ((5, 9), (0, 0), (20, 3))) for each in (SCAN, TAUGHT))
    box, spacing = stroke_box(seeds, (1.2, 0.7, 0.7)), (1.2, 0.7, 0.7)
    assert seeds[box].size < seeds.size / 2
    assert np.array_equal(grow(scan[box], spacing, seeds[box]), grow(scan, spacing, seeds)[box])
    assert stroke_box(seeds[5:, :, 20:], spacing, corner=(5, 0, 20), shape=seeds.shape) == box


def test_a_picture():
    labels = grow(SCAN[22], (0.5, 0.5), TAUGHT[22])
    assert labels.shape == (44, 72) and error(labels == 1, EGG[22]) < 0.03
    assert labels[stroke_box(TAUGHT[22], (0.5, 0.5))].all()
    assert np.array_equal(grow(SCAN[22, :, None], (0.5, 9, 0.5), TAUGHT[22, :, None])[:, 0], labels)


def test_thick_slices():
    assert error(grow(SCAN[2::4], (4, 1, 1), TAUGHT[2::4]) == 1, EGG[2::4]) < 0.05


def test_an_object_larger_than_the_cells_has_its_boundary_at_full_resolution():
    y, x = np.indices((700, 700)) - 350
    radius = np.hypot(y, x)
    disc = radius < 250 + 4 * np.sin(30 * np.arctan2(y, x))
    labels = grow(scanned(100 * disc, 5), None, painted((abs(y) < 3) & (abs(x) < 150), abs(radius - 320) < 3))
    assert np.sum((labels == 1) != disc) < 200


def test_missing_values_join_no_object():
    labels = grow(np.where(X > 10, np.nan, SCAN), None, TAUGHT)
    assert error(labels == 1, EGG & (X <= 10)) < 0.04 and not np.any(labels[X > 10] == 1)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float16])
def test_a_scan_without_noise(dtype):
    assert error(grow(EGG.astype(dtype), None, TAUGHT) == 1, EGG) < 0.002
    assert np.sum(grow(np.zeros(EGG.shape, dtype), None, TAUGHT) == 1) > STROKE.sum()


def test_flips_axis_order_and_units_do_not_matter():
    scan = scanned(12 * EGG)
    turned = grow(1e-6 * (1e4 - scan[::-1].T), (0.01,) * 3, TAUGHT[::-1].T).T[::-1]
    assert error(turned == 1, grow(scan, None, TAUGHT) == 1) < 0.02


@pytest.mark.parametrize(
    ("seeds", "message"),
    [
        (0 * TAUGHT, "no strokes"),
        (None, "no strokes"),
        (np.full(EGG.shape, np.nan), "no strokes"),
        (RADIUS == 0, "one voxel"),
        (300 * STROKE, "1 to 255"),
        (-1 * STROKE, "1 to 255"),
        (0.5 * STROKE, "1 to 255"),
        (TAUGHT[1:], "shape"),
        ((X % 2 == 0) & (Y % 2 == 0) & (Z % 2 == 0), "separate strokes"),
        (ball(30, 3), "no values"),
    ],
)
def test_bad_strokes_are_refused(seeds, message):
    with pytest.raises(InputError, match=message):
        grow(np.where(X > 25, np.nan, SCAN), None, seeds)


def test_progress_rises_to_one_and_cancelling_stops():
    told = []
    grow(SCAN, None, TAUGHT, progress=lambda done, stage: told.append(done))
    assert told == sorted(told) and told[-1] == 1
    with pytest.raises(Cancelled):
        grow(SCAN, None, TAUGHT, cancel=lambda: True)


@pytest.mark.parametrize("seed", range(3))
def test_the_cut_has_the_least_energy_of_all_labellings(seed):
    rng = np.random.default_rng(seed)
    gains = rng.normal(size=(2, 2, 3))
    costs = [rng.uniform(0, 0.6, np.diff(gains, axis=axis).shape) for axis in range(3)]

    def energy(inside):
        return sum(each[np.diff(inside, axis=axis)].sum() for axis, each in enumerate(costs)) - gains[inside].sum()

    least = min(energy(np.reshape(each, gains.shape)) for each in itertools.product((False, True), repeat=gains.size))
    assert energy(Cut(costs).solve(gains, 200) > 0) == pytest.approx(least)


def test_three_ellipses_close_into_their_ellipsoid():
    semiaxes, turns = np.array([10, 16, 30]), np.linspace(0, 2 * np.pi, 400)
    circle = np.c_[0 * turns, np.cos(turns), np.sin(turns)]
    rings = np.concatenate([np.roll(circle, axis, 1) for axis in range(3)]) * semiaxes
    shell = Shell(np.zeros(3), 12.0, rings, np.ones(3, bool))
    diagonals = np.array(list(itertools.product((-1, 1), repeat=3))) / np.sqrt(3)
    assert shell.towards(diagonals)[0] == pytest.approx(1 / np.linalg.norm(diagonals / semiaxes, axis=1), rel=0.08)


@pytest.mark.parametrize("dab", [(1, 0, 0), (3, 3, 3)])
def test_a_dab_near_the_centre_neither_collapses_nor_bursts_the_shell(dab):
    turns = np.linspace(0, 2 * np.pi, 200)
    places = np.r_[20 * np.c_[0 * turns, np.cos(turns), np.sin(turns)], [dab]]
    shell = Shell(np.zeros(3), 12.0, places, np.ones(3, bool))
    assert shell.radius > 12 and np.linalg.norm(shell.outskirts(), axis=1).max() < 35


@pytest.mark.parametrize("background", [False, True])
def test_strokes_far_away_do_not_change_an_object(background):
    scan, seeds = scanned(0 * EGG), painted(ball(-24, 2), ring(ball(-24, 4)) & (Z == 0) & background)
    more = np.where((X == 34) & (Z % 10 == 1) if background else ball(30, 2), 2, seeds)
    assert error(grow(scan, None, more) == 1, grow(scan, None, seeds) == 1) < 0.05


def test_an_object_open_on_one_side_does_not_run_into_its_neighbour():
    found = grow(scanned(50 * (EGG | (Y > -3))), None, EGG & (Z == 0) & (Y == 0)) == 1
    assert error(found, EGG) < 0.3


def test_dabs_close_together_mark_one_object_and_a_stroke_between_them_parts_it():
    def links(apart, foreign):
        return Links(np.array([[0, 0, 0], [0, 0, apart]]), np.reshape(foreign, (-1, 3)), np.ones(3), 1, bool(foreign))

    assert list(links(8, []).groups(False)) == [0, 0]
    beside = [[0, 5, 0], [0, 5, 30]]
    assert list(links(30, beside).groups(True)) == [0, 0]
    assert list(links(30, [*beside, [0, 1, 15]]).groups(True)) == [0, 1]
