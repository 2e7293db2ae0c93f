"""The one evolution: a data force, a length term and a distance term (Liang and Liu, equations 25 to 28)."""

from __future__ import annotations

import numpy as np

from ..model.problem import BlockData
from ..voxels.lattice import pick
from .band import Front
from .energy import DataTerm
from .geometry import F, Geometry

NOISE_POWER = 1.15  # the length weight grows with this power of noise over contrast
_HELD = 0.1  # how near the band's outermost layer may come to zero
_RIPPLE = 12.5  # how fast the length term's force rises on the finest ripple, which bounds a stable step
_STEP = 0.95  # of the largest stable one
_MOMENTUM, _MOST_MOMENTUM = 0.8, 0.75  # for each voxel of the smoothing's reach, whose slower modes it speeds up
_STALE, _MOST_STALE_STEPS = 0.6, 3  # the share of the data force that may give way before it is computed again
_PRESSING = 0.02  # of the nodes, at the band's edge: with more, the boundary has been stopped there
_DEBLURRING, _WIDEST_BLUR = 0.35, 1.5  # the length weight for each squared voxel of blur, up to this many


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
    if kind == "single-well":
        return single
    return np.where(slope < 1, (1 - np.cos(2 * np.pi * slope)) / (2 * np.pi) ** 2, single)


def diffusivity(slope: np.ndarray, kind: str) -> np.ndarray:
    """p′(s) / s."""
    if kind == "single-well":
        return 1 - 1 / slope
    return (np.sin(F(2 * np.pi) * np.clip(slope, 0, 1)) * F(0.5 / np.pi) + np.clip(slope - 1, 0, np.inf)) / slope


class Evolution:
    """Moves a front in place. Painted seeds stay."""

    def __init__(self, data: BlockData, energy: DataTerm, front: Front) -> None:
        recipe, band = data.problem.recipe, energy.band
        self._geometry, self._energy, self._front = Geometry(band, energy.pins_boundary), energy, front
        self._free = None if data.seeds is None else pick(data.seeds, band.voxels) == 0
        self._delta, self._potential = (recipe.delta, recipe.delta_width), recipe.potential
        self._keep, self._reach = F(recipe.keep_curvature), recipe.curvature_reach
        self._distance = F(recipe.distance_weight)
        if not recipe.time_step:
            self._length = _length_weights(data, energy)
            self._rate = F(_STEP) / (F(energy.stiffness) + F(_RIPPLE) * self._length)
            self._momentum, limit = F(min(_MOMENTUM * self._reach, _MOST_MOMENTUM)), 3.0
        else:
            # Equation 28 as printed: on intensities of 0 to 255, and with e₁ − e₂, which is twice our force.
            unit = 2 * energy.contrast**2
            self._length = F(recipe.length_weight) / unit
            self._rate = F(recipe.time_step * delta_peak(*self._delta) * 255**2) * unit
            self._distance, self._momentum, limit = self._distance * F(recipe.time_step), F(0), 1e9
        # A force that pins the boundary is costly, and changes slowly beside the smoothing, which bounds the step.
        self._steps, self._refresh = 0, 1
        if energy.pins_boundary and not recipe.time_step:
            giving_way = energy.stiffness * self._rate.max(initial=1e-3)
            self._refresh = int(np.clip(_STALE / giving_way, 1, _MOST_STALE_STEPS))
        self._lowest = np.where(band.outermost & band.inside, F(_HELD), F(-limit))
        self._highest = np.where(band.outermost & ~band.inside, F(-_HELD), F(limit))

    def _shape_terms(self) -> tuple[np.ndarray, np.ndarray]:
        """The curvature, and div(p′(s)/s ∇φ)."""
        geometry = self._geometry
        differences = geometry.differences(self._front.phi)
        slope, spatial_slope = geometry.slopes(differences)
        bends = geometry.bends(1 / spatial_slope, differences)
        curvature = geometry.curvature(bends)
        if self._potential == "single-well" and slope is spatial_slope:  # its term is ∇²φ less what is at hand
            return curvature, differences.sum(axis=0) - F(0.5) * bends.sum(axis=0)
        return curvature, F(0.5) * geometry.bends(diffusivity(slope, self._potential), differences).sum(axis=0)

    def step(self) -> float:
        """One step of equation 28. Returns the RMS change within a voxel of the boundary."""
        phi, velocity = self._front.phi, self._front.velocity
        if self._steps % self._refresh == 0:
            near = self._near = delta(phi, *self._delta)
            self._force = near * self._energy.force(phi)
            self._local_mean = self._geometry.averaging(near * near, self._reach) if self._keep else None
        self._steps += 1
        change, distance_flow = self._shape_terms()
        if self._local_mean:
            # Only a curvature that differs from its surroundings is noise. A small hole has the same all round.
            change -= self._keep * self._local_mean(change)
        change *= self._length
        # Where the force pins the boundary, every level is smoothed, and the outer ones steady the zero level.
        if not self._energy.pins_boundary:
            change *= self._near
        change += self._force
        change *= self._rate
        change += self._distance * distance_flow
        velocity *= self._momentum
        velocity += change
        if self._free is not None:
            velocity *= self._free
        before = np.clip(phi, -1, 1)
        phi += velocity
        np.minimum(np.maximum(phi, self._lowest, out=phi), self._highest, out=phi)

        # A mean, in place of the RMS, would overlook a small hole that is still opening.
        after = np.clip(phi, -1, 1)
        zone = max(np.count_nonzero(np.abs(after) < 1), np.sqrt(len(phi)))
        after -= before
        return float(np.sqrt(np.square(after, out=after).sum() / zone))

    def held_back(self) -> bool:
        """Whether the boundary presses against the band's edge, where it has stopped without settling."""
        band = self._energy.band
        at_the_edge = band.outermost & (np.abs(self._front.phi) <= F(_HELD))
        return bool(np.count_nonzero(at_the_edge) > _PRESSING * len(band))

    def regularisation(self) -> np.ndarray:
        """ν δ(φ) |∇φ| + μ p(|∇φ|) at each node (equation 27), in the engine's squared intensities."""
        phi, peak = self._front.phi, F(delta_peak(*self._delta))
        slope, spatial_slope = self._geometry.slopes(self._geometry.differences(phi))
        length = (1 - self._keep) * self._length * delta(phi, *self._delta) * spatial_slope
        distance = self._distance / self._rate * potential(slope, self._potential)
        return (length + distance) * (2 * peak) * self._energy.contrast**2


def _length_weights(data: BlockData, energy: DataTerm) -> np.ndarray:
    """The setting holds for the weakest boundary. One with more contrast, or less noise, needs less."""
    problem, contrast = data.problem, energy.contrast
    weight, least = F(problem.recipe.length_weight), 0.0
    if energy.pins_boundary:
        contrast = contrast / pick(data.noise_ratio, energy.band.voxels)
        least = min(float(weight), least_length_weight(problem.blur))
    weakest = F(np.hypot(problem.contrast, problem.noise / 4))
    return np.clip(weight * np.exp(F(NOISE_POWER) * np.log(weakest / contrast)), least, 2 * weight)


def least_length_weight(blur: tuple[float, ...]) -> float:
    """No real edge is exactly the model's. Undoing a blur turns the difference into speckle, however low the noise."""
    return _DEBLURRING * min(sum(blur) / len(blur), _WIDEST_BLUR)
