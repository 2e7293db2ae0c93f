"""The one evolution: a data force, a length term and a distance term (paper A, equations 25 to 28)."""

from __future__ import annotations

import math

import numpy as np

from ..settings import Settings
from .band import Band, Front
from .energy import DataTerm

SOFTEN = 0.14  # added to |∇φ|², so that the flow is defined where φ is flat
MOMENTUM = 0.4
STEP = 0.75  # the share of the largest stable step that is taken
STIFF = 11.0  # how fast the length term's force rises on the finest ripple
F = np.float32


def delta(phi: np.ndarray, kind: str, width: float) -> np.ndarray:
    """The smoothed Dirac function, scaled to a peak of 1: equation 23, or Li et al.'s raised cosine."""
    scaled = phi * F(1 / width)
    if kind == "arctan":
        return 1 / (1 + scaled * scaled)
    return F(0.5) + F(0.5) * np.cos(F(np.pi) * np.clip(scaled, -1, 1))


def delta_peak(kind: str, width: float) -> float:
    return 1 / (np.pi * width) if kind == "arctan" else 1 / width


def potential(slope: np.ndarray, kind: str) -> np.ndarray:
    """p(s) of equation 26, or the double well of Li et al. 2010, which also rests where φ is flat."""
    single = np.square(slope - 1) / 2
    return (
        single
        if kind == "single-well"
        else np.where(slope < 1, (1 - np.cos(2 * np.pi * slope)) / (2 * np.pi) ** 2, single)
    )


def diffusivity(slope: np.ndarray, kind: str) -> np.ndarray:
    """p′(s) / s."""
    if kind == "single-well":
        return 1 - 1 / slope
    return (np.sin(F(2 * np.pi) * np.clip(slope, 0, 1)) * F(0.5 / np.pi) + np.clip(slope - 1, 0, np.inf)) / slope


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
        squares = np.einsum("asn,asn->an", *[differences.reshape(-1, 2, differences.shape[1])] * 2)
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


class Evolution:
    """`length_weights` is ν at each node, in the energy's unit. Nodes that are not `free` stay."""

    def __init__(
        self, band: Band, energy: DataTerm, settings: Settings, length_weights: np.ndarray, free: np.ndarray | None
    ) -> None:
        assert settings.delta and settings.delta_width and settings.potential and settings.distance_weight is not None
        self._geometry, self._energy, self._length, self._free = Geometry(band), energy, length_weights, free
        self._delta, self._potential = (settings.delta, settings.delta_width), settings.potential
        self._keep, self._distance, self._momentum = F(settings.keep_curvature or 0), F(settings.distance_weight), F(0)
        self._reach, self._limit = settings.curvature_reach or 0.5, np.inf
        if settings.time_step is None:
            self._rate = F(STEP) / (F(energy.stiffness) + F(STIFF) * length_weights)
            self._momentum, self._limit = F(MOMENTUM), 3.0
        else:
            # Equation 28 as printed, in which e₁ − e₂ is twice our force, on intensities of 0 to 255.
            self._rate = F(settings.time_step * delta_peak(*self._delta) * 2 * 255**2) * energy.contrast**2
            self._distance *= F(settings.time_step)

    def step(self, front: Front) -> None:
        """One step of equation 28, in place."""
        phi, velocity, geometry = front.phi, front.velocity, self._geometry
        differences = geometry.differences(phi)
        slope, spatial_slope = geometry.slopes(differences)
        near = delta(phi, *self._delta)
        smoothing = geometry.curvature(spatial_slope, differences)
        if self._keep:
            # Only a curvature that differs from its surroundings is noise. A small hole has the same all round.
            smoothing -= self._keep * geometry.usual_curvature(smoothing, near * near, self._reach)
        smoothing *= self._length
        force = self._energy.force(phi)
        # Where the force pins the boundary, every level is smoothed, and the outer ones steady the zero level.
        change = near * force + smoothing if self._energy.pins_boundary else near * (force + smoothing)
        change *= self._rate
        change += self._distance * geometry.divergence(diffusivity(slope, self._potential), differences)
        velocity *= self._momentum
        velocity += change
        if self._free is not None:
            velocity *= self._free
        phi += velocity
        np.clip(phi, -self._limit, self._limit, out=phi)

    def regularisation(self, phi: np.ndarray) -> np.ndarray:
        """ν δ(φ) |∇φ| + μ p(|∇φ|) at each node (equation 27), in the engine's squared intensities."""
        slope, spatial_slope = self._geometry.slopes(self._geometry.differences(phi))
        peak = F(delta_peak(*self._delta))
        length = (1 - self._keep) * self._length * peak * delta(phi, *self._delta) * spatial_slope
        return (
            (length + self._distance * peak / self._rate * potential(slope, self._potential))
            * 2
            * self._energy.contrast**2
        )
