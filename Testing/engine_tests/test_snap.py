"""Snapping a rough region to the scan."""

import numpy as np
import pytest
from hard_objects import EGG, outline, scene
from scipy import ndimage

from HMRFLevelSetLogic import Cancelled, InputError, phantoms
from HMRFLevelSetLogic.snap import snap

PART = phantoms.casting(0.05, size=72)
TRUTH = PART.truth == 2
Z, Y, X = np.indices((40,) * 3) - 19.6
RADIUS = np.sqrt(Z**2 + Y**2 + X**2)
BALL = RADIUS < 12


def noisy(values, deviation=5, correlation=0.0):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=values.shape), correlation)
    return values + deviation * noise / noise.std()


def error_left(snapped, rough, truth):
    return np.sum(snapped != truth) / np.sum(rough != truth)


def faces(region):
    return sum(np.count_nonzero(np.diff(region, axis=axis)) for axis in range(region.ndim))


@pytest.mark.parametrize("spoil", [ndimage.binary_erosion, ndimage.binary_dilation, lambda a: np.roll(a, 1, axis=2)])
def test_a_spoilt_casting_loses_three_quarters_of_its_error(spoil):
    rough = spoil(TRUTH)
    assert error_left(snap(PART.scan, None, rough, 3), rough, TRUTH) < 0.25


@pytest.mark.parametrize("radius", [10, 14])
def test_an_edge_as_faint_as_the_noise_is_found_without_fraying(radius):
    snapped = snap(noisy(5.0 * BALL), None, radius > RADIUS, 3)
    assert error_left(snapped, radius > RADIUS, BALL) < 0.4
    assert faces(snapped) < 1.1 * faces(BALL)


@pytest.mark.parametrize("contrast", [8.0, 100.0])
def test_a_right_outline_stays(contrast):
    assert np.sum(snap(noisy(contrast * BALL), None, BALL, 3) != BALL) < 0.005 * BALL.sum()


def test_a_right_outline_stays_in_correlated_noise():
    scan, truth = scene("grainy")
    assert np.sum(snap(scan, None, truth, 3) != truth) < 0.02 * truth.sum()


@pytest.mark.parametrize("way", ["eroded", "dilated"])
def test_patches_too_faint_to_tell_alone_follow_the_rest_of_the_boundary(way):
    scan, truth = scene("faint")
    rough = outline(truth, way)
    assert error_left(snap(scan, None, rough, 3), rough, truth) < 0.35


def test_a_saturated_region_is_snapped_alike_in_any_unit():
    scan, rough = np.where(EGG, 100, np.minimum(noisy(np.full(EGG.shape, 80.0), 15), 100)), outline(EGG, "dilated")
    assert error_left(snap(1e6 * scan, None, rough, 3), rough, EGG) < 0.1


def test_one_bump_on_a_right_outline_is_removed():
    rough = BALL | (RADIUS < 14.5) & (X > 10)
    assert error_left(snap(noisy(15.0 * BALL), None, rough, 3), rough, BALL) < 0.35


@pytest.mark.parametrize("radius", [10, 14])
def test_a_blurred_edge_is_met_half_way_up(radius):
    snapped = snap(noisy(ndimage.gaussian_filter(100.0 * BALL, 1.2), 2), None, radius > RADIUS, 3)
    assert (snapped.sum() / BALL.sum()) ** (1 / 3) * 12 == pytest.approx(12, abs=0.3)


@pytest.mark.parametrize("correlation", [0, 1])
def test_noise_alone_moves_nothing(correlation):
    scan = noisy(np.zeros(BALL.shape), correlation=(0, correlation, correlation))
    assert np.sum(snap(scan, None, BALL, 3) != BALL) < 0.01 * BALL.sum()


