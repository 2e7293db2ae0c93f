import pickle

import numpy as np
import pytest
from bodies import BONE as SKULL
from bodies import head_tissues, trunk

from HMRFLevelSetLogic.anatomy.body import AIR, BONE, COMPONENTS, FAT, SOFT_TISSUE, fit_components
from HMRFLevelSetLogic.anatomy.lungs import find_lungs

UNITS, LUNGS, STOMACH = trunk()
SPACING = (3, 3, 3)


def lung_of(units, spacing=SPACING):
    return find_lungs(units, spacing)[:, :, :] & (units < -450) & (units > -1500)


def dice(a, b):
    return 2 * np.sum(a & b) / (a.sum() + b.sum())


@pytest.mark.parametrize("density", [-600, -850, -950])
def test_lungs_are_told_from_outside_air_foam_windpipe_and_stomach(density):
    units, lungs, stomach = trunk(density)
    found = lung_of(units)
    assert dice(found, lungs) > 0.97
    assert not found[stomach].any()
    assert not found[-12:].any()
    assert not found[:, -18:].any()


@pytest.mark.parametrize(
    "region",
    [np.s_[:52], np.s_[80:100], np.s_[85:86], np.s_[70:105, 25:75, 25:95]],
    ids=["bases", "both ends cut", "one slice", "narrow field"],
)
def test_lungs_cut_by_the_scan(region):
    assert dice(lung_of(UNITS[region]), LUNGS[region]) > 0.9


def test_axis_order_padding_and_unit_do_not_matter():
    padded = np.pad(UNITS, 4, constant_values=-3024).transpose(1, 2, 0)
    assert dice(lung_of(padded, (0.003,) * 3), np.pad(LUNGS, 4).transpose(1, 2, 0)) > 0.97


def test_a_belly_and_a_head_have_no_lung():
    assert not lung_of(np.where(LUNGS, 40, UNITS)[:48]).any()
    tissues = head_tissues()
    head = np.where(tissues == SKULL, 900, np.where(tissues > 0, 30, -1000))
    head[20:35, 60:80, 35:60] = -1000
    assert not lung_of(head, (2, 2, 2)).any()


def test_the_region_is_small_to_send_and_is_read_in_parts():
    fine = UNITS[60:90].repeat(3, 1).repeat(3, 2)[:, :-1]
    packed = pickle.dumps(find_lungs(fine, (3, 1, 1)))
    region, part = pickle.loads(packed), np.s_[3:9, 100:, 31:200]
    assert len(packed) < fine.size / 5
    assert region.shape == fine.shape
    assert region[part].any()
    assert np.array_equal(region[part], region[:, :, :][part])


def label_of(components, value):
    return min(components, key=lambda each: abs(each[1] - value))[0]


def sample(*peaks):
    rng = np.random.default_rng(0)
    return np.concatenate([rng.normal(mean, 15, count) for mean, count in peaks])


def test_components_follow_the_scan_and_keep_thin_bone():
    components = fit_components(sample((-1000, 5000), (-110, 3000), (50, 4000), (400, 200)))
    assert dict(components)[FAT] == pytest.approx(-110, abs=2)
    assert dict(components)[SOFT_TISSUE] == pytest.approx(50, abs=2)
    assert [label_of(components, value) for value in (-800, -90, 0, 170)] == [AIR, FAT, SOFT_TISSUE, BONE]


def test_enhanced_organs_are_soft_tissue():
    components = fit_components(sample((-100, 3000), (50, 3000), (150, 2000), (400, 200)))
    assert [label_of(components, value) for value in (200, 320)] == [SOFT_TISSUE, BONE]
    assert sorted(components, key=lambda each: each[1]) == list(components)


def test_an_absent_class_takes_no_voxels_of_another():
    values = sample((35, 9000))
    assert {label_of(fit_components(values), value) for value in np.quantile(values, (0.001, 0.999))} == {SOFT_TISSUE}
    assert fit_components(np.empty(0)) == COMPONENTS
