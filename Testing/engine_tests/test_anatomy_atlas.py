from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from HMRFLevelSetLogic.anatomy import atlas
from HMRFLevelSetLogic.anatomy.atlas.cosines import Cosines
from HMRFLevelSetLogic.anatomy.atlas.maps import Tissue, maps
from HMRFLevelSetLogic.anatomy.sampling import Interpolated, averaged, grid_around, voxel_axes

RNG = np.random.default_rng(0)
POINTS = RNG.uniform(-130, 130, (3, 5000)).astype(np.float32)


def test_the_atlas_is_small_and_has_its_notice():
    folder = Path(atlas.__file__).parent
    assert (folder / "icbm152.npz").stat().st_size < 3e6
    assert "Louis Collins" in (folder / "NOTICE.txt").read_text(encoding="utf-8")


def test_landmarks_have_their_tissues():
    places = {
        Tissue.CSF: (20, -8, 8),
        Tissue.WHITE: (35, -10, -26),
        Tissue.DEEP_GREY: (7, -18, 11),
        Tissue.AIR: (110, 0, 0),
    }
    assert maps("fine").shares(np.array(list(places.values()), np.float32).T).argmax(axis=1).tolist() == list(places)


@pytest.mark.parametrize("level", ["fine", "coarse"])
def test_shares_are_interpolated_linearly_and_sum_to_one(level):
    each = maps(level)
    volumes = np.moveaxis(each.words[..., None].view(np.uint8), -1, 0) / 255
    at = (POINTS - each.corner[:, None]) / each.step
    expected = np.transpose([ndimage.map_coordinates(volume, at, order=1, mode="nearest") for volume in volumes])
    assert np.allclose(each.shares(POINTS), expected, atol=1e-3)
    assert np.allclose(expected.sum(axis=1), 1, atol=0.02)


def test_the_weighted_sum_has_its_gradient():
    fine, points = maps("fine"), np.rint(POINTS / 4) * 2 + 0.7  # clear of the cells' faces
    weights = RNG.random((points.shape[1], len(Tissue)), np.float32)
    sums, gradient = fine.weighted(points, weights)
    assert np.allclose(sums, (fine.shares(points) * weights).sum(axis=1), atol=1e-5)
    for axis, along in zip(np.eye(3, dtype=np.float32), gradient, strict=True):
        assert np.allclose(fine.weighted(points + axis[:, None], weights)[0] - sums, along, atol=1e-4)


def test_a_step_on_cosines_solves_the_least_squares():
    axes = voxel_axes((10, 12, 9), (1, 1, 1))
    cosines = Cosines(np.zeros(3), np.array([5, 6, 4.5]), 8)
    wanted = RNG.normal(size=(1, *cosines.squared_rates.shape)).astype(np.float32)
    root = RNG.uniform(0.7, 1.3, (1, 10, 12, 9)).astype(np.float32)
    step = cosines.step(0 * wanted, axes, root**2 * cosines.at(wanted, axes), root, 0 * cosines.squared_rates)
    assert np.allclose(step, wanted, atol=1e-3)


def test_a_ramp_survives_averaging_and_interpolation():
    voxels = voxel_axes((12, 90, 41), (3, 0.3, 1))
    ramp = np.einsum("a,azyx->zyx", [1, -2, 3], np.meshgrid(*voxels, indexing="ij"))
    coarse = averaged(ramp, voxels, grid_around(voxels, np.array([0, 0.4, 0.5]), np.full(3, 99), 2), 2, np.asarray)
    inner = np.s_[2:-2, 15:-15:2, 5:-5]
    assert np.allclose(Interpolated(coarse, voxels)[inner], ramp[inner], atol=0.1)
