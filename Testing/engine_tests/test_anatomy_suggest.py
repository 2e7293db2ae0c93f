import numpy as np
import pytest
from ct_phantoms import cone_beam, neck, trunk
from heads import SPACING, head_tissues, mri

from HMRFLevelSetLogic import phantoms
from HMRFLevelSetLogic.anatomy.suggest import looks_hounsfield, suggest_preset

TISSUES = head_tissues()
UNITS = trunk()[0]


@pytest.mark.parametrize("contrast", ["t1", "t2"])
def test_heads_and_stripped_brains(contrast):
    scan = mri(TISSUES, contrast)
    assert suggest_preset(scan, SPACING) == "brain"


def test_cone_beam_ct_on_any_scale():
    assert suggest_preset(cone_beam(neck().units), (1, 1, 1)) == "ct-bone"
    assert suggest_preset(neck().units, (0.4, 0.4, 0.4)) == "ct-bone"
    assert suggest_preset(neck().units, (1, 0.4, 0.4)) == "ct-body"


def test_other_scans():
    assert suggest_preset(UNITS, (3, 3, 3)) == "ct-body"
    assert suggest_preset(UNITS[80], (3, 3)) == "ct-body"
    assert suggest_preset(phantoms.casting().scan, (1, 1, 1)) == "industrial-ct"
    assert suggest_preset(phantoms.demo().scan, (1, 1, 1)) == "industrial-ct"
    assert suggest_preset(phantoms.shapes().scan, (1, 1)) == "general"
    assert suggest_preset(np.random.default_rng(0).random((40, 40, 40)), (4, 4, 4)) == "general"


def test_a_crop_of_fatty_muscle_is_a_body_and_noisy_air_at_zero_is_not():
    y, x = np.mgrid[-24:24, -24:24]
    flesh = 60 - 0.09 * (24 - x) ** 2
    noise = np.random.default_rng(0).standard_normal((24, 48, 48))
    crop = np.where(np.hypot(y, x) < 8, 300, flesh) + 25 * noise
    assert not looks_hounsfield(crop)
    assert suggest_preset(crop, (1.5, 1.5, 1.5)) == "ct-body"
    for air, part in ((80 * noise, 300), (flesh + 25 * noise, 2000)):
        assert suggest_preset(air + part * (np.hypot(y, x) < 8), (1.5, 1.5, 1.5)) != "ct-body"


def test_hounsfield_units_are_recognised_with_padding_or_without_air():
    values = UNITS.ravel()[::11].astype(float)
    assert looks_hounsfield(np.r_[values, np.full(values.size, -3024), np.nan])
    assert looks_hounsfield(values[values > -300])


def test_other_intensities_are_not_hounsfield_units():
    rng = np.random.default_rng(0)
    metal_in_air = np.r_[rng.normal(-1000, 20, 9000), rng.normal(2200, 60, 3000)]
    scan = mri(TISSUES).ravel()[::11]
    for values in (UNITS.ravel()[::11] + 1024, metal_in_air, scan, scan / 50 - 1, rng.normal(0, 500, 9000), []):
        assert not looks_hounsfield(values)
