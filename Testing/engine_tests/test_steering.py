"""Each way of steering fixes a case that fails without it."""

import numpy as np
import pytest
from scipy import ndimage

from HMRFLevelSetLogic import Settings, segment
from HMRFLevelSetLogic.phantoms import ball

SHAPE = (40, 48, 48)
AT = np.ogrid[tuple(slice(n) for n in SHAPE)]
LEFT, RIGHT = (ball((20, 24, x), 8)(*AT) < 0 for x in (13, 35))
TRUTH = 1 + LEFT + 2 * RIGHT


def noisy(values, seed=0):
    return np.float32(values + np.random.default_rng(seed).normal(0, 4, SHAPE))


def wrong(result, truth=TRUTH):
    return np.sum(result.labels != truth) / np.sum(truth != truth[0, 0, 0])


# A faint lesion matters, but two bright things take the classes.
LESION = ball((8, 8, 24), 5)(*AT) < 0
CROWDED = noisy(100 + 25 * LESION + 100 * LEFT + 170 * RIGHT)
WANTED = 1 + LESION + 2 * (LEFT | RIGHT)


def test_starting_means_choose_the_classes():
    result = segment(CROWDED, settings=Settings(means=(100, 200, 270)))
    assert wrong(result) < 0.02
    assert wrong(segment(CROWDED, settings=Settings(means=(100, 125, 230))), WANTED) < 0.02


@pytest.mark.parametrize("method", ["two-stage", "hmrf", "lic"])
def test_seeds_define_number_and_name_the_classes(method):
    seeds = np.zeros(SHAPE, np.uint8)
    seeds[2, 40, 5:25], seeds[8, 8, 21:27], seeds[20, 24, 10:16], seeds[20, 24, 32:38] = 7, 3, 200, 200
    result = segment(CROWDED, seeds=seeds, names={3: "lesion"}, settings=Settings(method=method))
    assert [(each.label, each.name) for each in result.classes] == [(3, "lesion"), (7, "class 7"), (200, "class 200")]
    assert wrong(result, np.array([0, 7, 3, 200])[WANTED]) < 0.03


def test_a_painted_voxel_keeps_its_label():
    seeds = np.zeros(SHAPE, np.uint8)
    seeds[2, 40, 5:45], seeds[18:23, 22:27, 10:16], seeds[20, 24, 35] = 1, 2, 1
    assert (segment(noisy(100.0 * (LEFT | RIGHT)), seeds=seeds).labels[seeds > 0] == seeds[seeds > 0]).all()


def test_priors_part_two_classes_of_one_intensity():
    scan = noisy(50 + 60 * (LEFT | RIGHT))
    priors = [ndimage.gaussian_filter(np.roll(np.equal(TRUTH, k), 2, axis=1).astype(float), 3) for k in (1, 2, 3)]
    assert wrong(segment(scan, settings=Settings(classes=3))) > 0.3
    result = segment(scan, priors=priors)
    assert wrong(result) < 0.02
    assert result.warnings == []


@pytest.mark.parametrize("method", ["two-stage", "fuzzy"])
def test_a_second_channel_parts_what_the_first_cannot(method):
    t1, t2 = noisy(50 + 60 * LEFT + 60.5 * RIGHT), 1000 * noisy(80 + 70 * RIGHT, seed=1)
    three = Settings(classes=3, method=method)
    assert wrong(segment(t1, settings=three)) > 0.3
    assert wrong(segment(t1, channels=[t2], settings=three)) < (0.02 if method == "two-stage" else 0.08)


def test_a_class_may_be_painted_over_several_materials():
    seeds = np.zeros(SHAPE, np.uint8)
    seeds[2, 40, 5:15], seeds[20, 24, 30:40], seeds[20, 24, 9:17] = 1, 1, 2
    assert wrong(segment(noisy(100 * LEFT + 220 * RIGHT), seeds=seeds), 1 + LEFT) < 0.03
