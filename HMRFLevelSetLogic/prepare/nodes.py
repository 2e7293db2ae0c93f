"""A coarse regular grid over the scan. It holds the sample's cells, the field and the map of the noise."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..voxels.blocks import extent
from ..voxels.grid import Region
from ..voxels.lattice import separable
from .landmark import Landmark

_MOST_ON_AN_AXIS = 512  # the field's kernels are matrices of this size


@dataclass(frozen=True)
class Nodes:
    """The voxel indices along z, y and x. Each node stands for the cell of voxels round it."""

    indices: tuple[range, ...]
    spacing: tuple[float, ...]  # of the voxels, as in `Scan`

    @classmethod
    def spread(cls, box: Region, spacing: tuple[float, ...], most: float, ranks: Sequence[int] = ()) -> Nodes:
        """At most this many nodes, centred in the box, and as evenly spaced in space as the voxels allow.

        Axes that tie are thinned together or, given their `ranks`, in that order.
        """
        sizes = extent(box)
        strides = [math.ceil(n / _MOST_ON_AN_AXIS) for n in sizes]
        while math.prod(math.ceil(n / stride) for n, stride in zip(sizes, strides, strict=True)) > most:
            gaps = [(s + 1) * h if s < n else math.inf for n, s, h in zip(sizes, strides, spacing, strict=True)]
            keys = list(zip(gaps, ranks or (0, 0, 0), strict=True))
            strides = [stride + (key == min(keys)) for stride, key in zip(strides, keys, strict=True)]
        parts = zip(box, sizes, strides, strict=True)
        return cls(tuple(range(part.start + (n - 1) % s // 2, part.stop, s) for part, n, s in parts), spacing)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.indices))

    @property
    def cell_voxels(self) -> int:
        return math.prod(along.step for along in self.indices)

    @property
    def gaps(self) -> list[float]:
        """The distance between nodes along each axis, in finest voxels."""
        return [along.step * h for along, h in zip(self.indices, self.spacing, strict=True)]

    def cells_of(self, voxels: np.ndarray) -> np.ndarray:
        """The flat index of the cell that holds each voxel, given as z, y, x × points."""
        pairs = zip(voxels, self.indices, strict=True)
        return np.ravel_multi_index([(at - n.start + n.step // 2) // n.step for at, n in pairs], self.shape, "clip")

    def tied_to(self, landmark: Landmark, box: Region) -> Nodes:
        """Shifted so that the landmark is in the corner of a cell, and covering the box."""
        corners = (landmark.voxel + (landmark.signs < 0)).ravel().tolist()
        parts = ((part, corner, along.step) for part, corner, along in zip(box, corners, self.indices, strict=True))
        indices = (range(p.start - (p.start - corner) % s + s // 2, p.stop + s // 2, s) for p, corner, s in parts)
        return Nodes(tuple(indices), self.spacing)

    def one_in_each_cell(self, landmark: Landmark, box: Region) -> np.ndarray:
        """A voxel at a random place in each cell, so that no periodic structure falls in step with them."""
        strides = np.array([[along.step] for along in self.indices])
        cells = landmark.relative(np.reshape(np.meshgrid(*self.indices, indexing="ij"), (3, -1))) // strides
        within = np.array([landmark.chances(cells, stream) for stream in landmark.ranks.ravel()]) * strides
        voxels = landmark.voxel + (cells * strides + within.astype(int)) * landmark.signs
        starts, stops = np.transpose([[[part.start, part.stop]] for part in box], (2, 0, 1))
        return voxels[:, ((voxels >= starts) & (voxels < stops)).all(axis=0)].astype(np.int32)

    def interpolate(self, grid: np.ndarray, region: Region) -> np.ndarray:
        """Values at the nodes, linearly interpolated at the voxels of a region. Leading axes are kept."""
        wanted = [range(part.start, part.stop, part.step or 1) for part in region]
        if not all(wanted):
            return np.zeros((*grid.shape[:-3], *map(len, wanted)), np.float32)
        matrices, needed = [], []
        for along, voxels in zip(self.indices, wanted, strict=True):
            middle = along.start - (1 - along.step % 2) / 2  # of the first cell
            position = np.clip((np.array(voxels) - middle) / along.step, 0, len(along) - 1)
            near = np.arange(int(position[0]), int(np.ceil(position[-1])) + 1)
            matrices.append(np.maximum(1 - np.abs(position[:, None] - near), 0).astype(np.float32))
            needed.append(slice(near[0], near[-1] + 1))
        return np.ascontiguousarray(separable(grid[..., needed[0], needed[1], needed[2]], matrices))
