"""Slopes, divergence and curvature of the functions on a band."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..voxels.lattice import pick
from .band import Band

SOFTEN = 0.2  # added to |∇φ|², so that the flow is defined where φ is flat
_PASS = 0.3  # the variance of one step of diffusion, which is stable below a third
F = np.float32


class Geometry:
    """Derivatives on a band. At the band's edge the slope is one-sided, and there is no bend along that axis."""

    def __init__(self, band: Band, keeps_sheets: bool = False) -> None:
        self.band = band
        both = band.linked[::2] & band.linked[1::2]
        self._averaging = 1 - both * F(0.5)
        self._bending = both * F(0.5)
        # φ counts voxels, so that thick slices are resolved like thin ones. Area is measured in space.
        self._metric = np.array([[spacing**-2] for spacing in band.lattice.spacing], F)
        self._bending *= self._metric
        if keeps_sheets:  # across a wall or a gap of one voxel, φ has a ridge, though both faces are flat
            crossings = self._by_axis(band.around(band.inside) != band.inside).sum(axis=1, dtype=np.uint8)
            self._bending *= (crossings < 2) | (crossings.sum(axis=0, dtype=np.uint8) > 2)
        self._whole = self._bending.sum(axis=0) * (2 / self._metric.sum())

    def differences(self, phi: np.ndarray) -> np.ndarray:
        differences = self.band.around(phi)
        differences -= phi
        return differences

    def slopes(self, differences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """|∇φ| per voxel, and per unit of length."""
        squares = np.einsum("asn,asn->an", *[self._by_axis(differences)] * 2)
        squares *= self._averaging
        slope = np.sqrt(squares.sum(axis=0) + F(SOFTEN))
        if self._metric.min() == 1:
            return slope, slope
        return slope, np.sqrt((squares * self._metric).sum(axis=0) + F(SOFTEN))

    def bends(self, rate: np.ndarray, differences: np.ndarray) -> np.ndarray:
        """Twice div(rate ∇φ), axis by axis."""
        bends = np.empty((len(self._metric), len(rate)), F)
        by_axis = map(self._by_axis, (self.band.neighbours, differences))
        for bend, neighbours, along in zip(bends, *by_axis, strict=True):
            fluxes = pick(rate, neighbours)
            fluxes += rate
            np.einsum("sn,sn->n", fluxes, along, out=bend)
        return bends

    def curvature(self, bends: np.ndarray) -> np.ndarray:
        """div(∇φ / |∇φ|), from the bends at the rate 1 / |∇φ|."""
        return np.einsum("an,an->n", bends, self._bending)

    def averaging(self, weights: np.ndarray, reach: float) -> Callable[[np.ndarray], np.ndarray]:
        """A weighted Gaussian average of curvature along the band, by steps of diffusion.

        A node at the band's edge bends along fewer axes, and so gives and gets only its share.
        """
        passes = math.ceil(reach**2 / _PASS)
        shares = np.repeat(self._metric, 2) * F(reach**2 / passes / 2)

        def spread(values: np.ndarray) -> np.ndarray:
            for _ in range(passes):
                values = np.einsum("s,sn->n", shares, self.band.around(values)) + (1 - shares.sum()) * values
            return values

        scale = self._whole / (spread(self._whole * weights) + F(1e-12))
        return lambda curvature: scale * spread(curvature * weights)

    def _by_axis(self, sides: np.ndarray) -> np.ndarray:
        return sides.reshape(len(self._metric), 2, -1)
