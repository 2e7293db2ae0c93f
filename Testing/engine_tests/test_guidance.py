"""What an anatomy can ask of the engine."""

import numpy as np
import pytest

from HMRFLevelSetLogic import Settings, phantoms, segment
from HMRFLevelSetLogic.anatomy import general
from HMRFLevelSetLogic.anatomy.identity import plain_identity
from HMRFLevelSetLogic.anatomy.record import Anatomy, Component, Guidance, Layer

SHELLS = phantoms.shells(size=32, blur=0.5)
BALL = phantoms.scanned((32,) * 3, [phantoms.ball((15.2, 20.4, 21.3), 6.3)], (0, 1), blur=0.5)
LAYER = Layer(4, BALL.scan, np.roll(BALL.truth == 2, 1, axis=1), noise=0.02)


def guided(monkeypatch, **guidance):
    monkeypatch.setattr(general, "ANATOMY", Anatomy((), lambda subject, settings: Guidance(**guidance)))
    return segment(SHELLS.scan, settings=Settings(classes=3))


@pytest.mark.parametrize("alone", [False, True])
def test_a_layer_is_drawn_below_the_voxel_and_covers_the_classes(monkeypatch, alone):
    result = guided(monkeypatch, layers=(LAYER,), identities={4: plain_identity(4)}, layers_only=alone)
    assert np.mean(result.labels != np.where(BALL.truth == 2, 4, 0 if alone else SHELLS.truth)) < 0.005
    assert result.find(4).fraction_volume_mm3 == pytest.approx(4 / 3 * np.pi * 6.3**3, rel=0.02)
    for read in (result.fraction, result.probability):
        total = sum(read(each.label) for each in result.classes)
        np.testing.assert_allclose(total, result.fraction(4) if alone else 1, atol=1e-5)


def test_components_a_relabelling_and_compartments(monkeypatch):
    left = np.indices(SHELLS.scan.shape)[2] < 16
    result = guided(
        monkeypatch,
        components=(Component(3, (60,)), Component(2, (110,)), Component(1, (200,))),
        relabel=lambda labels, region: np.where((labels == 2) & left[region], np.uint8(9), labels),
        identities={9: plain_identity(9)},
        compartments=(("left core", 1, left),),
    )
    assert np.mean(result.labels != np.where((SHELLS.truth == 2) & left, 9, 4 - SHELLS.truth)) < 0.005
    assert not result.probability(2)[left].any()
    core = (result.labels == 1) & left
    assert result.compartments == (("left core", core.sum(), pytest.approx(result.corrected[core].mean())),)


def test_the_histogram_is_that_of_the_corrected_scan_and_its_curves_add_up():
    result = segment(SHELLS.scan)
    centres, counts, curves = result.histogram
    edges = np.append(centres, 2 * centres[-1] - centres[-2]) - (centres[1] - centres[0]) / 2
    for each, curve in zip(result.classes, curves, strict=True):
        np.testing.assert_allclose(curve, np.histogram(result.corrected[result.labels == each.label], edges)[0], atol=1)
    np.testing.assert_allclose(curves.sum(axis=0), counts)
