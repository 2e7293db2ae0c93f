"""A box of the scan as a limited number of nearly cubic cells, so that time does not grow with the object."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..voxels.lattice import separable

_CELLS = 60_000  # few enough for a live preview; the second stage restores the detail


class Cells:
    """No cell is smaller than a voxel. `lengths` and `pitch` are the sides of a voxel and of a cell."""

    def __init__(self, shape: Sequence[int], lengths: np.ndarray, most: int = _CELLS) -> None:
        self._sizes = sizes = np.array(shape)
        side = (np.prod((sizes * lengths)[sizes > 1]) / most) ** (1 / np.sum(sizes > 1))
        self.shape = tuple(np.clip(np.rint(sizes * lengths / side).astype(int), np.minimum(sizes, 2), sizes).tolist())
        self.pitch = sizes * lengths / self.shape
        self.finest = float(self.pitch[sizes > 1].min())

    def places(self) -> np.ndarray:
        """The cells' centres from the box's corner, points × 3."""
        return (np.indices(self.shape).reshape(3, -1).T + 0.5) * self.pitch

    def holding(self, voxels: np.ndarray) -> np.ndarray:
        """How many of these voxels, points × 3, each cell holds. Those outside the box are left out."""
        voxels = voxels[((voxels >= 0) & (voxels < self._sizes)).all(axis=1)]
        cells = np.ravel_multi_index(tuple(((voxels + 0.5) * self.shape / self._sizes).astype(int).T), self.shape)
        return np.bincount(cells, minlength=np.prod(self.shape)).reshape(self.shape)

    def means(self, values: np.ndarray) -> np.ndarray:
        """Of the voxels in each cell, each by the share of it that lies there."""
        matrices = []
        for fine, coarse in zip(self._sizes, self.shape, strict=True):
            edges, voxels = np.linspace(0, fine, coarse + 1)[:, None], np.arange(fine)
            shares = np.maximum(np.minimum(edges[1:], voxels + 1) - np.maximum(edges[:-1], voxels), 0)
            matrices.append((shares * coarse / fine).astype(np.float32))
        return separable(values.astype(np.float32, copy=False), matrices)

    def at_voxels(self, values: np.ndarray) -> np.ndarray:
        """Interpolates linearly. Leading axes are kept."""
        matrices = []
        for fine, coarse in zip(self._sizes, self.shape, strict=True):
            places = np.clip((np.arange(fine) + 0.5) * coarse / fine - 0.5, 0, coarse - 1)
            matrices.append(np.maximum(1 - np.abs(places[:, None] - np.arange(coarse)), 0).astype(np.float32))
        return separable(values.astype(np.float32), matrices)
