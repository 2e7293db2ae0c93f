"""Snapping a rough region to the scan."""

import numpy as np
import pytest
from scipy import ndimage

from HMRFLevelSetLogic import Cancelled, InputError, phantoms
from HMRFLevelSetLogic.snap import snap

PART = phantoms.casting(0.05, size=72)
TRUTH = PART.truth == 2
RADIUS = np.linalg.norm(np.indices((40,) * 3) - 19.6, axis=0)


def noisy(values):
    return values + np.random.default_rng(0).normal(0, 5, values.shape)


@pytest.mark.parametrize("spoil", [ndimage.binary_erosion, ndimage.binary_dilation, lambda a: np.roll(a, 1, axis=2)])
def test_a_spoilt_casting_loses_three_quarters_of_its_error(spoil):
    rough = spoil(TRUTH)
    assert np.sum(snap(PART.scan, None, rough, 3) != TRUTH) < 0.25 * np.sum(rough != TRUTH)


def test_the_boundary_moves_no_further_than_the_distance():
    rough = RADIUS < 6
    snapped = snap(noisy(100.0 * (RADIUS < 10)), (0.5,) * 3, rough, 1.0)
    assert ndimage.distance_transform_edt(~rough, 0.5)[snapped].max() == 1.0


def test_a_look_alike_beyond_a_thin_wall_stays_out():
    lung = RADIUS < 11
    snapped = snap(noisy(100.0 * (~lung & (RADIUS < 15))), None, RADIUS < 13, 5)
    assert np.sum(snapped != lung) < 0.02 * lung.sum()


def test_where_there_is_no_edge_the_drawing_stays():
    rough = RADIUS < 10
    assert np.sum(snap(noisy(np.zeros(rough.shape)), None, rough, 3) != rough) < 0.02 * rough.sum()


def test_a_picture_is_snapped_and_the_drawing_left_unchanged():
    rough = RADIUS[20] < 8
    assert np.mean(snap(noisy(100.0 * (RADIUS[20] < 10)), None, rough, 4) != (RADIUS[20] < 10)) < 0.005
    assert np.array_equal(rough, RADIUS[20] < 8)


def test_refusals_and_cancelling():
    with pytest.raises(InputError, match="empty"):
        snap(RADIUS, None, RADIUS < 0, 3)
    with pytest.raises(InputError, match="at least one voxel"):
        snap(RADIUS, None, RADIUS < 9, 0.5)
    with pytest.raises(Cancelled):
        snap(RADIUS, None, RADIUS < 9, 3, cancel=lambda: True)