def test_only_the_side_with_an_edge_moves():
    snapped = snap(noisy(100.0 * ((RADIUS > 14) & (X > 0))), None, BALL, 3)
    assert np.mean(snapped[(RADIUS < 14) & (X > 4)]) > 0.98
    assert np.sum((snapped != BALL)[X < -8]) < 0.02 * np.sum(BALL[X < -8])


def test_the_boundary_moves_no_further_than_the_distance():
    spike = (np.hypot(Y, X) < 2.5) & (Z > 0)
    rough = RADIUS < 10.5
    snapped = snap(noisy(100.0 * (BALL | spike)), (0.5,) * 3, rough, 1.5)
    assert ndimage.distance_transform_edt(~rough, 0.5)[snapped].max() == 1.5


def test_a_look_alike_beyond_a_thin_wall_stays_out():
    lung = RADIUS < 11
    snapped = snap(noisy(100.0 * (~lung & (RADIUS < 15))), None, RADIUS < 13, 5)
    assert np.sum(snapped != lung) < 0.02 * lung.sum()


def test_slices_thicker_than_the_distance_are_snapped_within_themselves():
    truth = BALL[::4]
    rough = ndimage.binary_erosion(truth, np.ones((1, 3, 3)))
    assert error_left(snap(noisy(50.0 * truth), (4, 1, 1), rough, 3), rough, truth) < 0.05
    slab = Z[::4] < 0
    assert np.array_equal(snap(noisy(50.0 * truth), (4, 1, 1), slab, 3), slab)


def test_a_picture_is_snapped_and_the_drawing_left_unchanged():
    rough = RADIUS[20] < 8
    assert np.mean(snap(noisy(100.0 * (RADIUS[20] < 10)), None, rough, 4) != (RADIUS[20] < 10)) < 0.005
    assert np.array_equal(rough, RADIUS[20] < 8)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int16, np.float16])
def test_a_scan_without_noise_is_met_exactly_up_to_its_end(dtype):
    truth = BALL[:, :, 15:]
    assert np.array_equal(snap(truth.astype(dtype), None, RADIUS[:, :, 15:] < 10, 3), truth)


def test_missing_values_keep_their_label():
    scan, rough = np.where(X > 6, np.nan, noisy(100.0 * BALL)), RADIUS < 10
    snapped = snap(scan, None, rough, 3)
    assert np.array_equal(snapped[X > 6], rough[X > 6])
    assert error_left(snapped[X < 6], rough[X < 6], BALL[X < 6]) < 0.02


def test_flips_axis_order_units_and_threads_do_not_matter():
    scan, rough = noisy(10.0 * BALL), np.roll(BALL, 2, axis=1)
    snapped = snap(scan, None, rough, 3, threads=1)
    assert np.array_equal(snap(scan, None, rough, 3, threads=3), snapped)
    turned = snap(1e-6 * (1e4 - scan[::-1].T), (0.01,) * 3, rough[::-1].T, 0.03).T[::-1]
    assert np.sum(turned != snapped) < 0.01 * snapped.sum()


def test_awkward_regions_and_a_vast_distance_give_a_region():
    scan = noisy(100.0 * BALL)
    for rough in (RADIUS < 0.8, np.abs(Z) < 0.5, noisy(np.zeros(BALL.shape)) > 0):
        assert snap(scan, None, rough, 2).shape == BALL.shape
    assert np.array_equal(snap(np.zeros(BALL.shape), None, RADIUS < 0.8, 2), RADIUS < 0.8)
    assert error_left(snap(scan, None, RADIUS < 7, 1e9), RADIUS < 7, BALL) < 0.05


def test_refusals_and_cancelling():
    with pytest.raises(InputError, match="empty"):
        snap(RADIUS, None, RADIUS < 0, 3)
    with pytest.raises(InputError, match="at least one voxel"):
        snap(RADIUS, None, RADIUS < 9, 0.5)
    with pytest.raises(Cancelled):
        snap(RADIUS, None, RADIUS < 9, 3, cancel=lambda: True)
