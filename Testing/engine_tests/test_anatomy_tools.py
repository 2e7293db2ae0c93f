import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from HMRFLevelSetLogic.anatomy.brain.finding import find_brain
from HMRFLevelSetLogic.anatomy.coarse import block_means
from HMRFLevelSetLogic.anatomy.morphology import dilate, flood
from HMRFLevelSetLogic.anatomy.suggest import suggest_preset
from HMRFLevelSetLogic.presets import PRESETS


@pytest.mark.parametrize("radius", [0.5, 2, 5.3])
def test_dilation_agrees_with_the_distance_transform(radius):
    mask, spacing = np.random.default_rng(0).random((14, 25, 30)) < 0.002, np.array([2, 1, 0.7])
    distance, dilated = ndimage.distance_transform_edt(~mask, spacing), dilate(mask, radius, spacing)
    assert dilated[distance <= radius].all()
    assert not dilated[distance > 1.02 * radius].any()


def test_the_flood_stops_at_the_lowest_point_between_the_markers():
    height = np.array([[[5, 4, 6, 6, 6, 6, 3, 1, 4, 2, 0, 9]]])
    at = np.arange(12).reshape(height.shape)
    reached = flood(height, at == 0, at == 9).ravel()
    assert reached[:7].all()
    assert not reached[8:].any()


def test_block_means_agree_with_a_loop():
    scan, blocks = np.random.default_rng(0).integers(0, 255, (5, 7, 8), np.uint8), np.array([2, 1, 3])
    padded, means = np.pad(scan, ((0, 1), (0, 0), (0, 1)), "edge"), block_means(scan, blocks)
    for z, y, x in itertools.product(range(3), range(7), range(3)):
        assert means[z, y, x] == pytest.approx(padded[2 * z : 2 * z + 2, y, 3 * x : 3 * x + 3].mean())


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    shape=st.tuples(*[st.sampled_from([1, 2, 3, 9, 24])] * 3),
    spacing=st.tuples(*[st.sampled_from([1e-6, 0.3, 1, 2, 7, 1e5])] * 3),
    dtype=st.sampled_from(["bool", "u1", "i2", "u8", "f2", "f4", "f8"]),
    kind=st.sampled_from(["noise", "blobs", "constant", "speck", "holes", "huge"]),
    seed=st.integers(0, 99),
)
def test_any_volume_gets_an_answer(shape, spacing, dtype, kind, seed):
    noise = np.random.default_rng(seed).random(shape)
    blobs = ndimage.gaussian_filter(noise, 2) > 0.5
    scan = {"noise": 200 * noise, "constant": 0 * noise + 7, "speck": noise == noise.max()}.get(
        kind, 99 * blobs + noise
    )
    scan = scan.astype(dtype)
    if scan.dtype.kind in "if" and kind == "blobs":
        scan = scan * 10 - 900
    if scan.dtype.kind == "f" and kind == "holes":
        scan[noise < 0.3], scan[noise > 0.9] = np.nan, np.inf
    if scan.dtype.kind == "f" and kind == "huge":
        scan[noise > 0.995] = np.finfo(dtype).max
    assert not find_brain(scan, spacing, None)[1]
    assert suggest_preset(scan, spacing) in PRESETS
