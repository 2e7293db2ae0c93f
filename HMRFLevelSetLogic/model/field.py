"""The bias field, held on the sample's nodes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ..prepare.sample import Nodes
from ..voxels.grid import Region
from ..voxels.lattice import separable


@dataclass(frozen=True)
class Field:
    """Shading f moves an intensity c to c + f (lift + gain c).

    A multiplicative field b = 1 + f has gain 1 and a lift that puts its origin at zero intensity. An additive one has
    gain 0 and lift 1.
    """

    nodes: Nodes
    values: np.ndarray  # channels × node grid
    gain: float
    lift: np.ndarray  # one for each channel
    # Under local clustering a voxel sees the field through the kernel: its mean and variance there (equation 20).
    seen: np.ndarray | None = None
    variance: np.ndarray | None = None

    @classmethod
    def flat(cls, nodes: Nodes, gain: float, lift: np.ndarray) -> Field:
        return cls(nodes, np.zeros((len(lift), *nodes.shape), np.float32), gain, np.array(lift, np.float32))

    @property
    def effective(self) -> np.ndarray:
        return self.values if self.seen is None else self.seen

    def response(self, means: np.ndarray) -> np.ndarray:
        """How far a unit of shading moves each mean."""
        return self.lift + np.float32(self.gain) * means

    def correct(self, values: np.ndarray, shading: np.ndarray) -> np.ndarray:
        """Removes shading from `values`; both have channels first."""
        lift = self.lift.reshape(-1, *[1] * (shading.ndim - 1))
        return (values - shading * lift) / self.stretch(shading)

    def apply(self, values: np.ndarray, shading: np.ndarray) -> np.ndarray:
        return values * self.stretch(shading) + shading * self.lift.reshape(-1, *[1] * (shading.ndim - 1))

    def stretch(self, shading: np.ndarray) -> np.ndarray:
        """The factor on contrast."""
        return shading * np.float32(self.gain) + 1

    def interpolate(self, grid: np.ndarray, region: Region) -> np.ndarray:
        """Values on the node grid, linearly interpolated at the voxels of a region."""
        return _interpolate(grid, self.nodes, [range(part.start, part.stop, part.step or 1) for part in region])

    def moved_to(self, nodes: Nodes) -> Field:
        return replace(self, nodes=nodes, values=_interpolate(self.values, self.nodes, list(nodes.indices)))

    def through_kernel(self, width: float) -> Field:
        """With b ∗ K and b² ∗ K of equation 20, as a mean and a variance."""
        kernels = [matrix / matrix.sum(axis=1, keepdims=True) for matrix in kernel_matrices(self.nodes, width)]
        mean, square = separable(np.array([self.values, self.values**2]), kernels)
        return replace(self, seen=mean, variance=np.maximum(square - mean**2, 0))


def _interpolate(grid: np.ndarray, nodes: Nodes, wanted: list[range]) -> np.ndarray:
    if not all(wanted):
        return np.zeros((*grid.shape[:-3], *map(len, wanted)), np.float32)
    matrices, needed = [], []
    for along, voxels in zip(nodes.indices, wanted, strict=True):
        position = np.clip((np.array(voxels) - along.start) / along.step, 0, len(along) - 1)
        near = np.arange(int(position[0]), int(np.ceil(position[-1])) + 1)
        matrices.append(np.maximum(1 - np.abs(position[:, None] - near), 0).astype(np.float32))
        needed.append(slice(near[0], near[-1] + 1))
    return separable(grid[..., needed[0], needed[1], needed[2]], matrices)


@lru_cache(maxsize=4)
def kernel_matrices(nodes: Nodes, width: float) -> list[np.ndarray]:
    """The kernel K of equation 19 along each axis, no narrower than the nodes can resolve."""
    width = max(width, 1.5 * min(nodes.gaps))
    matrices = []
    for count, gap in zip(nodes.shape, nodes.gaps, strict=True):
        apart = np.subtract.outer(np.arange(count), np.arange(count)) * (gap / width if count > 1 else 0)
        matrix = np.exp(-(apart**2) / 2) * (np.abs(apart) <= 4)
        matrices.append((matrix / matrix.sum(axis=1).max()).astype(np.float32))
    return matrices
