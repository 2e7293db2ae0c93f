import pickle

import numpy as np
import pytest
from ct_phantoms import axes, dice, radius, trunk

from HMRFLevelSetLogic.anatomy.lungs import find_lungs
from HMRFLevelSetLogic.anatomy.patient import find_patient

UNITS, LUNGS, STOMACH = trunk()
SPACING = (3, 3, 3)


def region_of(units, spacing):
    patient = find_patient(units, spacing)
    return patient.expanded(find_lungs(patient).region)


def lung_of(units, spacing=SPACING):
    return region_of(units, spacing)[:, :, :] & (units < -450) & (units > -1500)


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
    out = radius(axes((-110, -110, -94), (88, 110, 94), 2), (0, 0, 0), (77, 104, 85))
    head = np.select([out < 0.84, out < 0.91, out < 1], [30, 900, 30], -1000)
    head[20:35, 60:80, 35:60] = -1000
    assert not lung_of(head, (2, 2, 2)).any()


def test_the_region_is_small_to_send_and_is_read_in_parts():
    fine = UNITS[60:90].repeat(3, 1).repeat(3, 2)[:, :-1]
    packed = pickle.dumps(region_of(fine, (3, 1, 1)))
    region, part = pickle.loads(packed), np.s_[3:9, 100:, 31:200]
    assert len(packed) < fine.size / 5
    assert region.shape == fine.shape
    assert region[part].any()
    assert np.array_equal(region[part], region[:, :, :][part])
