"""Our data term: the scan is compared with the regions as the scanner would have blurred them."""

from __future__ import annotations

import math

import numpy as np

from ..model.problem import BlockData
from ..voxels.lattice import pick
from .band import Band, Front
from .energy import Assessment, DataTerm
from .geometry import F

_SHARPNESS = 2.7  # the occupancy then blurs about as much as a voxel's own width does
_PURE = 1.0  # voxels this far from every boundary count for the constants and the field
_START_SLOPE = 2.5  # voxels over which a typical edge would climb its whole contrast
_START_MIX = 0.6  # how far an outer node starts from its intensity's depth towards its distance
_LEAST_DEPTH = 0.02  # so that every node starts with its label's sign
_LAYER = 0.9  # voxels between a node and its nearest neighbour towards a boundary, which is seldom square to an axis
_VOXEL = 0.15  # the variance that a voxel's own width adds to the blur, taken twice
_BESIDE_STRONGER = 0.1  # of a stronger edge's squared step, by which the force on a faint boundary is damped
_NOISE_MARGIN = 1.4  # the noise's variance is an estimate
_RESOLVED = 0.3  # of the model's own error: a smaller movement means nothing
_OWN_INTENSITY = 0.7  # of a voxel's misfit, in its fraction


def occupancy(phi: np.ndarray) -> np.ndarray:
    """The share of a voxel that lies inside. It lacks the long tails of equation 22, which tint whole classes."""
    return F(0.5) + F(0.5) * np.tanh(phi * F(_SHARPNESS))


def start_within_voxels(data: BlockData, band: Band, denoised: np.ndarray) -> np.ndarray:
    """Functions with the labels' signs, whose zeros lie where the denoised scan is half-way between the classes."""
    levels = data.problem.model.mixture.levels
    low = pick(levels, band.under)
    step = pick(levels, band.owner) - low
    position = ((pick(denoised, band.voxels) - low) * step).sum(axis=0) / (np.square(step).sum(axis=0) + F(1e-12))
    sign = band.stepped(1)
    depth = np.clip((position - F(0.5)) * sign * F(_START_SLOPE), _LEAST_DEPTH, 1)
    # Further out the scan is flat, and the distance has to come from the neighbours.
    further = np.clip(band.around(depth + band.clear * F(2)).min(axis=0) + F(_LAYER), 0, 2)
    return sign * (depth + band.clear * F(_START_MIX) * (further - depth))


class BlurredFit(DataTerm):
    """Σ |I/b − G ∗ Σₖ cₖ Mₖ|². With no blur G and a sharp Mₖ it is equation 24 for a field that is smooth already."""

    pins_boundary = True

    def __init__(self, data: BlockData, band: Band) -> None:
        super().__init__(data, band)
        problem = data.problem
        self.stiffness = 1 / math.sqrt(2 * math.pi * (2 * min(problem.blur) + _VOXEL))
        # The gradient is G ∗ (I − G ∗ model) = G ∗ I − G ∗ G ∗ model: one blur a step, not two.
        self._twice = [2 * variance for variance in problem.blur]
        self._target = pick(data.lattice.blur(data.within_classes(), problem.blur), band.voxels)
        self._base = pick(self.levels, band.front(band.stepped(1)).base())
        self._direction = self.step / (self.contrast**2 + F(_BESIDE_STRONGER) * self._stronger_nearby())
        # The share of white noise's variance that the blur lets through.
        passed = math.prod((1 + 4 * math.pi * variance) ** -0.5 for variance in problem.blur)
        local = pick(data.noise_ratio, band.voxels)
        self._noise_misfit = (
            passed * problem.noise**2 * float(np.square(self._direction * local).sum()) / max(len(band), 1)
        )
        self._prior, self._misfit = self.prior_force(), np.zeros(len(band), F)

    def _stronger_nearby(self) -> np.ndarray:
        """The squared excess of the largest step near each node over its own.

        The least misfit of a strong edge would outweigh a faint boundary beside it, and draw it along as a rim.
        """
        lattice, labels = self.data.lattice, self.band.labels
        if self.levels.shape[1] <= 3:
            return np.zeros_like(self.contrast)
        radii = [1 + round(variance**0.5) for variance in self.data.problem.blur]
        darkest, brightest = (
            pick(self.levels, pick(each, self.band.voxels)) for each in lattice.box_range(labels, radii)
        )
        return np.square(np.clip(np.linalg.norm(brightest - darkest, axis=0) - self.contrast, 0, np.inf))

    def _regions(self, phi: np.ndarray) -> np.ndarray:
        """Σₖ cₖ Mₖ."""
        image, inside = self._base.copy(), occupancy(phi)
        for label, nodes in self.band.parts:
            voxels = self.band.voxels[nodes]
            for channel, level in zip(image, self.levels[:, label], strict=True):
                beneath = pick(channel, voxels)
                channel[voxels] = beneath + inside[nodes] * (level - beneath)
        return image

    def force(self, phi: np.ndarray) -> np.ndarray:
        residual = self._target - pick(self.data.lattice.blur(self._regions(phi), self._twice), self.band.voxels)
        self._misfit = np.einsum("cn,cn->n", residual, self._direction)
        return np.clip(self._misfit, -2, 2) + self._prior

    def precision(self) -> float:
        """What noise does not explain of the misfit is the model's own error. Further steps would only fit that."""
        unexplained = float(np.square(self._misfit).mean()) - _NOISE_MARGIN * self._noise_misfit
        return _RESOLVED * math.sqrt(max(unexplained, 0))

    def fractions(self, phi: np.ndarray) -> np.ndarray:
        """The occupancy is the smoothest answer and the voxel's own intensity the noisiest. Between them is best."""
        return occupancy(phi) + F(_OWN_INTENSITY) * self._misfit

    def assess(self, front: Front) -> Assessment:
        """Voxels clear of every boundary count, without what the blur brings them from other classes."""
        residual = self.data.within_classes()
        residual -= self.data.lattice.blur(self._regions(front.phi), self.data.problem.blur)
        weights = self.data.lattice.usable.astype(F)
        weights[front.voxels[np.abs(front.phi) < _PURE]] = 0
        costs = np.einsum("cn,cn->n", residual, residual)
        return Assessment(weights, np.add(residual, pick(self.levels, front.labels), out=residual), costs)
