"""The papers' other methods, their starts, and the settings that choose them."""

import itertools

import numpy as np
import pytest

from HMRFLevelSetLogic import InputError, Settings, phantoms, segment
from HMRFLevelSetLogic.presets import PRESETS
from HMRFLevelSetLogic.settings import METHODS

SHELLS, SHAPES = phantoms.shells(noise=0.08, size=32), phantoms.shapes(0.02)


def wrong(result, truth):
    return np.mean(result.labels != truth)


@pytest.mark.parametrize(("method", "flat"), list(itertools.product(METHODS, [False, True])))
def test_every_method_parts_three_classes_in_3d_and_2d(method, flat):
    part = np.s_[15] if flat else np.s_[:]
    result = segment(SHELLS.scan[part], settings=Settings(classes=3, method=method))
    assert wrong(result, SHELLS.truth[part]) < (0.035 if flat else 0.015)
    assert result.warnings == []


@pytest.mark.parametrize(
    ("method", "start"), list(itertools.product(["two-stage", "lic", "chan-vese"], ["hmrf", "fuzzy-c-means", "box"]))
)
def test_every_start_reaches_the_object(method, start):
    result = segment(SHELLS.scan, settings=Settings(classes=3, method=method, start=start))
    assert wrong(result, SHELLS.truth) < 0.015


def test_the_field_is_what_chan_vese_lacks():
    errors = {m: wrong(segment(SHAPES.scan, settings=Settings(classes=2, method=m)), SHAPES.truth) for m in METHODS}
    assert errors.pop("chan-vese") > 1.3 * max(errors.values())


@pytest.mark.parametrize("spatial_filter", ["mean", "median", "gaussian"])
def test_the_spatial_term_removes_noise(spatial_filter):
    picture, plain = phantoms.shapes(0.06), Settings(classes=2, method="fuzzy", length_weight=0.02)
    with_term, without = (
        wrong(segment(picture.scan, settings=plain.replace(**change)), picture.truth)
        for change in ({"spatial_filter": spatial_filter}, {"spatial_power": 0})
    )
    assert with_term < 0.9 * without


def test_starts_inside_across_and_outside_end_within_one_per_cent():
    results = []
    for y, x in [(66, 188), (66, 148), (128, 128)]:
        start = np.zeros(SHAPES.scan.shape, np.uint8)
        start[y - 10 : y + 10, x - 10 : x + 10] = 1
        results.append(segment(SHAPES.scan, start=start, settings=Settings(method="fuzzy", band_width=0)))
    assert all(wrong(a, b.labels) < 0.01 for a, b in itertools.combinations(results, 2))
    assert wrong(results[0], SHAPES.truth) < 0.012


def test_a_narrow_band_moves_the_users_boundary_and_starts_no_other():
    start = np.zeros(SHAPES.scan.shape, np.uint8)
    start[34:98, 156:220] = 1
    labels = segment(SHAPES.scan, start=start, settings=Settings(method="lic")).labels
    assert np.mean(labels[10:120, 130:] != SHAPES.truth[10:120, 130:]) < 0.02
    assert (labels[:, :120] == 1).all()


def test_the_published_method_works_and_ours_is_better():
    part = phantoms.casting(0.1, size=56)
    paper, ours = (segment(part.scan, settings=Settings.preset(name, classes=2)) for name in ("paper", "industrial-ct"))
    assert wrong(ours, part.truth) < wrong(paper, part.truth) < 0.05
    assert paper.stages[1].iterations == 30


def test_a_setting_of_another_method_is_an_error():
    with pytest.raises(InputError, match="fuzziness does not apply to the method lic"):
        Settings(method="lic", fuzziness=3)
    with pytest.raises(InputError, match="bias does not apply to the method chan-vese"):
        Settings().replace(method="chan-vese", bias="additive")


@pytest.mark.parametrize(("preset", "method"), list(itertools.product(PRESETS, METHODS)))
def test_a_preset_goes_with_any_method(preset, method):
    settings = Settings.preset(preset, method=method)
    assert Settings(**settings.applicable()) == settings


@pytest.mark.parametrize(
    "bad",
    [{"classes": 1}, {"classes": 2.5}, {"classes": True}, {"blur": np.nan}, {"method": "otsu"}, {"means": (1, 1)}]
    + [{"means": "12"}, {"mixed_voxels": "yes"}, {"gaussians": None}, {"colour": 1}],
)
def test_an_impossible_setting_is_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        Settings().replace(**bad)
