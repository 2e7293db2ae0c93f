"""Stage one against Liang and Liu's equations, worked out with loops."""

import itertools

import numpy as np
import pytest
from scipy.stats import norm
from tiny import SHAPE, VOXELS, face_neighbours, mixture_of, random_values, sample_of

from HMRFLevelSetLogic.hmrf import em
from HMRFLevelSetLogic.hmrf.potts import MapLabeller, Potts, posteriors
from HMRFLevelSetLogic.model.kmeans import Clustering
from HMRFLevelSetLogic.model.mixture import cheapest
from HMRFLevelSetLogic.model.update import Model, UpdateRule
from HMRFLevelSetLogic.voxels.lattice import Lattice

MEANS, SDS, SPACING = [0.2, 0.5, 0.8], [0.1, 0.2, 0.15], (2.5, 1, 1)
IMAGE, MIXTURE = random_values(), mixture_of(MEANS, SDS)
LATTICE = Lattice(np.ones(SHAPE, bool), SPACING)
ALL = np.flatnonzero(LATTICE.usable)
COSTS = MIXTURE.costs(IMAGE.reshape(1, -1), None)


def cliques(labels, voxel, label):
    """Equation 6, summed over a voxel's neighbours, each weighted by its nearness."""
    return sum(0.5 * (labels[other] != label) / SPACING[axis] for other, axis in face_neighbours(voxel))


def total_energy(labels):
    """Equation 10."""
    return sum(
        -norm.logpdf(IMAGE[v], MEANS[labels[v] - 1], SDS[labels[v] - 1]) + cliques(labels, v, labels[v]) / 2
        for v in VOXELS
    )


def bayes(labels):
    """Equations 11 to 13."""
    joint = [
        [norm.pdf(IMAGE[v], MEANS[k], SDS[k]) * np.exp(-cliques(labels, v, k + 1)) for v in VOXELS] for k in range(3)
    ]
    return np.array(joint) / np.sum(joint, axis=0)


def test_likelihood_energy_is_equation_9():
    expected = [(IMAGE.ravel() - mean) ** 2 / (2 * sd**2) + np.log(sd) for mean, sd in zip(MEANS, SDS, strict=True)]
    np.testing.assert_allclose(COSTS, expected, atol=1e-4)


def test_gaussians_of_one_class_add_up_to_equation_17():
    mixture = mixture_of(MEANS, SDS, classes=[0, 1, 1], sizes=[0.6, 0.1, 0.3])
    density = np.exp(-mixture.costs(IMAGE.reshape(1, -1), None))[1:].sum(axis=0) / np.sqrt(2 * np.pi)
    expected = 0.25 * norm.pdf(IMAGE, MEANS[1], SDS[1]) + 0.75 * norm.pdf(IMAGE, MEANS[2], SDS[2])
    np.testing.assert_allclose(density, expected.ravel(), rtol=1e-4)


def test_a_shared_deviation_puts_boundaries_half_way():
    values = np.array([[0.349, 0.351, 0.649, 0.651]], np.float32)
    assert cheapest(MIXTURE.costs(values, 0.1)).tolist() == [1, 2, 2, 3]


def test_posteriors_are_equations_11_to_13():
    labels = np.random.default_rng(1).integers(1, 4, SHAPE).astype(np.uint8)
    prior = Potts(LATTICE, ALL, 0.5).costs(LATTICE.flatten(labels), MIXTURE.classes)
    np.testing.assert_allclose(posteriors(COSTS + prior), bayes(labels), atol=1e-5)


def test_no_single_change_improves_the_map_labels():
    start = cheapest(COSTS).reshape(SHAPE)
    flat = LATTICE.flatten(start)
    MapLabeller(LATTICE, ALL, 0.5).improve(flat, COSTS, MIXTURE.classes, sweeps=20)
    labels = LATTICE.unflatten(flat)
    assert total_energy(labels) < total_energy(start)
    for n, voxel in enumerate(VOXELS):
        energies = [COSTS[k, n] + cliques(labels, voxel, k + 1) for k in range(3)]
        assert energies[labels[voxel] - 1] == pytest.approx(min(energies), abs=1e-5)


def test_one_em_iteration_is_equations_10_14_and_15():
    energies = []
    settings = em.Em(UpdateRule(0, 0, robust=False), False, 0.5, iterations=1, on_energy=energies.append)
    fit = settings.fit(Model(MIXTURE, None), sample_of(IMAGE, SPACING), 0.002)
    labels = fit.labels.reshape(SHAPE)
    shares, values = bayes(labels), IMAGE.ravel()
    means = shares @ values / shares.sum(axis=1)
    variances = (shares * (values - means[:, None]) ** 2).sum(axis=1) / shares.sum(axis=1)
    np.testing.assert_allclose(fit.model.mixture.means[:, 0], means, atol=1e-5)
    np.testing.assert_allclose(fit.model.mixture.sds[:, 0] ** 2, variances, rtol=1e-3)
    assert energies == [pytest.approx(total_energy(labels) / IMAGE.size - np.log(2 * np.pi) / 2, abs=1e-4)]


def test_k_means_finds_the_best_of_all_partitions():
    values = np.array([0.0, 0.04, 0.1, 0.42, 0.5, 0.55, 0.58, 0.9, 1.0])
    partitions = (np.split(values, cuts) for cuts in itertools.combinations(range(1, len(values)), 2))
    best = min(partitions, key=lambda parts: sum(part.var() * len(part) for part in parts))
    found = Clustering(values[None], np.ones(len(values))).kmeans(3)
    np.testing.assert_allclose(np.sort(found[:, 0]), [part.mean() for part in best])


def test_fuzzy_c_means_ends_at_its_fixed_point():
    values = np.array([0.0, 0.04, 0.1, 0.42, 0.5, 0.9, 1.0])
    means = Clustering(values[None], np.ones(len(values))).fuzzy_c_means(2)[:, 0]
    shares = 1 / (values - means[:, None]) ** 2
    weights = (shares / shares.sum(axis=0)) ** 2
    np.testing.assert_allclose(means, weights @ values / weights.sum(axis=1), atol=1e-6)
