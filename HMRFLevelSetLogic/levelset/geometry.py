"""Slopes, divergence and curvature of the functions on a band."""

from __future__ import annotations

import math

import numpy as np

from .band import Band

SOFTEN = 0.2  # added to |∇φ|², so that the flow is defined where φ is flat
F = np.float32


class Geometry:
    """Derivatives on a band. At the band's edge the slope is one-sided, and there is no bend along that axis."""

    def __init__(self, band: Band) -> None:
        self.band = band
        both = band.linked[::2] & band.linked[1::2]
        self._averaging = 1 - both * F(0.5)
        self._bending = both * F(0.5)
        # φ counts voxels, so that thick slices are resolved like thin ones. Area is measured in space.
        self._metric = np.array([[spacing**-2] for spacing in band.lattice.spacing], F)
        self._bending *= self._metric
        self._whole = self._bending.sum(axis=0) * (2 / self._metric.sum())

    def differences(self, phi: np.ndarray) -> np.ndarray:
        differences = self.band.around(phi)
        differences -= phi
        return differences

    def slopes(self, differences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """|∇φ| per voxel, and per unit of length."""
        squares = np.einsum("asn,asn->an", *[differences.reshape(len(self._metric), 2, -1)] * 2)
        squares *= self._averaging
        slope = np.sqrt(squares.sum(axis=0) + F(SOFTEN))
        if self._metric.min() == 1:
            return slope, slope
        return slope, np.sqrt((squares * self._metric).sum(axis=0) + F(SOFTEN))

    def _fluxes(self, rate: np.ndarray, differences: np.ndarray) -> np.ndarray:
        fluxes = self.band.around(rate)
        fluxes += rate
        return np.multiply(fluxes, differences, out=fluxes)

    def divergence(self, rate: np.ndarray, differences: np.ndarray) -> np.ndarray:
        """div(rate ∇φ)."""
        return self._fluxes(rate, differences).sum(axis=0) * F(0.5)

    def curvature(self, slope: np.ndarray, differences: np.ndarray) -> np.ndarray:
        """div(∇φ / |∇φ|)."""
        fluxes = self._fluxes(1 / slope, differences)
        return np.einsum("an,an->n", fluxes[::2] + fluxes[1::2], self._bending)

    def usual_curvature(self, curvature: np.ndarray, weights: np.ndarray, reach: float) -> np.ndarray:
        """A weighted Gaussian average along the band, by steps of diffusion.

        A node at the band's edge bends along fewer axes, and so gives and gets only its share.
        """
        passes = math.ceil(reach**2 / 0.3)
        shares = np.repeat(self._metric, 2) * F(reach**2 / passes / 2)
        sums = []
        for each in (curvature * weights, self._whole * weights):
            for _ in range(passes):
                each = np.einsum("s,sn->n", shares, self.band.around(each)) + (1 - shares.sum()) * each
            sums.append(each)
        return self._whole * sums[0] / (sums[1] + F(1e-12))
