import numpy as np
import pytest
from exact_results import TURNED, distances, exact_result, most_slices, on_disk, use_thin_slabs
from scipy import ndimage

from HMRFLevelSetLogic import InputError, find_pores
from HMRFLevelSetLogic.phantoms import ball, box, rod, without

SHAPE = (36, 38, 40)
BLOCK = box((17.5, 18.5, 19.5), (30, 32, 34))
PORES = [((12.2, 12.4, 13.7), 5.0), ((24.6, 25.1, 12.3), 3.2)]


def test_closed_pores_are_measured_in_space_and_an_open_bore_is_left_out():
    part = distances(SHAPE, without(BLOCK, rod((0, 20, 29), (1, 0, 0), 3), *(ball(*each) for each in PORES)))
    found = find_pores(exact_result(part, spacing=(0.5,) * 3, origin=(7, 8, 9), direction=TURNED))
    for pore, (centre, radius) in zip(found.pores, PORES, strict=True):
        assert pore.diameter_mm == pytest.approx(radius, abs=0.04)
        assert pore.volume_mm3 == pytest.approx(np.pi / 6 * radius**3, rel=0.03)
        assert pore[2:5] == pytest.approx(np.reshape(TURNED, (3, 3)) @ centre[::-1] / 2 + (7, 8, 9), abs=0.02)
        assert pore.voxels == np.sum(distances(SHAPE, ball(centre, radius)) <= 0)
    void = 4 / 3 * np.pi * sum(radius**3 for _, radius in PORES)
    assert found.percent == pytest.approx(100 * void / (30 * 32 * 34 - 30 * np.pi * 9), rel=0.02)


@pytest.mark.parametrize("part", [distances(SHAPE, BLOCK), np.full(SHAPE, -2.0), np.full(SHAPE, 2.0)])
def test_a_solid_part_has_none(part):
    found = find_pores(exact_result(part))
    assert (found.pores, found.percent) == ((), 0)


def test_a_void_that_the_mask_cuts_is_not_closed():
    part = distances(SHAPE, without(BLOCK, *(ball(*each) for each in PORES)))
    (pore,) = find_pores(exact_result(part, mask=np.arange(36)[:, None, None] > 12)).pores
    assert pore.diameter_mm == pytest.approx(6.4, abs=0.1)


def test_a_hole_in_a_picture_is_a_pore_with_the_diameter_of_its_disc():
    part = distances((40, 40), without(ball((20, 20), 15), ball((18.3, 22.1), 4.5)))[None]
    (pore,) = find_pores(exact_result(part, spacing=(3, 0.5, 0.5))).pores
    assert pore[1:5] == pytest.approx((4.5, 11.05, 9.15, 0), abs=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_slabs_give_the_same_table_as_the_whole_and_as_brute_force(seed, monkeypatch):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), 0.8)
    part = noise / noise.std() - 1.5
    result = exact_result(part)
    whole = find_pores(result)
    use_thin_slabs(monkeypatch)
    streamed = on_disk(result)
    joined = find_pores(streamed)
    assert joined.pores == whole.pores
    assert joined.percent == pytest.approx(whole.percent)
    assert most_slices(streamed) == 4

    corners = np.ones((3, 3, 3))
    closed = ndimage.binary_fill_holes(part < 0, corners) & (part >= 0)
    sizes = np.bincount(ndimage.label(closed, corners)[0].ravel())[1:]
    assert len(sizes) > 20
    assert sorted(pore.voxels for pore in whole.pores) == sorted(sizes)


def test_another_class_gives_inclusions_and_an_unknown_one_an_error():
    result = exact_result(distances(SHAPE, ball(*PORES[0])))
    assert [round(pore.diameter_mm) for pore in find_pores(result, "class 2").pores] == [10]
    with pytest.raises(InputError, match="no class"):
        find_pores(result, "slag")
