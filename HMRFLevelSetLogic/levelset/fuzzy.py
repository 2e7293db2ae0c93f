"""Choudhry and Kapoor's local clustering, weighted by fuzzy memberships, with a spatial vote."""

from __future__ import annotations

import itertools

import numpy as np

from ..model.kmeans import memberships
from ..prepare.sample import THICK
from ..voxels.lattice import Lattice, pick
from .band import Front
from .clustering import LocalClustering
from .energy import Assessment


def median_filter(values: np.ndarray, lattice: Lattice) -> np.ndarray:
    """The median of each usable voxel's 3 × 3 (× 3) window (section 3.1). An unusable neighbour repeats the centre."""
    steps = [step for step, spacing in zip(lattice.steps, lattice.spacing, strict=True) if spacing < THICK]
    offsets = np.array(list(itertools.product((-1, 0, 1), repeat=len(steps)))) @ steps
    result, every = values.copy(), np.flatnonzero(lattice.usable)
    for first in range(0, len(every), 8192):
        voxels = every[first : first + 8192]
        window = voxels[:, None] + offsets
        np.copyto(window, voxels[:, None], where=~pick(lattice.usable, window))
        result[..., voxels] = np.sort(pick(values, window), axis=-1)[..., len(offsets) // 2]
    return result


def pooled(shares: np.ndarray, lattice: Lattice, kind: str) -> np.ndarray:
    """hᵢ of equation 58, up to a factor, or its three variants. `shares` is classes × voxels."""

    def mean(values: np.ndarray) -> np.ndarray:
        return lattice.blur(values.copy(), [2 / 3 * (spacing < THICK) for spacing in lattice.spacing], stride=2 / 3)

    if kind == "median":
        return median_filter(shares, lattice)
    if kind == "gaussian":
        return lattice.blur(shares.copy(), lattice.isotropic(1.0))
    local = mean(shares)
    if kind == "mean":
        return local
    variance = np.maximum(mean(shares**2) - local**2, np.float32(1e-12))
    noise = variance[:, lattice.usable].mean(axis=1, keepdims=True) if lattice.usable.any() else 0
    return local + np.clip(1 - noise / variance, 0, 1) * (shares - local)


class FuzzyClustering(LocalClustering):
    def _fitting_force(self) -> np.ndarray:
        recipe, band = self.data.problem.recipe, self.band
        every = [self.errors(np.array([label])) for label in range(1, self.levels.shape[1])]
        errors = np.array(every) + np.float32(1e-8)
        shares = memberships(errors, recipe.fuzziness)
        if recipe.spatial_power:  # equation 59, in logarithms: high powers underflow
            votes = np.clip(pooled(shares, self.data.lattice, recipe.spatial_filter), 1e-6, 1)
            logs = recipe.membership_power * np.log(np.clip(shares, 1e-20, 1))
            logs += recipe.spatial_power * np.log(votes)
            shares = np.exp(np.clip(logs - logs.max(axis=0), -60 / recipe.fuzziness, 0))
            shares /= shares.sum(axis=0)
        self._weights = shares**recipe.fuzziness
        self._costs = self._weights * errors
        # Equation 32, whose sign is right: uᵐe is largest for the class that fits best. Its size falls to nothing at a
        # class's mean, so it is normalised before it meets the length term.
        own, other = (_of_label(self._costs, labels, band.voxels) for labels in (band.owner, band.under))
        return (own - other) / (2 * (own + other) + np.float32(1e-36))

    def assess(self, front: Front) -> Assessment:
        """uᵐM, for equations 42 and 47."""
        voxels, labels = np.arange(len(front.labels)), np.maximum(front.labels, 1)
        weights, costs = (_of_label(each, labels, voxels) for each in (self._weights, self._costs))
        return Assessment(weights * self.data.lattice.usable, self.data.values, costs)


def _of_label(values: np.ndarray, labels: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    return pick(values.ravel(), (labels.astype(int) - 1) * values.shape[1] + voxels)
