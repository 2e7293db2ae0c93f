"""Stage one at full resolution: the labels of one block under the fitted model."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..model.problem import BlockData, Problem
from ..prepare.denoise import denoise
from ..voxels.lattice import pick
from .potts import MapLabeller, Potts, posteriors
from .rims import find_rims

_SWEEPS = 4


class Labelling(NamedTuple):
    labels: np.ndarray
    denoised: np.ndarray


def label_block(data: BlockData) -> Labelling:
    """The MAP labels of equation 10."""
    problem, lattice, mixture = data.problem, data.lattice, data.problem.model.mixture
    values = _denoised(data)
    labels, margin = nearest_labels(data, values)
    weight = problem.recipe.potts_weight
    # Only where the neighbours could outweigh the likelihood is there anything to decide.
    voxels = np.flatnonzero((margin < 2 * weight * sum(1 / spacing for spacing in lattice.spacing)) & lattice.usable)
    labeller = MapLabeller(lattice, voxels, weight, parity=sum(part.start for part in data.region))
    labeller.improve(labels, _costs(data, values, voxels), mixture.classes, _SWEEPS)
    if has_rims(problem):
        voxels, sides = find_rims(labels, values, data)
        labels[voxels] = sides
    return Labelling(data.with_seeds(labels), values)


def nearest_labels(data: BlockData, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The most likely label of each usable voxel, and by how much it beats the next."""
    mixture, priors = data.problem.model.mixture, data.priors()
    labels = np.zeros(values.shape[1], np.uint8)
    least, second = np.full((2, values.shape[1]), np.inf, np.float32)
    for k in range(len(mixture)):
        cost = mixture.cost(k, values, _shared_sd(data.problem))
        if priors is not None:
            cost += priors[mixture.maps[k]]
        np.maximum(labels, (cost < least).view(np.uint8) * np.uint8(k + 1), out=labels)
        np.minimum(second, np.maximum(cost, least), out=second)
        np.minimum(least, cost, out=least)
    return labels * data.lattice.usable, np.subtract(second, least, out=second)


def block_posteriors(data: BlockData, labels: np.ndarray) -> np.ndarray:
    """Equation 11 given these labels: components × voxels, and 0 where a voxel is not usable."""
    problem, mixture = data.problem, data.problem.model.mixture
    values, voxels = _denoised(data), np.flatnonzero(data.lattice.usable)
    energies = _costs(data, values, voxels)
    energies += Potts(data.lattice, voxels, problem.recipe.potts_weight).costs(labels, mixture.classes)
    if has_rims(problem):
        nearest = nearest_labels(data, values)[0]
        rims = find_rims(nearest, values, data)[0]
        energies[nearest[rims] - 1, np.searchsorted(voxels, rims)] = np.inf
    shares = np.zeros((len(mixture), len(labels)), np.float32)
    shares[:, voxels] = posteriors(energies)
    return shares


def has_rims(problem: Problem) -> bool:
    return problem.recipe.mixed_voxels and problem.recipe.false_rims and len(problem.model.mixture) > 2


def _denoised(data: BlockData) -> np.ndarray:
    problem = data.problem
    noise = problem.noise * problem.recipe.denoising
    return denoise(data.values, data.lattice, noise, data.noise_ratio, problem.contrast)


def _costs(data: BlockData, values: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    return data.problem.model.mixture.costs(pick(values, voxels), _shared_sd(data.problem), data.priors(voxels))


def _shared_sd(problem: Problem) -> float | None:
    return problem.shared_sd if problem.recipe.mixed_voxels else None
