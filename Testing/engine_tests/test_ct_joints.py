"""Narrow joint spaces, on sections that are the same in every slice. Voxels are 1 mm."""

import numpy as np
import pytest
from scipy import ndimage

from HMRFLevelSetLogic.anatomy.cortex import Limits, find_cortex, smoothed
from HMRFLevelSetLogic.anatomy.joints import joint_depths
from HMRFLevelSetLogic.anatomy.marrow import solid_bones
from HMRFLevelSetLogic.anatomy.sites import Sites
from HMRFLevelSetLogic.anatomy.surface import printable

Z, Y, X = np.mgrid[-4:5, -30:31, -30:31]
ONE = np.ones(3)


def is_joint(across, space=110, wall=450, behind=160, width=3):
    out = np.abs(across)
    smooth = np.int16(np.select([out < width / 2, out < width / 2 + 2], [space, wall], behind))
    smooth[4, 0, 0] = 3000  # from which the sites are counted
    sites = Sites(smooth, ONE)
    depths = joint_depths(smooth, sites, np.ones(smooth[sites.at].shape, bool), ONE, Limits().spongy)
    return depths[((out < 1) & (np.hypot(Y, X) < 15))[sites.at]].mean() > 0.02


@pytest.mark.parametrize("across", [Y, X, (X + Y) / 2**0.5, 0.5 * X - 0.87 * Y])
def test_a_joint_is_found_at_any_angle(across):
    assert is_joint(across)
    assert is_joint(across, width=6)


def test_other_dark_places_are_no_joints():
    assert not is_joint(Y, behind=40)  # the marrow of a flat bone
    assert not is_joint(Y, space=0)  # fatty marrow, or a streak
    assert not is_joint(Y, space=190, wall=260)  # a band of sparse trabeculae
    assert not is_joint(Y, space=350, wall=1500)  # spongy bone between two teeth
    assert not is_joint(np.hypot(Y, X))  # a pore


def test_a_head_stays_apart_from_its_socket():
    out = np.hypot(Y + 0.3, X + 0.4)
    distance = np.minimum(out - 12, np.maximum(np.abs(out - 21) - 6, -Y))
    units = np.where((out < 16) & (Y > 0), 110, 40.0)
    for inset, level in ((0, 650), (1.2, 150)):
        units += np.clip(0.5 - distance - inset, 0, 1) * (level - units)
    smooth, everywhere = smoothed(ndimage.gaussian_filter(units, 0.7), ONE), np.ones(Z.shape, bool)
    cortex = find_cortex(smooth, ~everywhere, everywhere, everywhere, ~everywhere, ONE, Limits())
    solid = printable(solid_bones(cortex, smooth, ~everywhere, ONE, Limits()), smooth, ONE)
    assert solid[distance < -1].all()
    assert solid[(np.abs(out - 13.5) < 0.75) & (Y > 2)].mean() < 0.25


def test_a_disc_stays_open_though_marrow_reaches_it_through_gaps_in_its_plates():
    column, disc = np.maximum(np.abs(X), np.abs(Y)), np.abs(Y) < 3
    plates = ~disc & (np.abs(Y) < 5) & (column < 21) & (X % 12 >= 4)
    cortex = plates | (column > 18) & (column < 21) & (~disc | (X > 0))
    levels = np.select([column > 20, cortex, disc], [40, 400, 110], 200 + 30 * np.sin(X))
    solid = solid_bones(cortex, np.int16(levels), levels < -400, ONE, Limits())
    assert solid[(column < 20) & ~disc].mean() > 0.95
    assert solid[(np.abs(Y) < 2) & (column < 17)].mean() < 0.1
