"""Stage one at full resolution: the labels of one block under the fitted model."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..job import BlockData, Job
from ..lattice import pick
from ..prepare.denoise import denoise
from .potts import MapLabeller, Potts, posteriors
from .rims import find_rims

_SWEEPS = 4


class Labelling(NamedTuple):
    labels: np.ndarray
    denoised: np.ndarray


def label_block(data: BlockData) -> Labelling:
    """The MAP labels of equation 10."""
    job, lattice, mixture = data.job, data.lattice, data.job.model.mixture
    values = _denoised(data)
    labels, margin = nearest_labels(data, values)
    weight = job.settings.potts_weight or 0
    # Only where the neighbours could outweigh the likelihood is there anything to decide.
    voxels = np.flatnonzero((margin < 2 * weight * sum(1 / spacing for spacing in lattice.spacing)) & lattice.usable)
    labeller = MapLabeller(lattice, voxels, weight, parity=sum(part.start for part in data.region))
    labeller.improve(labels, _costs(data, values, voxels), mixture.classes, _SWEEPS)
    if has_rims(job):
        voxels, sides = find_rims(labels, values, data)
        labels[voxels] = sides
    return Labelling(data.with_seeds(labels), values)


def nearest_labels(data: BlockData, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The most likely label of each usable voxel, and by how much it beats the next."""
    mixture = data.job.model.mixture
    labels = np.zeros(values.shape[1], np.uint8)
    least, second = np.full((2, values.shape[1]), np.inf, np.float32)
    for k in range(len(mixture)):
        cost = mixture.cost(k, values, _shared_sd(data.job))
        if data.priors is not None:
            cost += data.priors[mixture.classes[k]]
        np.maximum(labels, (cost < least).view(np.uint8) * np.uint8(k + 1), out=labels)
        np.minimum(second, np.maximum(cost, least), out=second)
        np.minimum(least, cost, out=least)
    return labels * data.lattice.usable, np.subtract(second, least, out=second)


def block_posteriors(data: BlockData, labels: np.ndarray) -> np.ndarray:
    """Equation 11 given these labels: components × voxels, and 0 where a voxel is not usable."""
    job, mixture = data.job, data.job.model.mixture
    values, voxels = _denoised(data), np.flatnonzero(data.lattice.usable)
    energies = _costs(data, values, voxels)
    energies += Potts(data.lattice, voxels, job.settings.potts_weight or 0).costs(labels, mixture.classes)
    if has_rims(job):
        nearest = nearest_labels(data, values)[0]
        rims = find_rims(nearest, values, data)[0]
        energies[nearest[rims] - 1, np.searchsorted(voxels, rims)] = np.inf
    shares = np.zeros((len(mixture), len(labels)), np.float32)
    shares[:, voxels] = posteriors(energies)
    return shares


def has_rims(job: Job) -> bool:
    """Between CSF and white matter there mostly is grey matter, even where it is too thin to show a plateau."""
    return job.settings.mixed_voxels and len(job.model.mixture) > 2 and not job.settings.anatomy.startswith("brain")


def _denoised(data: BlockData) -> np.ndarray:
    job = data.job
    return denoise(data.values, data.lattice, job.noise * job.settings.denoising, job.contrast)


def _costs(data: BlockData, values: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    priors = None if data.priors is None else pick(data.priors, voxels)
    return data.job.model.mixture.costs(pick(values, voxels), _shared_sd(data.job), priors)


def _shared_sd(job: Job) -> float | None:
    """The noise that denoising leaves, and a little for what the model leaves out."""
    if not job.settings.mixed_voxels:
        return None
    return float(np.hypot(job.noise / (1 + job.settings.denoising), 0.08 * job.contrast))
