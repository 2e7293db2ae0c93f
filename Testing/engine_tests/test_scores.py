import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.distance import cdist

from HMRFLevelSetLogic import InputError, evaluate
from HMRFLevelSetLogic.voxels.grid import Grid


def faces(inside, spacing):
    """The centre and area of each face of a region, one by one."""
    centres, areas = [], []
    for voxel in np.ndindex(inside.shape):
        for axis, step in enumerate(np.eye(3, dtype=int)):
            if voxel[axis] + 1 < inside.shape[axis] and inside[voxel] != inside[tuple(voxel + step)]:
                centres.append((voxel + step / 2) * spacing)
                areas.append(round(np.prod(spacing) / spacing[axis]))
    return centres, areas


def test_every_figure_matches_brute_force():
    random, spacing = np.random.default_rng(0), (3, 1, 2)
    labels, truth = random.choice([0, 1, 5], (2, 5, 6, 7), p=(0.8, 0.12, 0.08))
    scores = evaluate(labels, truth, spacing)
    assert [score.label for score in scores] == [1, 5]
    for score in scores:
        found, true = labels == score.label, truth == score.label
        (ours, our_areas), (theirs, their_areas) = faces(found, spacing), faces(true, spacing)
        apart = cdist(ours, theirs)
        pooled = np.repeat(np.concatenate([apart.min(axis=1), apart.min(axis=0)]), our_areas + their_areas)
        assert score[1:] == pytest.approx(
            (
                np.mean(found == true),
                true[found].mean(),
                found[true].mean(),
                2 * np.sum(found & true) / (found.sum() + true.sum()),
                pooled.mean(),
                np.quantile(pooled, 0.95, method="inverted_cdf"),
                100 * (found.sum() / true.sum() - 1),
            )
        )


def test_a_boundary_moved_two_pixels_is_that_far_in_millimetres():
    columns = np.broadcast_to(np.arange(10), (6, 10))
    for spacing in ((5, 0.4), Grid((1, 6, 10), (9, 5, 0.4))):
        (score,) = evaluate(columns < 6, columns < 4, spacing)
        assert score[5:] == pytest.approx((0.8, 0.8, 50))


def test_images_are_compared_by_position_not_by_index():
    truth = sitk.GetImageFromArray(np.random.default_rng(1).integers(0, 3, (5, 6, 7), np.uint8))
    truth.SetSpacing((0.5, 1, 2))
    assert [score[1:] for score in evaluate(sitk.Flip(truth, (True, False, True)), truth)] == [
        (1, 1, 1, 1, 0, 0, 0)
    ] * 2


def test_a_mask_limits_what_is_judged():
    truth = np.tile([1, 1, 2, 2, 2, 2], (4, 1))
    labels = np.tile([1, 1, 2, 2, 3, 1], (4, 1))
    mask = np.tile(np.arange(6) < 4, (4, 1))
    assert [score[1:] for score in evaluate(labels, truth, mask=mask)] == [(1, 1, 1, 1, 0, 0, 0)] * 2


def test_a_class_that_one_side_lacks_has_undefined_figures():
    missed, invented = evaluate(2 * np.eye(4), np.eye(4))
    assert missed[1:] == pytest.approx((0.75, np.nan, 0, 0, np.nan, np.nan, -100), nan_ok=True)
    assert invented[1:] == pytest.approx((0.75, 0, np.nan, 0, np.nan, np.nan, np.nan), nan_ok=True)


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        (np.eye(41), {}, "shape"),
        (np.eye(40) / 3, {}, "whole numbers"),
        (np.full((40, 40), np.nan), {}, "whole numbers"),
        (np.arange(1600).reshape(40, 40), {}, "label maps"),
        (np.eye(40), {"spacing": (1, 0)}, "spacing"),
        (np.eye(40), {"mask": np.zeros((40, 40))}, "empty"),
    ],
)
def test_bad_input_names_its_cause(labels, options, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(labels, np.eye(40), **options)


def test_a_sample_of_the_far_faces_stands_for_them_all(monkeypatch):
    z, y, x = np.ogrid[:60, :70, :90]
    labels, truth = (
        (z - 30) ** 2 + (y - 33) ** 2 + (x - 30) ** 2 < 28**2,
        (z - 25) ** 2 + (y - 30) ** 2 + (x - 70) ** 2 < 15**2,
    )
    (exact,) = evaluate(labels, truth)
    monkeypatch.setattr("HMRFLevelSetLogic.measure.faces.MOST_SEARCHES", 2000)
    monkeypatch.setattr("HMRFLevelSetLogic.voxels.slabs.SLAB_VOXELS", 4000)
    (sampled,) = evaluate(labels, truth)
    assert sampled[:5] == exact[:5]
    assert sampled[5] != exact[5]
    assert sampled[5:7] == pytest.approx(exact[5:7], rel=0.005)


def test_nan_in_a_mask_is_outside():
    mask = np.repeat([1, np.nan], 8).reshape(4, 4)
    assert evaluate(np.uint8(mask == 1), np.ones((4, 4), np.uint8), mask=mask)[0].dice == 1
