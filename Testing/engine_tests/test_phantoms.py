import numpy as np
import pytest
from scipy import ndimage

from HMRFLevelSetLogic import phantoms


@pytest.mark.parametrize("make", [phantoms.demo, phantoms.casting, phantoms.shells, phantoms.brain, phantoms.shapes])
def test_classes_rise_in_brightness_and_agree_with_the_fractions(make):
    phantom = make()
    inside = phantom.truth > 0
    means = ndimage.mean(phantom.scan / phantom.field, phantom.truth, range(1, phantom.classes + 1))
    assert (np.diff(means) > 0).all()
    assert np.allclose(phantom.fractions.sum(axis=0), inside, atol=1e-5)
    assert np.mean((1 + phantom.fractions.argmax(axis=0) == phantom.truth)[inside]) > 0.99
    assert phantom.scan.dtype == np.float32
    assert np.array_equal(phantom.scan, make().scan)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (2, 0.8, 0.8)])
def test_a_ball_has_its_volume_and_noise(spacing):
    phantom = phantoms.scanned((32,) * 3, [phantoms.ball((14, 12, 13), 9)], (0, 50), noise=0.1, spacing=spacing)
    assert phantom.fractions[1].sum() * np.prod(spacing) == pytest.approx(4 / 3 * np.pi * 9**3, rel=0.01)
    assert phantom.scan[27:].std() == pytest.approx(5, rel=0.05)


def test_the_casting_has_four_closed_pores():
    assert ndimage.label(phantoms.casting().truth == 1)[1] == 1 + 4
