"""Each limit of the search for cortex and for contrast agent, on the smallest scan that needs it."""

import numpy as np
import pytest
from scipy import ndimage

from HMRFLevelSetLogic.anatomy.cortex import Limits, find_cortex, local_noise, local_peak, smoothed
from HMRFLevelSetLogic.anatomy.edge_width import edge_widths
from HMRFLevelSetLogic.anatomy.enhancement import find_enhancement

Z, Y, X = np.mgrid[-6:7, -30:31, -16:17]
ONE, USUAL = np.ones(3), Limits()
REST = (X == 0) & (Y > 10)


def cortex(units, limits=USUAL, pools=False, spacing=ONE):
    units, everywhere = units.astype(np.float32), np.ones(units.shape, bool)
    return find_cortex(
        smoothed(units, spacing), units < -400, everywhere, everywhere, everywhere & pools, spacing, limits
    )


def joined(units):
    """With a sheet of sure bone at one end, which fades into it."""
    return units + (X == 0) * 700 * np.exp(-(Y + 30) / 7)


def test_a_faint_sheet_counts_only_where_it_joins_sure_bone():
    sheet = np.where(X == 0, 150, 40)
    assert cortex(joined(sheet))[REST].all()
    assert not cortex(sheet).any()
    assert not cortex(np.where((Y == -20) & (X == 0) & (Z == 0), 1500, sheet))[REST].any()  # a stone


def test_a_tendon_and_a_low_ridge_are_no_cortex():
    assert not cortex(joined(np.where(X == 0, 110, 20)))[REST].any()
    assert not cortex(joined(np.where(X == 0, 120, 100)))[REST].any()


def test_a_faint_sheet_near_dense_bone_is_no_cortex_unless_the_sensitivity_is_high():
    scan = np.where(X >= 5, 1500, joined(np.where(X == 0, 170, 40)))
    assert not cortex(scan)[REST].any()
    assert cortex(scan, Limits.of(1, 40, False, ONE))[REST].all()
    assert cortex(np.where(X >= 6, 600, joined(np.where(X == 0, 170, 40))))[REST].all()
    assert cortex(np.where(X >= 16, 1400, joined(np.where(X == 0, 170, 40))))[REST].all()


def test_a_faint_vessel_is_a_tube_and_no_sheet():
    assert cortex(joined(np.where(X == 0, 130, 80)))[REST].all()
    assert not cortex(joined(np.where((X == 0) & (Z == 0), 140, 80)))[REST].any()


def test_cortex_on_spongy_bone_is_partly_a_step_and_an_organ_is_wholly_one():
    assert cortex(joined(np.select([X < 0, X == 0], [170, 190], 20)))[REST].all()
    kidney = joined(np.where(X <= 0, 280, 20))
    assert cortex(kidney)[Y > 10].any()
    assert not cortex(kidney, Limits(organs=330))[Y > 10].any()
    assert cortex(joined(np.select([X < 0, X == 0], [170, 190], 20)), Limits(organs=330))[REST].all()


def test_a_blurred_cortex_is_sought_with_the_reach_of_its_blur():
    blurred = joined(40 + 110 * np.exp(-0.5 * (X * 0.7 / 2.4) ** 2))
    sharp, soft = (Limits.of(0.5, 40, False, width * ONE) for width in (1.5, 3.5))
    assert cortex(blurred, soft, spacing=0.7 * ONE)[REST].all()
    assert not cortex(blurred, sharp, spacing=0.7 * ONE)[REST].any()


def test_the_width_of_edges_is_that_of_the_blur_along_each_axis_whatever_pads_the_scan():
    spacing, deviations = np.array([1, 0.5, 0.7]), np.array([1.5, 0.7, 1.1])
    cube = np.pad(np.full((14, 28, 20), 1000.0), 12)
    units = ndimage.gaussian_filter(cube, deviations / spacing) + np.random.default_rng(0).normal(0, 5, cube.shape)
    for scan in (units, np.pad(units, 3, constant_values=-1000)):
        assert edge_widths(scan, spacing) == pytest.approx(np.sqrt(2 * np.pi) * deviations, rel=0.1)


def test_faint_cortex_does_not_lie_in_the_skin():
    smooth, nowhere = smoothed(joined(np.where(X == 0, 150, 40)), ONE), np.zeros(X.shape, bool)
    assert not find_cortex(smooth, nowhere, ~nowhere, Y < 0, nowhere, ONE, USUAL)[REST].any()


def test_a_thin_wall_beside_gas_is_cortex_but_the_ringing_there_is_not():
    assert cortex(joined(np.where(X == 0, 420, -1000)))[REST].all()
    assert not cortex(joined(np.select([X < 0, X == 0], [-1000, 250], 40)))[REST].any()


