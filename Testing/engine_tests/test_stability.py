"""How a scan is stored or cropped changes no class's volume by more than 2%."""

import numpy as np
import pytest
from material_scans import BLOCK, CENTRE, SHAPE, both_stages, noise, part

from HMRFLevelSetLogic.phantoms import ball, scanned, without

SCANS = {
    "shaded": part((20, 120, 180), noise=0.06, shading=0.4, cupping=0.2).scan,
    "faint": part((20, 120, 150), noise=0).scan + noise(5, correlation=0.8),
    "thin": scanned(SHAPE, [BLOCK, without(ball(CENTRE, 11), ball(CENTRE, 8.5))], (20, 100, 220), noise=0.03).scan,
}
CHANGES = {
    "flip": lambda scan: scan[::-1, :, ::-1],
    "axis order": lambda scan: scan.transpose(2, 0, 1),
    "trim": lambda scan: scan[1:, 2:-1, :-3],
    "repeated edge": lambda scan: np.pad(scan, ((2, 0), (0, 3), (1, 1)), "edge"),
    "zeros": lambda scan: np.pad(scan, ((3, 2), (0, 3), (1, 4))),
}


def volumes(scan):
    """Without the air, which a trim or padding rightly changes. The sample is as sparse as in a large scan."""
    return [each.voxels for each in both_stages(scan, sample_size=20_000).classes[1:]]


@pytest.mark.parametrize("name", SCANS)
def test_volumes_do_not_depend_on_storage_or_cropping(name):
    wanted = volumes(SCANS[name])
    assert len(wanted) == 2
    found = {change: volumes(changed(SCANS[name])) for change, changed in CHANGES.items()}
    assert found == dict.fromkeys(CHANGES, pytest.approx(wanted, rel=0.02))
