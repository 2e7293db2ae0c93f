"""A scan on a coarser grid of its own axes. Positions are millimetres from the middle of the array."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..voxels.grid import Region, Voxels
from ..voxels.lattice import separable

F = np.float32
_SLAB_VOXELS = 1_000_000
_MARGIN = 16.5
_ALONE = 100.0  # longer than any kernel or margin

Axes = Sequence[np.ndarray]  # the positions of a grid's nodes along z, y and x


class Sampled(NamedTuple):
    values: np.ndarray
    axes: Axes

    def thinned(self, step: float, centre: Iterable[float] = (0, 0, 0)) -> Sampled:
        """Every few nodes, about `step` apart, with the one at the centre."""
        strides = [max(1, round(step / each)) for each in steps_of(self.axes)]
        middles = [int(np.abs(axis - at).argmin()) for axis, at in zip(self.axes, centre, strict=True)]
        parts = tuple(slice(middle % n, None, n) for middle, n in zip(middles, strides, strict=True))
        return Sampled(self.values[parts], [axis[part] for axis, part in zip(self.axes, parts, strict=True)])

    def on(self, axes: Axes) -> np.ndarray:
        """Interpolated linearly. Beyond the grid the values continue as on its faces."""
        if not all(map(len, axes)):
            return np.zeros([len(axis) for axis in axes], F)
        matrices = [_tents(own, wanted, 0) for own, wanted in zip(self.axes, axes, strict=True)]
        needed = [_needed(matrix) for matrix in matrices]
        return separable(
            self.values[tuple(needed)].astype(F), [m[:, part] for m, part in zip(matrices, needed, strict=True)]
        )


def voxel_axes(shape: Sequence[int], spacing: Iterable[float]) -> Axes:
    return [(np.arange(n) - (n - 1) / 2) * step for n, step in zip(shape, spacing, strict=True)]


def steps_of(axes: Axes) -> np.ndarray:
    """Along an axis with one node, the step is `_ALONE`."""
    return np.array([axis[1] - axis[0] if len(axis) > 1 else _ALONE for axis in axes])


def points_of(axes: Axes) -> np.ndarray:
    """3 × nodes."""
    return np.array(np.meshgrid(*[axis.astype(F) for axis in axes], indexing="ij")).reshape(3, -1)


def grid_around(voxels: Axes, centre: np.ndarray, reach: np.ndarray, step: float) -> Axes:
    """Nodes within the scan and within `reach` of the centre. Slices about `step` thick or more stay as they are."""
    axes = []
    for own, middle, half, size in zip(voxels, centre, reach, steps_of(voxels), strict=True):
        nodes = own if size > 0.9 * step else middle + step * np.arange(-(half // step), half // step + 1)
        nodes = nodes[(nodes >= max(own[0], middle - half)) & (nodes <= min(own[-1], middle + half))]
        axes.append(nodes if len(nodes) else own[[np.abs(own - middle).argmin()]])
    return axes


def averaged(
    scan: Voxels, voxels: Axes, axes: Axes, width: float, convert: Callable[[np.ndarray], np.ndarray]
) -> Sampled:
    """Means of `convert(scan)` under a tent that reaches `width` from each node. The scan is read in slabs."""
    strides = np.maximum(1, width / 1.9 // steps_of(voxels)).astype(int)  # two voxels on each slope are enough
    firsts = [(len(own) - 1) % n // 2 for own, n in zip(voxels, strides, strict=True)]
    matrices = [_tents(own[a::n], nodes, width) for own, a, n, nodes in zip(voxels, firsts, strides, axes, strict=True)]
    needed = [_needed(matrix) for matrix in matrices]
    z, y, x = (matrix[:, part] for matrix, part in zip(matrices, needed, strict=True))
    planes, *across = (
        range(len(own))[a::n][part] for own, a, n, part in zip(voxels, firsts, strides, needed, strict=True)
    )
    at_once = max(1, _SLAB_VOXELS // (y.shape[1] * x.shape[1]))
    slabs = []
    for first in range(0, len(planes), at_once):
        region = tuple(slice(each.start, each.stop, each.step) for each in (planes[first : first + at_once], *across))
        slabs.append(y @ (convert(np.asarray(scan[region])).astype(F, copy=False) @ x.T))
    thin = np.concatenate(slabs).swapaxes(0, 1)
    return Sampled(np.ascontiguousarray((z @ thin).swapaxes(0, 1)), axes)


def smoothed(values: np.ndarray, axes: Axes, sigma: float) -> np.ndarray:
    """Sums under a Gaussian whose peak is 1. Its tails never reach 0, so the result can divide."""
    distances = [np.minimum(np.abs(np.subtract.outer(axis, axis)) / sigma, 5) for axis in axes]
    return separable(values, [np.exp(-0.5 * each**2).astype(F) for each in distances])


def with_margin(image: Sampled) -> Sampled:
    """Adds empty space beyond each face that is nearly empty: a tight crop hides where a bare brain ends."""
    counts, axes = [], []
    for axis, (nodes, step) in enumerate(zip(image.axes, steps_of(image.axes), strict=True)):
        sections = image.values.sum(axis=tuple({0, 1, 2} - {axis}))
        before, after = (int(_MARGIN / step) * int(end < 0.1 * sections.max()) for end in sections[[0, -1]])
        counts.append((before, after))
        axes.append(np.pad(nodes, (before, after), "reflect", reflect_type="odd"))
    return Sampled(np.pad(image.values, counts), axes)


def _tents(own: np.ndarray, wanted: np.ndarray, width: float) -> np.ndarray:
    width = max(width, own[1] - own[0] if len(own) > 1 else 1)
    weights = np.maximum(1 - np.abs(np.clip(wanted, own[0], own[-1])[:, None] - own) / width, 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(F)


def _needed(matrix: np.ndarray) -> slice:
    used = np.flatnonzero(matrix.any(axis=0))
    return slice(used[0], used[-1] + 1)


@dataclass(frozen=True, eq=False)
class Interpolated:
    """`Voxels` on the scan's grid, from values on a coarser one."""

    coarse: Sampled
    voxels: Axes
    dtype: np.dtype = np.dtype(F)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.voxels))

    def __getitem__(self, region: Region, /) -> np.ndarray:
        return self.coarse.on([axis[part] for axis, part in zip(self.voxels, region, strict=True)])


def region_of(marked: Sampled, voxels: Axes, margin: float) -> Region:
    """The voxels in the box round the marked nodes."""
    region = []
    for axis, (nodes, own) in enumerate(zip(marked.axes, voxels, strict=True)):
        held = nodes[marked.values.any(axis=tuple({0, 1, 2} - {axis}))]
        ends = np.searchsorted(own, (held[0] - margin, held[-1] + margin)).tolist() if len(held) else (0, 0)
        region.append(slice(*ends))
    return tuple(region)