def test_bone_beside_metal_or_a_denser_slice_keeps_its_level():
    assert cortex(np.where(X < 0, 3000, 1000))[X >= 0].all()
    slices = np.int16([1000, 0, 0]).reshape(3, 1, 1)
    assert local_peak(slices, np.array([5, 1, 1]))[1] == 0
    assert local_peak(slices, 1.5 * ONE)[1] == 1000


def test_noise_is_measured_where_it_is():
    deviations = np.repeat([10, 40], 60)[:, None]
    smooth = np.int16(np.random.default_rng(0).normal(0, deviations, (12, 120, 30)))
    noise = local_noise(smooth, smooth < -400, ONE, np.ix_([6], [20, 100], [15]))
    assert noise.ravel() == pytest.approx([10, 40], rel=0.2)


def test_smoothing_takes_a_speck_of_noise_below_sure_bone():
    assert not cortex(np.where((X == 0) & (Y == 0) & (Z == 0), 500, 40)).any()


def test_an_angiogram_drops_pieces_in_its_pools_and_those_with_little_sure_bone():
    angiogram, artery = Limits(organs=450, angiogram=True), np.where(X == 0, 250 + 500 * np.exp(-(Y + 30) / 2), 40)
    assert cortex(artery)[REST].all()
    assert not cortex(artery, angiogram).any()
    assert cortex(np.where(X == 0, 800, 40), angiogram, Y > 10)[REST].all()
    assert not cortex(np.where(X == 0, 800, 40), angiogram, Y > -10).any()


def test_a_bone_whose_marrow_passes_for_a_pool_is_kept_by_its_cortex_and_a_vein_is_not():
    angiogram, out = Limits(organs=450, angiogram=True), np.hypot(Y, X).repeat(3, 0)
    assert cortex(np.select([out < 12, out < 14], [350, 1000], 40), angiogram, True)[out == 13].all()
    assert not cortex(np.where(out < 14, 1000, 40), angiogram, True).any()


CELLS = 3 * np.mgrid[-10:11, -10:60, -10:11]
OUT = np.linalg.norm(CELLS, axis=0)


def enhancement(*layers):
    cells = np.full(OUT.shape, 40, np.float32)
    for where, level in layers:
        cells = np.where(where, np.float32(level), cells)
    return find_enhancement(cells, 3 * ONE)


def test_a_pool_sets_the_level_just_above_its_own():
    found = enhancement((OUT < 13, 200))
    assert 220 < found.level < 270
    assert found.pools[OUT < 15].all()
    assert not found.pools[OUT > 22].any()
    assert not enhancement((OUT < 13, 100)).pools.any()  # a liver


@pytest.mark.parametrize(
    "layers",
    [
        [(OUT < 8, 200)],
        [(OUT < 20, 1200)],
        [(OUT < 17, 330), (OUT < 14, 200)],
        [(OUT < 20, 250 + 50 * (CELLS.sum(0) % 2 - 0.5) * 2)],
    ],
    ids=["small", "compact bone", "walled", "uneven"],
)
def test_bone_is_no_pool(layers):
    assert not enhancement(*layers).pools.any()


def test_a_bolus_joins_the_heart_that_it_flows_into():
    vein = (np.hypot(CELLS[0], CELLS[2]) < 8) & (CELLS[1] > 0)
    bolus = (vein, 1000 + 300 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=OUT.shape), 0.5))
    found = enhancement(bolus, (OUT < 25, 400))
    assert found.angiogram
    assert found.pools[vein & (CELLS[1] < 80)].all()
    assert not found.pools[CELLS[1] > 130].any()
    assert not enhancement((OUT < 13, 400)).angiogram
    assert not enhancement((OUT < 25, 200)).angiogram


def test_noise_hides_no_pool_and_does_not_raise_its_level():
    cells = np.where(OUT < 20, 180, 40) + np.random.default_rng(0).normal(0, 25, OUT.shape)
    found = find_enhancement(cells.astype(np.float32), 3 * ONE)
    assert found.pools[OUT < 20].mean() > 0.95
    assert found.level == pytest.approx(enhancement((OUT < 20, 180)).level, abs=12)


def test_an_artery_with_plaques_is_a_pool_where_an_organ_is_as_bright():
    beyond = np.linalg.norm(CELLS - np.reshape([0, 120, 0], (3, 1, 1, 1)), axis=0)
    artery = [((beyond < 16) & (CELLS[0] % 12 == 0), 600), (beyond < 13, 160)]
    assert enhancement(*artery, (OUT < 20, 150)).pools[beyond < 13].all()
    assert not enhancement(*artery, (OUT < 20, 90)).pools.any()
