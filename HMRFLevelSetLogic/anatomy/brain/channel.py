"""The tissues' intensities in one channel, as the fitted atlas shows them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...voxels.grid import Region, Voxels
from ..atlas.fit import Fit
from ..atlas.maps import Tissue
from ..atlas.warp import Shading
from ..intensities import Intensities
from ..sampling import Axes, Interpolated, Sampled, averaged, smoothed

_SUREST = 0.25  # the share of a tissue's nodes, by their prior, that give its level
_PUREST_FLUID = 0.15  # most CSF is mixed with brain, so its level is this quantile from the far end
_EVENEST = 0.005  # no real white matter varies by less than this share of its level
_GRAIN = 1.7  # millimetres; what is finer is noise
_T1_CORTEX = 0.94  # a T1's cortex is darker than this share of its white matter
_SUPPRESSED = 0.65  # a FLAIR's CSF is darker than this share of its cortex


class Levels(NamedTuple):
    csf: float
    cortex: float
    white: float
    deep_grey: float

    @property
    def weighting(self) -> str:
        """By the tissues' order of brightness: t1, t2 (proton density too) or flair."""
        if self.csf > self.cortex or self.hides_fluid:
            return "t2"
        return "flair" if self.cortex > _T1_CORTEX * self.white and self.csf < _SUPPRESSED * self.cortex else "t1"

    @property
    def hides_fluid(self) -> bool:
        """Whether CSF is nearer to the cortex than white matter is, as it can be in proton density."""
        return abs(self.csf - self.cortex) < self.cortex - self.white


def surest(fit: Fit, tissue: Tissue) -> np.ndarray:
    """Which of the fit's nodes most likely hold a tissue, whatever their intensity."""
    shares = fit.shares[:, tissue]
    if tissue == Tissue.CSF:  # at the brain's surface, it would be mixed with bone
        shares = shares * (fit.shares[:, Tissue.BONE] == 0)
    likely = shares[shares > 0.5 * shares.max()]
    return shares >= np.quantile(likely, 1 - _SUREST) if len(likely) else np.ones(len(shares), bool)


def _densest_half(values: np.ndarray) -> tuple[float, float]:
    """A level and a deviation from the shortest range that holds half the values, which lesions hardly move."""
    values, half = np.sort(values), len(values) // 2
    lengths = values[half:] - values[: len(values) - half]
    first = int(lengths.argmin())
    return float(values[first : first + half + 1].mean()), float(lengths[first]) / 1.349


@dataclass(frozen=True, eq=False)
class Channel:
    """One contrast of a subject, with the atlas that was fitted to the first."""

    scan: Voxels
    voxels: Axes
    intensities: Intensities
    fit: Fit
    shading: Shading
    flat: np.ndarray  # at the fit's used nodes: without shading, from 0 for no signal
    enlargement: float  # of `voxels` over the scan's true size

    def beside(self, scan: Voxels) -> Channel:
        """Another channel on the same grid."""
        intensities, fit = Intensities.of_scan(scan), self.fit
        image, shading = averaged(scan, self.voxels, fit.image.axes, 2, intensities.scaled), Shading(fit.warp)
        for _ in range(3):
            shading.improve(image, fit.used, fit.posteriors)
        flat = (image.values / shading.gain(image.axes)).ravel()[fit.used]
        return Channel(scan, self.voxels, intensities, fit, shading, flat, self.enlargement)

    def flat_in(self, region: Region) -> np.ndarray:
        """The scan's own voxels, on the scale of `flat`."""
        axes = [axis[part] for axis, part in zip(self.voxels, region, strict=True)]
        return self.intensities.scaled(np.asarray(self.scan[region])) / self.shading.gain(axes)

    def on_voxels(self, values: np.ndarray) -> Interpolated:
        """A map on the fit's grid, at the scan's own voxels."""
        return Interpolated(Sampled(values, self.fit.image.axes), self.voxels)

    @cached_property
    def levels(self) -> Levels:
        fluid, *solid = (self.flat[surest(self.fit, tissue)] for tissue in list(Tissue)[:4])
        cortex, white, deep = (_densest_half(each)[0] for each in solid)
        ends = np.quantile(fluid, (_PUREST_FLUID, 1 - _PUREST_FLUID))
        return Levels(float(ends[np.abs(ends - cortex).argmax()]), cortex, white, deep)

    @cached_property
    def separation(self) -> float:
        """The contrast between cortex and white matter, in deviations of white matter once its noise is smoothed."""
        fit, white = self.fit, surest(self.fit, Tissue.WHITE)
        sums = smoothed(np.array([fit.on_grid(self.flat * white), fit.on_grid(white)]), fit.image.axes, _GRAIN)
        total, weight = sums.reshape(2, -1)[:, fit.used[white]]
        deviation = _densest_half(total / weight)[1]
        return max(abs(self.levels.cortex - self.levels.white), 1e-6) / max(deviation, _EVENEST)

    @cached_property
    def intracranial_volume(self) -> float:
        """In millilitres."""
        return self.fit.intracranial_volume / self.enlargement**3

    def stored(self, level: float) -> float:
        """A level of `flat` in the scan's own unit, under the brain's mean shading."""
        return self.intensities.dark + level * self._mean_gain * (self.intensities.bright - self.intensities.dark)

    @cached_property
    def _mean_gain(self) -> float:
        gain = self.shading.gain(self.fit.image.axes).ravel()[self.fit.used]
        matter = self.fit.shares[:, Tissue.CORTEX] + self.fit.shares[:, Tissue.WHITE]
        return float(np.average(gain, weights=matter + 1e-9))


def hide_fluid(channels: list[Channel]) -> bool:
    """Whether none of them tells CSF from cortex."""
    return all(each.levels.hides_fluid for each in channels)
