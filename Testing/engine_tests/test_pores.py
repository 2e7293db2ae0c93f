import numpy as np
import pytest
from exact_results import TURNED, alone, distances, exact_result, most_voxels, on_disk, use_small_blocks
from scipy import ndimage

from HMRFLevelSetLogic import InputError, find_pores
from HMRFLevelSetLogic.files.raw import FileVoxels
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
    assert pore.sphericity == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_blocks_give_the_same_table_as_the_whole_and_as_brute_force(seed, monkeypatch, tmp_path):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), 0.8)
    part = noise / noise.std() - 1.5
    result = exact_result(part)
    whole = find_pores(result)
    use_small_blocks(monkeypatch, 2000)
    monkeypatch.setattr("HMRFLevelSetLogic.measure.voids._PARTS_AT_ONCE", 10)
    monkeypatch.setattr("HMRFLevelSetLogic.measure.pores._ROWS_AT_ONCE", 7)
    streamed, files = on_disk(result), []

    def in_a_file(shape, dtype):
        files.append(FileVoxels.create(tmp_path / str(len(files)), shape, dtype))
        return files[-1]

    joined = find_pores(streamed, allocate=in_a_file)
    assert max(each.shape[0] for each in files) < whole.count
    assert np.allclose(joined.pores, whole.pores, rtol=1e-9)
    assert joined.total_percent == pytest.approx(whole.total_percent)
    assert joined.percent == pytest.approx(whole.percent)
    assert most_voxels(streamed) < 4000

    corners = np.ones((3, 3, 3))
    closed = ndimage.binary_fill_holes(part < 0, corners) & (part >= 0)
    sizes = np.bincount(ndimage.label(closed, corners)[0].ravel())[1:]
    assert len(sizes) > 20
    assert sorted(pore.voxels for pore in whole.pores) == sorted(sizes)
    labels = joined.label_map(in_a_file)[:]
    assert np.array_equal(labels, whole.label_map())
    assert np.array_equal(labels > 0, closed)
    assert np.bincount(labels.ravel())[1:].tolist() == [pore.voxels for pore in whole.pores]
    assert all(0.2 < pore.sphericity <= 1 for pore in whole.pores)


def test_another_class_gives_inclusions_and_an_unknown_one_an_error():
    result = exact_result(distances(SHAPE, ball(*PORES[0])))
    assert [round(pore.diameter_mm) for pore in find_pores(result, "class 2").pores] == [10]
    with pytest.raises(InputError, match="no class"):
        find_pores(result, "slag")


def test_sphericity_is_that_of_the_shape_whatever_the_voxels():
    part = distances(SHAPE, without(BLOCK, ball(*PORES[0])))
    assert find_pores(exact_result(part, origin=(900, 0, 5))).pores[0].sphericity == pytest.approx(1, abs=0.005)
    eccentricity = np.sqrt(1 - 1 / 9)  # of a spheroid three times as long as wide
    area = 2 * np.pi * (1 + 3 / eccentricity * np.arcsin(eccentricity))
    (pore,) = find_pores(exact_result(part, spacing=(3, 1, 1))).pores
    assert pore.sphericity == pytest.approx(4 * np.pi * 3 ** (2 / 3) / area, abs=0.01)


def test_a_least_size_shortens_the_list_and_the_map_but_not_the_porosity():
    result = exact_result(distances(SHAPE, without(BLOCK, *(ball(*each) for each in PORES))))
    every, large = find_pores(result), find_pores(result, least_diameter=7)
    assert (every.count, large.count, large.pores) == (2, 1, every.pores[:1])
    assert np.array_equal(large.label_map(), every.label_map() == 1)
    assert large.closed_percent == every.closed_percent
    with pytest.raises(InputError, match="least pore"):
        find_pores(result, least_diameter=float("nan"))


@pytest.mark.parametrize("seen", [lambda result: result, alone])
def test_a_bore_is_open_porosity_and_the_air_round_the_part_is_none(seen):
    part = distances(SHAPE, without(BLOCK, rod((0, 20, 27), (1, 0, 0), 4), ball(*PORES[0])))
    found = find_pores(seen(exact_result(part)))
    assert found.envelope_mm3 == pytest.approx(30 * 32 * 34, rel=0.005)
    assert found.open_percent == pytest.approx(100 * np.pi * 16 / (32 * 34), rel=0.06)
    assert found.closed_percent == pytest.approx(100 * 4 / 3 * np.pi * 125 / (30 * 32 * 34), rel=0.02)
    assert found.total_percent == found.open_percent + found.closed_percent
