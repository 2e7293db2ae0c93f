"""The bias field, held on the sample's nodes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ..prepare.nodes import Nodes
from ..prepare.sample import Sample
from ..voxels.lattice import pick, separable

_DARK = 0.2  # of the contrast
_NARROWEST_KERNEL = 1.5  # gaps between nodes
_WIDEST = 20  # the most gain, and the inverse of the least, where no data hold the field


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
    anchor: np.ndarray  # the trend to which the field falls back where the classes say little
    held: bool = False  # at its anchor
    # Under local clustering a voxel sees the field through the kernel: its mean and variance there (equation 20).
    seen: np.ndarray | None = None
    variance: np.ndarray | None = None

    @classmethod
    def flat(cls, nodes: Nodes, gain: float, lift: np.ndarray) -> Field:
        values = np.zeros((len(lift), *nodes.shape), np.float32)
        return cls(nodes, values, gain, np.array(lift, np.float32), values)

    @property
    def effective(self) -> np.ndarray:
        return self.values if self.seen is None else self.seen

    def response(self, means: np.ndarray) -> np.ndarray:
        """How far a unit of shading moves each mean."""
        return self.lift + np.float32(self.gain) * means

    def shows_in(self, response: np.ndarray, contrast: float) -> np.ndarray:
        """Whether a level with this response says anything about the field. Air at the gain's origin does not."""
        return response > _DARK * contrast * self.gain

    def correct(self, values: np.ndarray, shading: np.ndarray) -> np.ndarray:
        """Removes shading from `values`; both have channels first."""
        lift = self.lift.reshape(-1, *[1] * (shading.ndim - 1))
        return (values - shading * lift) / self.stretch(shading)

    def corrected(self, values: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The same for points in these cells, which come last."""
        shading = pick(self.effective.reshape(len(self.lift), -1), cells)
        return self.correct(values, shading[:, None] if values.ndim == 3 else shading)

    def apply(self, values: np.ndarray, shading: np.ndarray) -> np.ndarray:
        return values * self.stretch(shading) + shading * self.lift.reshape(-1, *[1] * (shading.ndim - 1))

    def stretch(self, shading: np.ndarray) -> np.ndarray:
        """The factor on contrast."""
        return shading * np.float32(self.gain) + 1

    @property
    def trend(self) -> np.ndarray:
        """The shading on the scale on which it is fitted: the logarithm of a gain."""
        return np.log1p(self.values * np.float32(self.gain)) / np.float32(self.gain) if self.gain else self.values

    def with_trend(self, trend: np.ndarray) -> Field:
        limit = np.log(_WIDEST)
        values = np.expm1(np.clip(trend * self.gain, -limit, limit)) / self.gain if self.gain else trend
        return Field(self.nodes, values.astype(np.float32), self.gain, self.lift, self.anchor, self.held)

    def levelled(self, shading: np.ndarray, sample: Sample) -> tuple[Field, np.ndarray]:
        """With this shading, averaging 0, and the level that was taken out: it and the means trade off exactly."""
        if self.gain:
            shading = np.clip(shading, (1 / _WIDEST - 1) / self.gain, (_WIDEST - 1) / self.gain)
        level = np.average(sample.off_grid(shading), axis=1, weights=sample.weights).astype(np.float32)
        values = (shading - level[:, None, None, None]) / self.stretch(level[:, None, None, None])
        return Field(self.nodes, values, self.gain, self.lift, self.anchor, self.held), level

    def through_kernel(self, width: float) -> Field:
        """With b ∗ K and b² ∗ K of equation 20, as a mean and a variance."""
        kernels = [matrix / matrix.sum(axis=1, keepdims=True) for matrix in kernel_matrices(self.nodes, width)]
        mean, square = separable(np.array([self.values, self.values**2]), kernels)
        return replace(self, seen=mean, variance=np.maximum(square - mean**2, 0))


@lru_cache(maxsize=4)
def kernel_matrices(nodes: Nodes, width: float) -> list[np.ndarray]:
    """The kernel K of equation 19 along each axis, no narrower than the nodes can resolve."""
    width = max(width, _NARROWEST_KERNEL * min(nodes.gaps))
    matrices = []
    for count, gap in zip(nodes.shape, nodes.gaps, strict=True):
        apart = np.subtract.outer(np.arange(count), np.arange(count)) * (gap / width if count > 1 else 0)
        matrix = np.exp(-(apart**2) / 2) * (np.abs(apart) <= 4)
        matrices.append((matrix / matrix.sum(axis=1).max()).astype(np.float32))
    return matrices
