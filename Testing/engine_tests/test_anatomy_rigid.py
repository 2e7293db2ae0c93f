import numpy as np
import pytest
from heads import SPACING, WHITE, head_tissues, mri
from scipy import ndimage
from scipy.spatial.transform import Rotation

from HMRFLevelSetLogic.anatomy.rigid import Moved, aligned
from HMRFLevelSetLogic.voxels.grid import EVERYWHERE, Grid

T1, T2 = mri(head_tissues()), mri(head_tissues(), "t2", seed=1)
GRID = Grid(T1.shape, SPACING)


def test_a_moved_channel_comes_back_on_thick_slices_too():
    turn, middle = Rotation.from_rotvec((0.05, 0, -0.06)).as_matrix(), np.array(T1.shape) / 2
    moved = ndimage.affine_transform(T2, turn, middle - turn @ middle + (1, -2, 1.5), order=1, cval=np.nan)
    first, back = aligned((T1[::2], moved[::2]), Grid(T1[::2].shape, (5, 2.5, 2.5)))
    back = back.source
    corners = np.array([[20, 20, 20], [60, 70, 20], [60, 20, 55]])
    there = (corners / (2, 1, 1) @ back.matrix.T + back.offset) * (2, 1, 1)
    assert np.abs((there - middle) @ turn.T + middle + (1, -2, 1.5) - corners).max() < 0.3
    assert np.array_equal(first, T1[::2])


def test_a_picture():
    back = aligned((T1[48:49], np.roll(T2[48:49], 2, 2)), Grid((1, *T1.shape[1:]), SPACING))[1]
    assert back.offset == pytest.approx((0, 0, 2), abs=0.3)


def test_what_is_in_place_or_unrelated_is_left_alone():
    others = (T2, np.random.default_rng(0).normal(size=T1.shape), np.zeros_like(T1))
    assert all(a is b for a, b in zip(aligned((T1, *others), GRID)[1:], others, strict=True))


def test_a_channel_with_a_smaller_view_is_filled_from_the_first():
    first, short = mri(head_tissues(), shading=0), mri(head_tissues(), "t2", shading=0, seed=1)
    whole, short[55:] = short.copy(), np.nan
    guessed = aligned((first, short), GRID)[1][EVERYWHERE]
    assert np.array_equal(guessed[:55], short[:55])
    white = head_tissues()[55:] == WHITE
    assert np.median(guessed[55:][white]) == pytest.approx(np.median(whole[55:][white]), rel=0.05)
    assert np.isfinite(guessed).all()


def test_any_region_of_a_moved_channel_is_that_part_of_the_whole():
    turn, shift = Rotation.from_rotvec((0.1, 0.05, 0)).as_matrix(), np.array([2.0, -6, 1])
    whole, moved = ndimage.affine_transform(T2, turn, shift, order=1, mode="nearest"), Moved(T2, turn, shift)
    for region in (EVERYWHERE, np.s_[3:40:4, :9, 60::2], np.s_[5:5, :, :]):
        assert np.allclose(moved[region], whole[region], atol=1e-3)
