"""The levels between which the surface of bone is drawn, and what is dropped or filled before that."""

import numpy as np
import pytest
from scipy import ndimage

from HMRFLevelSetLogic.anatomy import surface
from HMRFLevelSetLogic.anatomy.surface import BonePosition

Z, Y, X = np.mgrid[-12:13, -12:13, -12:13]
OUT, ONE = np.sqrt(Z * Z + Y * Y + X * X), np.ones(3)


def printable(solid, spacing, level=40):
    return surface.printable(solid, np.broadcast_to(level, solid.shape), spacing)


def position(units, solid, spacing=ONE):
    return BonePosition(np.broadcast_to(units, solid.shape).astype(np.float32), solid, spacing)[:, :, :]


def test_specks_go_and_a_small_bone_stays():
    assert not printable(OUT < 1.8, ONE).any()
    assert np.array_equal(printable(OUT < 2.5, ONE), OUT < 2.5)


def test_a_pore_is_filled_and_a_joint_is_not():
    assert printable(np.hypot(Y, X) > 1, ONE).all()
    assert not printable(np.abs(X - 0.5) > 1, ONE)[X == 0].any()


@pytest.mark.parametrize("size", [1, 3])
def test_a_faint_wall_whose_voxels_meet_at_their_corners_has_no_holes(size):
    assert (
        ndimage.label(position(40, X + Y + Z == 0, size * ONE) < 0.5, ndimage.generate_binary_structure(3, 2))[1] == 2
    )


def test_the_rounding_of_a_thin_wall_reaches_no_further_than_a_voxel():
    assert not (position(40, X == 0) > 0.5)[np.abs(X) > 1].any()
    assert position(40, OUT == 0).max() < 0.5


def test_a_wall_in_one_thick_slice_stays_in_it():
    assert np.array_equal(position(40, Z == 0, np.array([5, 1, 1])) > 0.5, Z == 0)


@pytest.mark.parametrize("level", [400, 1400])
def test_the_surface_lies_at_the_edge_of_the_cortex_whatever_its_level(level):
    units = ndimage.gaussian_filter(np.where(np.abs(X + 1) <= 1, level, 40.0), 0.7)
    profile = position(units, X <= 0)[12, 12, 12:14]
    assert np.interp(0.5, profile[::-1], (1, 0)) == pytest.approx(0.5, abs=0.12)


def test_the_peaks_unevenness_does_not_ripple_the_surface():
    units = np.select([X <= 0, X == 1], [900 + 300 * (Y % 10 == 0), 500], 40)
    assert np.ptp(position(units, X <= 0)[12, 2:-2, 13] / position(units, X <= 0)[12, 2:-2, 13].mean()) < 0.2


def test_bright_tissue_away_from_the_solid_is_outside_and_muscle_beside_marrow_is_too():
    assert (position(500, X <= 0)[X > 1] < 0.5).all()
    assert np.array_equal(position(60, X <= 0) > 0.5, X <= 0)


@pytest.mark.parametrize(("wall", "size"), [(X == 0, 1), (np.abs(X + Y + Z) < 2, 1), (X == 0, 3)])
def test_a_thin_wall_is_mended_only_where_the_scan_is_faintly_bright(wall, size):
    solid = wall & ((2.1 if size == 1 else 1.1) < OUT)
    mended = printable(solid, size * ONE, 90)
    assert mended[wall].all()
    assert not mended[~ndimage.binary_dilation(wall) & (OUT < 8)].any()
    assert not printable(solid, size * ONE, 40)[OUT == 0].any()


@pytest.mark.parametrize(
    "solid",
    [(X == 0) & (OUT > 6), (np.abs(X) < 3) & (np.hypot(Y, Z) > 2.1), np.abs(X + 0.15 * Y) > 2.5],
    ids=["wide defect", "burr hole", "disc"],
)
def test_what_is_no_small_hole_in_a_thin_wall_stays_open(solid):
    assert not printable(solid, ONE, 90)[(X == 0) & (OUT < 2)].any()


def test_a_bead_that_would_break_off_a_bone_goes():
    bead = (X > 2) & (X < 5) & (np.abs(Y) < 2) & (np.abs(Z) < 2)
    kept = printable((X <= 0) | (X < 3) & (Y == 0) & (Z == 0) | bead, 0.8 * ONE)
    assert kept[X <= 0].all()
    assert not kept[bead].any()
