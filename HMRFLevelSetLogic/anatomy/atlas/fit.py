"""The atlas fitted to one scan."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...voxels.grid import Voxels
from ..morphology import erode
from ..sampling import Axes, Sampled, averaged, grid_around, smoothed, steps_of, with_margin
from .affine import find_head
from .likelihood import Histograms, binned
from .maps import INTRACRANIAL, Tissue, maps
from .warp import Shading, Warp, bend_to, near_brain

Convert = Callable[[np.ndarray], np.ndarray]
_SEARCH_STEP, _STEP = 4.0, 2.0
_DETAIL = 7.0  # millimetres; slower changes are trends
_FEWEST_NODES = 100
_ENOUGH = 900_000  # cubic millimetres; chance correlations grow as the root of how much less of the brain is in view
_MOST_EMPTY = 0.15  # of the brain; the outline of something much smaller would pass for detail
_BRIGHT_AIR, _LEAST_STATIC = 0.2, 0.02  # a level and a variance; noise over the whole range has 0.5 and 0.08
_MOST_NODES, _COARSEST, _TALLEST = 1_000_000, 8.0, 2500.0  # of the search, which so takes a bounded time and memory


@dataclass(frozen=True, eq=False)
class Fit:
    image: Sampled  # the head at about 2 mm, with 0 for no signal
    warp: Warp
    shading: Shading
    histograms: Histograms

    @cached_property
    def flat(self) -> np.ndarray:
        """The used nodes, without their shading."""
        return (self.image.values / self.shading.gain(self.image.axes)).ravel()[self.used]

    @cached_property
    def used(self) -> np.ndarray:
        """The flat indices of the nodes in and near the brain."""
        return near_brain(self._points)

    @cached_property
    def _points(self) -> np.ndarray:
        return self.warp.points(self.image.axes)

    @property
    def heights(self) -> np.ndarray:
        """The atlas's z at the used nodes."""
        return self._points[0, self.used]

    @cached_property
    def shares(self) -> np.ndarray:
        """Used nodes × tissues."""
        return maps("fine").shares(self._points.take(self.used, axis=1))

    @cached_property
    def posteriors(self) -> np.ndarray:
        joint = self.shares * self.histograms.at(binned(self.flat))
        return joint / np.einsum("nk->n", joint)[:, None]

    def on_grid(self, values: np.ndarray) -> np.ndarray:
        grid = np.zeros(self.image.values.size, values.dtype)
        grid[self.used] = values
        return grid.reshape(self.image.values.shape)

    @cached_property
    def intracranial_volume(self) -> float:
        """In millilitres, with any part that lies outside the scan."""
        axes = [
            middle + 5 * np.arange(-(half // 5), half // 5 + 1)
            for middle, half in zip(self.warp.centre, self.warp.reach, strict=True)
        ]
        return float(maps("fine").shares(self.warp.points(axes))[:, INTRACRANIAL].sum(dtype=float)) * 5**3 / 1000

    def coverage(self) -> float:
        """The share of that volume that lies in the scan."""
        node = float(np.prod(steps_of(self.image.axes))) / 1000
        return float(self.shares[:, INTRACRANIAL].sum(dtype=float)) * node / self.intracranial_volume


def place_atlas(scan: Voxels, voxels: Axes, convert: Convert) -> tuple[Sampled, Warp] | None:
    """`convert` scales intensities to 0 for no signal and about 1 for the brightest tissue.

    None for a blank scan, and for one too vast or too coarse to show a head.
    """
    sides = np.array([axis[-1] - axis[0] for axis in voxels])
    step = max(_SEARCH_STEP, float(np.maximum(sides, _SEARCH_STEP).prod() / _MOST_NODES) ** (1 / 3))
    if max(step, np.median(steps_of(voxels))) > _COARSEST or sides.max() > _TALLEST:
        return None
    image = _coarse(scan, voxels, grid_around(voxels, np.zeros(3), sides, step), step, convert)
    if not image.values.any():
        return None
    found = find_head(image)
    return image, Warp(found.matrices[0], found.centres[0])


def fit_atlas(scan: Voxels, voxels: Axes, convert: Convert, warp: Warp) -> Fit:
    image = _coarse(scan, voxels, grid_around(voxels, warp.centre, warp.reach, _STEP), _STEP, convert)
    return Fit(image, *bend_to(image, warp))


def _coarse(scan: Voxels, voxels: Axes, axes: Axes, step: float, convert: Convert) -> Sampled:
    """The scan at these nodes, without the bright noise that a ratio image, such as MP2RAGE, has for air and bone."""
    image = averaged(scan, voxels, axes, step, convert)
    corners = np.ix_(*[(0, -1)] * 3)
    if np.median(image.values[corners]) > _BRIGHT_AIR:
        variance = averaged(scan, voxels, axes, step, lambda part: convert(part) ** 2).values - image.values**2
        total, weight = smoothed(np.array([variance, np.ones_like(variance)]), axes, _STEP)
        if (static := np.median((total / weight)[corners])) > _LEAST_STATIC:
            image = Sampled(image.values * (total / weight < static / 2), axes)
    return with_margin(image)


def likeness(image: Sampled, warp: Warp) -> float:
    """How much of the detail inside the brain the atlas explains, as a correlation.

    The outline is left out, since any blob of the right size has it, and so are slow trends.
    """
    shares = maps("fine").nearest(warp.points(image.axes)).reshape(*image.values.shape, -1)
    inside = erode(shares[..., INTRACRANIAL].sum(axis=-1) > 0.9, 5, steps_of(image.axes))
    if inside.sum() < _FEWEST_NODES or np.mean(image.values[inside] <= 0) > _MOST_EMPTY:
        return 0.0
    values = np.clip(image.values, *np.quantile(image.values[inside], (0.02, 0.98)))
    volumes = np.array([np.ones_like(values), values, *np.moveaxis(shares, -1, 0)[: Tissue.DEEP_GREY]]) * inside
    weight, *sums = smoothed(volumes, image.axes, _DETAIL)[:, inside]
    detail, *tissues = (volumes[1:, inside] - np.array(sums) / weight).astype(float)
    # Damped, or the edges of one tumour would outweigh the rest of the brain.
    detail = np.tanh(detail / (1.5 * np.median(np.abs(detail)) + 1e-3 * values.max()))
    residual = detail - np.linalg.lstsq(np.transpose(tissues), detail, rcond=1e-3)[0] @ np.array(tissues)
    explained = max(1 - (residual @ residual + 1e-9) / (detail @ detail + 1e-9), 0)
    node = np.minimum(steps_of(image.axes), _DETAIL).prod()
    return float(np.sqrt(explained * min(inside.sum() * node / _ENOUGH, 1)))
