"""Labels and posteriors under the Potts prior (Liang and Liu, equations 5 to 7 and 10 to 13)."""

from __future__ import annotations

import numpy as np

from ..model.mixture import cheapest
from ..voxels.lattice import Lattice, pick

POTTS = 0.3  # the usual weight: light, since the denoising has done most of its work


class Potts:
    """The prior at some voxels of a lattice. Each neighbour with another label costs `weight` over its distance."""

    def __init__(self, lattice: Lattice, voxels: np.ndarray, weight: float) -> None:
        self.voxels = voxels
        self._neighbours = lattice.neighbours(voxels)
        self._weights = [np.float32(weight / spacing) for spacing in lattice.spacing]

    def costs(self, labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Labels × voxels: the sum of clique potentials if the voxel took that label (equation 6).

        Labels of one class, as `classes` gives them, are alike.
        """
        around = pick(labels, self._neighbours)
        costs = np.zeros((len(classes), len(self.voxels)), np.float32)
        for own, cost in zip(classes, costs, strict=True):
            unlike = (around > 0).view(np.uint8)
            for alike in np.flatnonzero(classes == own).tolist():
                unlike -= (around == alike + 1).view(np.uint8)
            for axis, weight in enumerate(self._weights):
                cost += (unlike[2 * axis] + unlike[2 * axis + 1]) * weight
        return costs


class MapLabeller:
    """Iterated conditional modes for equation 10, on the two colours of a chessboard in turn, so the energy falls."""

    def __init__(self, lattice: Lattice, voxels: np.ndarray, weight: float, parity: int = 0) -> None:
        black = (np.sum(np.unravel_index(voxels, lattice.shape), axis=0) + parity) & 1
        self._colours = [np.flatnonzero(black == colour) for colour in (0, 1)]
        self._priors = [Potts(lattice, voxels[chosen], weight) for chosen in self._colours]

    def improve(self, labels: np.ndarray, costs: np.ndarray, classes: np.ndarray, sweeps: int) -> None:
        """Changes `labels` in place. `costs` is the likelihood energy, labels × voxels."""
        halves = [pick(costs, chosen) for chosen in self._colours]
        for _ in range(sweeps):
            changed = False
            for prior, half in zip(self._priors, halves, strict=True):
                best = cheapest(half + prior.costs(labels, classes))
                changed |= not np.array_equal(best, pick(labels, prior.voxels))
                labels[prior.voxels] = best
            if not changed:
                break


def posteriors(energies: np.ndarray) -> np.ndarray:
    """Equations 11 to 13, from the likelihood and clique energies together."""
    shares = np.exp(np.clip(energies.min(axis=0) - energies, -40, 0))  # tinier numbers are slow, and mean nothing
    return np.divide(shares, shares.sum(axis=0), out=shares)
