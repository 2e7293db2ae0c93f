"""Stage two and the other methods against the papers' equations, worked out with loops."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage, signal
from tiny import SHAPE, VOXELS, block_of, face_neighbours, kernel, numerical_gradient, random_values, sample_of

from HMRFLevelSetLogic import Settings
from HMRFLevelSetLogic.levelset.band import Band
from HMRFLevelSetLogic.levelset.blurred import BlurredFit, occupancy
from HMRFLevelSetLogic.levelset.clustering import LocalClustering
from HMRFLevelSetLogic.levelset.evolution import Evolution, delta, delta_peak
from HMRFLevelSetLogic.levelset.fuzzy import FuzzyClustering, median_filter, pooled
from HMRFLevelSetLogic.levelset.geometry import SOFTEN, Geometry
from HMRFLevelSetLogic.model.field import Field
from HMRFLevelSetLogic.model.update import Evidence, UpdateRule, update
from HMRFLevelSetLogic.voxels.lattice import Lattice

IMAGE, GAIN, PHI = random_values(0, 0.2, 0.8), random_values(1, 0.7, 1.3), random_values(2, -0.65, 0.65)
MEANS, WIDTH, INNER = [0.25, 0.75], 1.5, np.s_[1:-1, 1:-1, 1:-1]
SAMPLE, K = sample_of(IMAGE), kernel(WIDTH)
FIELD = replace(Field.flat(SAMPLE.nodes, 1, [0]), values=GAIN[None] - 1).through_kernel(WIDTH)
WELLS = {
    "single-well": lambda s: (s - 1) ** 2 / 2,
    "double-well": lambda s: (1 - np.cos(2 * np.pi * s)) / (2 * np.pi) ** 2 if s < 1 else (s - 1) ** 2 / 2,
}


def whole_band(data, labels=None, count=2):
    labels = (1 + (PHI > 0)).astype(np.uint8) if labels is None else labels
    return Band(data.lattice.flatten(labels), data.lattice, count, 0, touching=False)


def local_errors():
    """Equation 18: classes × voxels."""
    return np.array([(K * (IMAGE.reshape(-1, 1) - GAIN.ravel() * c) ** 2).sum(axis=1) for c in MEANS])


def slope(phi, voxel, spacing=(1, 1, 1)):
    """|∇φ|, from the mean square of the one-sided differences along each axis."""
    squares = [[], [], []]
    for other, axis in face_neighbours(voxel):
        squares[axis].append((float(phi[other] - phi[voxel]) / spacing[axis]) ** 2)
    return np.sqrt(sum(map(np.mean, squares)) + SOFTEN)


def divergence(rate, phi, voxel, spacing=(1, 1, 1)):
    neighbours = face_neighbours(voxel)
    return sum((rate(voxel) + rate(n)) / 2 * (phi[n] - phi[voxel]) / spacing[axis] ** 2 for n, axis in neighbours)


@pytest.mark.parametrize("kind", ["arctan", "cosine"])
def test_delta_is_the_derivative_of_its_step(kind):
    x, width = np.linspace(-3, 3, 6001), 1.5
    inside = np.clip(x / width, -1, 1)
    steps = {"arctan": 0.5 + np.arctan(x / width) / np.pi, "cosine": (1 + inside + np.sin(np.pi * inside) / np.pi) / 2}
    np.testing.assert_allclose(delta(x, kind, width) * delta_peak(kind, width), np.gradient(steps[kind], x), atol=1e-4)


def test_local_errors_are_equation_18():
    data = block_of(IMAGE, MEANS, FIELD, method="lic")
    energy = LocalClustering(data, whole_band(data))
    found = [data.lattice.unflatten(energy.errors(np.array([label]))).ravel() for label in (1, 2)]
    np.testing.assert_allclose(found, local_errors(), atol=1e-5)


def test_without_a_field_the_force_is_chan_and_veses():
    data = block_of(IMAGE, MEANS, method="chan-vese")
    expected = (IMAGE - MEANS[0]) ** 2 - (IMAGE - MEANS[1]) ** 2
    np.testing.assert_allclose(
        LocalClustering(data, whole_band(data)).force(PHI) * 2 * 0.5**2, expected.ravel(), atol=1e-5
    )


@pytest.mark.parametrize("well", WELLS)
def test_a_fixed_step_is_equation_28(well):
    settings = Settings.preset("paper", potential=well)
    data = block_of(IMAGE, MEANS, FIELD, **settings.changed())
    band = whole_band(data)
    energy, front = LocalClustering(data, band), band.front(PHI.ravel().copy())
    Evolution(data, energy, front).step()

    def diffusivity(voxel):
        s = slope(PHI, voxel)
        return (WELLS[well](s + 1e-6) - WELLS[well](s - 1e-6)) / 2e-6 / s

    outside, inside = 255**2 * local_errors().reshape(2, *SHAPE)
    expected = np.zeros(SHAPE)
    for v in VOXELS:
        dirac, curvature = 1 / (np.pi * (1 + PHI[v] ** 2)), divergence(lambda n: 1 / slope(PHI, n), PHI, v)
        flow = -dirac * (inside[v] - outside[v]) + 0.005 * 255**2 * dirac * curvature + divergence(diffusivity, PHI, v)
        expected[v] = PHI[v] + 0.1 * flow
    np.testing.assert_allclose(front.phi.reshape(SHAPE)[INNER], expected[INNER], atol=5e-3, rtol=1e-4)


@pytest.mark.parametrize("well", WELLS)
def test_the_regularisers_are_equations_25_and_26(well):
    data = block_of(IMAGE, MEANS, FIELD, **Settings.preset("paper", potential=well).changed())
    band = whole_band(data)
    found = Evolution(data, LocalClustering(data, band), band.front(PHI.ravel())).regularisation() * 255**2
    length = [slope(PHI, v) / (np.pi * (1 + PHI[v] ** 2)) for v in VOXELS]
    distance = [WELLS[well](slope(PHI, v)) for v in VOXELS]
    np.testing.assert_allclose(found, 0.005 * 255**2 * np.array(length) + distance, rtol=1e-4)


def test_curvature_respects_uneven_spacing():
    spacing = (3, 1.5, 1)
    geometry = Geometry(whole_band(block_of(IMAGE, MEANS, spacing=spacing)))
    differences = geometry.differences(PHI.ravel())
    found = geometry.curvature(geometry.bends(1 / geometry.slopes(differences)[1], differences)).reshape(SHAPE)
    expected = np.reshape([divergence(lambda n: 1 / slope(PHI, n, spacing), PHI, v, spacing) for v in VOXELS], SHAPE)
    np.testing.assert_allclose(found[INNER], expected[INNER], atol=1e-4)


def test_a_sphere_has_its_curvature_and_the_same_all_round():
    radius = np.linalg.norm(np.indices((25,) * 3) - 12.2, axis=0)
    lattice = Lattice(np.ones(radius.shape, bool), (1, 1, 1))
    band = Band(lattice.flatten((1 + (radius < 8)).astype(np.uint8)), lattice, 2, 3, touching=True)
    phi, geometry = lattice.flatten(np.float32(8 - radius))[band.voxels], Geometry(band)
    differences, on = geometry.differences(phi), np.abs(phi) < 0.4
    curvature = geometry.curvature(geometry.bends(1 / geometry.slopes(differences)[1], differences))
    np.testing.assert_allclose(curvature[on] * np.sqrt(1 + SOFTEN), -2 / 8, rtol=0.07)
    np.testing.assert_allclose(
        geometry.averaging(np.ones_like(phi), 0.9)(curvature)[on], curvature[on].mean(), rtol=0.11
    )


def test_a_sheet_one_voxel_thick_has_no_curvature_and_a_speck_has():
    inside = np.zeros((13, 9, 9), bool)
    inside[3], inside[9, 4, 4] = True, True
    lattice = Lattice(np.ones(inside.shape, bool), (1, 1, 1))
    band = Band(lattice.flatten(np.uint8(1 + inside)), lattice, 2, 2, touching=True)
    geometry = Geometry(band, keeps_sheets=True)
    differences = geometry.differences(band.stepped(0.5))
    *sheet, speck = geometry.curvature(geometry.bends(1 / geometry.slopes(differences)[1], differences))[band.inside]
    np.testing.assert_allclose(sheet, 0, atol=1e-6)
    assert speck < -2


@pytest.mark.parametrize("power", [None, 2.5], ids=["A 29 and 30", "B 42 and 47"])
def test_constants_and_field_are_the_papers(power):
    weights = np.array([PHI <= 0, PHI > 0]).reshape(2, -1) * (random_values(3).ravel() ** power if power else 1)
    values, b = IMAGE.ravel(), GAIN.ravel()
    model = block_of(IMAGE, MEANS, FIELD).problem.model
    evidence = Evidence(weights.astype(np.float32), values[None, None])
    found = update(model, SAMPLE, evidence, UpdateRule(0, WIDTH, robust=False, clustering=True, exact=True))
    c = weights @ (K @ b * values) / (weights @ (K @ b**2))
    field = K @ (values * (c @ weights)) / (K @ (c**2 @ weights))
    # The papers leave the scale between c and b open. Our b averages 1.
    np.testing.assert_allclose(found.mixture.means[:, 0], c * field.mean(), rtol=1e-4)
    np.testing.assert_allclose(1 + found.field.values.ravel(), field / field.mean(), rtol=1e-4)


def test_an_additive_field_is_the_local_mean_of_the_residual():
    weights, values = np.float32([PHI <= 0, PHI > 0]).reshape(2, -1), IMAGE.ravel()
    model = block_of(IMAGE, MEANS, Field.flat(SAMPLE.nodes, 0, [1])).problem.model
    found = update(
        model, SAMPLE, Evidence(weights, values[None, None]), UpdateRule(0, WIDTH, False, clustering=True, exact=True)
    )
    field = K @ (values - (weights @ values / weights.sum(axis=1)) @ weights)
    np.testing.assert_allclose(found.field.values.ravel(), field - field.mean(), atol=1e-5)


def test_the_blurred_force_is_the_gradient_of_its_energy():
    means, variance = [0.1, 0.5, 0.9], 0.5
    data = block_of(IMAGE, means, blur=(variance,) * 3)
    band = whole_band(data, np.ones(SHAPE, np.uint8), count=3)
    energy, phi = BlurredFit(data, band), np.array([PHI, random_values(4, -1.5, 1.5)])

    def misfit(inside):
        regions = means[0] + inside[0] * (means[1] - means[0])
        regions += inside[1] * (means[2] - regions)
        for axis in range(3):
            regions = ndimage.convolve1d(regions, [variance / 2, 1 - variance, variance / 2], axis, mode="nearest")
        return np.square(IMAGE - regions).sum()

    assert energy.assess(band.front(phi.ravel())).costs[data.lattice.usable].sum() == pytest.approx(
        misfit(occupancy(phi)), rel=1e-4
    )
    # The force is on the occupancy, in units of the contrast across the boundary, which may be hidden or mixed.
    step = np.array([0.4 * (1 - occupancy(phi[1])), 0.8 - 0.4 * occupancy(phi[0])])
    expected = -numerical_gradient(misfit, occupancy(phi)) / (2 * step)
    found = (energy.force(phi.ravel()) * energy.contrast).reshape(phi.shape)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(("m", "p", "q"), [(2, 1, 0), (2, 1, 2), (3, 2, 1)])
def test_the_fuzzy_force_is_equations_32_and_57_to_59(m, p, q):
    data = block_of(IMAGE, MEANS, FIELD, method="fuzzy", fuzziness=m, membership_power=p, spatial_power=q)
    band, errors = whole_band(data), local_errors()
    u = errors ** (-1 / (m - 1))
    u /= u.sum(axis=0)
    h = np.array([ndimage.uniform_filter(each.reshape(SHAPE), 3, mode="nearest").ravel() * 27 for each in u])
    u = u**p * h**q / (u**p * h**q).sum(axis=0)
    outside, inside = u**m * errors
    energy = FuzzyClustering(data, band)
    np.testing.assert_allclose(energy.force(PHI) * 2 * (inside + outside), inside - outside, atol=1e-5)
    weights = data.lattice.unflatten(energy.assess(band.front(PHI.ravel())).weights)
    np.testing.assert_allclose(weights.ravel(), np.where(PHI.ravel() > 0, u[1], u[0]) ** m, atol=1e-4)


def test_the_spatial_filters_agree_with_scipy():
    picture = np.random.default_rng(5).random((40, 41)).astype(np.float32)
    lattice = Lattice(np.ones((1, *picture.shape), bool), (np.inf, 1, 1))
    flat, inner = lattice.flatten(picture[None, None]), np.s_[3:-3, 3:-3]
    expected = {
        "mean": (ndimage.uniform_filter(picture, 3), 1e-6),
        "median": (ndimage.median_filter(picture, 3), 0),
        "gaussian": (ndimage.gaussian_filter(picture, 1), 0.03),
        "wiener": (signal.wiener(picture, 3), 0.03),  # SciPy's noise level also sees its padding of zeros
    }
    for kind, (filtered, tolerance) in expected.items():
        np.testing.assert_allclose(
            lattice.unflatten(pooled(flat, lattice, kind))[0, 0][inner], filtered[inner], atol=tolerance
        )


def test_the_median_prefilter_is_exact_in_3d():
    lattice = Lattice(np.ones(SHAPE, bool), (1, 1, 1))
    found = lattice.unflatten(median_filter(lattice.flatten(IMAGE), lattice))
    np.testing.assert_array_equal(found[INNER], ndimage.median_filter(IMAGE, 3)[INNER])
