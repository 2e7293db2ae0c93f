"""Streaks round dental crowns. Voxels are 1 mm."""

import numpy as np
import SimpleITK as sitk
from ct_phantoms import axes, painted, rod

from HMRFLevelSetLogic import Settings, segment
from HMRFLevelSetLogic.anatomy.streaks import without_streaks

AT = Z, Y, X = np.broadcast_arrays(*axes((-12, -22, -22), (12, 22, 50), 1))
OUT, ONE = np.hypot(Y, X), np.ones(3)
CROWN = (OUT < 4) & (np.abs(Z) < 4)
RAYS = np.where((np.abs(Z) < 4) & (OUT > 4), np.sin(7 * np.arctan2(Y, X)) * 900 * np.exp(-OUT / 40), 0)


def dimmed(units):
    units = np.where(CROWN, 3000, units).astype(np.float32)
    return without_streaks(units.clip(-150).astype(np.int16), units, CROWN, ONE, 0)


def test_bright_streaks_fall_to_soft_tissue_and_teeth_stay_bone():
    tooth = (rod(AT, (0, 12), 4) < 0) & (np.abs(Z) < 4)
    found = dimmed(40 + RAYS + 2200 * tooth)
    assert found[~CROWN & ~tooth & (OUT < 35)].max() < 125
    assert np.median(found[tooth]) > 1000


def test_faint_bone_keeps_its_level_beyond_the_planes_and_where_it_goes_through_them():
    ramus, palate = np.abs(X - 15) < 2, Z == 6
    found = dimmed(np.where(ramus | palate, 300, 40 + RAYS))
    assert (found[ramus | palate] == 300).all()


def test_fat_and_gas_beside_quiet_metal_are_no_streaks():
    wall, sinus = (Z == 0) & (X > 5), np.clip(rod(AT, (0, -12), 5) / 1.5, 0, 1)
    assert (dimmed(np.where(wall, 200, -1000 + 880 * sinus))[wall] == 200).all()


def test_a_jaw_has_no_plate_whichever_axis_is_axial():
    units, parts = painted(Z.shape, [("flesh", OUT - 99, 40), ("root", OUT - 4, 1500)], 15)
    units = np.where(CROWN, 3071, units + RAYS).astype(np.int16)
    coronal = sitk.GetImageFromArray(units.transpose(1, 0, 2))
    coronal.SetDirection((1, 0, 0, 0, 0, 1, 0, 1, 0))
    bone = segment(coronal, settings=Settings.preset("ct-bone"), threads=1).labels.transpose(1, 0, 2) == 1
    assert bone[parts["root"] & (OUT < 3)].all()
    assert bone[OUT > 7].sum() < 0.02 * np.sum(RAYS > 300)
