"""Where voxels lie, and the array interface that lets a volume stay on disk."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

Region = tuple[slice, ...]  # z, y, x
EVERYWHERE: Region = (slice(None),) * 3


class Voxels(Protocol):
    """A NumPy array, or anything that returns one for a `Region`."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype: ...
    def __getitem__(self, region: Any, /) -> np.ndarray: ...


class WritableVoxels(Voxels, Protocol):
    def __setitem__(self, region: Any, values: np.ndarray, /) -> None: ...


@dataclass(frozen=True)
class Grid:
    """`shape` and `spacing` follow the array's axes, z, y, x; a picture has one slice.

    `origin` and `direction` are as in SimpleITK: LPS millimetres, and a row-major matrix whose columns are x, y and z.
    """

    shape: tuple[int, ...]
    spacing: tuple[float, ...] = (1.0, 1.0, 1.0)
    origin: tuple[float, ...] = (0.0, 0.0, 0.0)
    direction: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)

    @classmethod
    def of_image(cls, image: Any) -> Grid:
        """The grid of a 2D or 3D SimpleITK image."""
        n = image.GetDimension()
        direction = np.eye(3)
        direction[:n, :n] = np.reshape(image.GetDirection(), (n, n))
        shape, spacing = ((*values, 1)[:3][::-1] for values in (image.GetSize(), image.GetSpacing()))
        return cls(shape, spacing, (*image.GetOrigin(), 0.0)[:3], tuple(direction.ravel().tolist()))

    @property
    def index_to_lps(self) -> np.ndarray:
        """The 4 × 4 matrix that takes (x index, y index, z index, 1) to LPS millimetres."""
        matrix = np.eye(4)
        matrix[:3, :3] = np.reshape(self.direction, (3, 3)) * self.spacing[::-1]
        matrix[:3, 3] = self.origin
        return matrix

    @property
    def voxel_volume(self) -> float:
        return float(np.prod(self.spacing) * abs(np.linalg.det(np.reshape(self.direction, (3, 3)))))


def marked(values: np.ndarray) -> np.ndarray:
    """Where a mask is set. NaN is not."""
    return np.abs(values) > 0 if values.dtype.kind == "f" else values != 0
