"""The atlas's probability maps. Points are MNI millimetres in the order z (up), y (front), x, coordinates first."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import Path

import numpy as np

F = np.float32
CENTRE = np.array([10.0, -22.0, 0.0])  # of the brain
_CHUNK = 4096  # points at a time, so that their corners stay in the cache


class Tissue(IntEnum):
    CSF = 0
    CORTEX = 1
    WHITE = 2
    DEEP_GREY = 3
    BONE = 4
    SCALP = 5
    AIR = 6
    FACE = 7  # and neck


INTRACRANIAL = slice(Tissue.CSF, Tissue.BONE)
MATTER = slice(Tissue.CORTEX, Tissue.BONE)


@dataclass(frozen=True, eq=False)
class Maps:
    """Interpolated linearly. Beyond the box they continue as on its faces."""

    words: np.ndarray  # z × y × x; the eight bytes of a word are the tissues' shares, so one read fetches all
    corner: np.ndarray
    step: float

    def _corners(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shares at the corners round each point, 2 × 2 × 2 × points × tissues, and its place between them."""
        shape = self.words.shape
        at = np.clip((points - self.corner[:, None]) / F(self.step), 0, np.array(shape, F)[:, None] - F(1.001))
        low = at.astype(np.int32)
        strides = np.array([shape[1] * shape[2], shape[2], 1])
        offsets = np.array(list(itertools.product((0, 1), repeat=3))) @ strides
        words = self.words.ravel().take(low[0] * strides[0] + low[1] * strides[1] + low[2] + offsets[:, None])
        return words.view(np.uint8).reshape(2, 2, 2, -1, len(Tissue)).astype(F), at - low.astype(F)

    def shares(self, points: np.ndarray) -> np.ndarray:
        """Points × tissues."""
        result = np.empty((points.shape[1], len(Tissue)), F)
        for first in range(0, len(result), _CHUNK):
            corners, place = self._corners(points[:, first : first + _CHUNK])
            z, y, x = np.stack([1 - place, place], axis=1)
            weights = (z[:, None, None] * y[:, None] * x / F(255)).reshape(8, -1)
            result[first : first + _CHUNK] = np.einsum("cnk,cn->nk", corners.reshape(8, -1, len(Tissue)), weights)
        return result

    def nearest(self, points: np.ndarray) -> np.ndarray:
        """The same without interpolation."""
        return self.nearest_bytes(points).astype(F) / F(255)

    def nearest_bytes(self, points: np.ndarray) -> np.ndarray:
        """In 255ths."""
        index = np.zeros(points.shape[1], np.int32)
        for along, corner, size in zip(points, self.corner, self.words.shape, strict=True):
            index *= size
            index += np.clip((along - corner) / F(self.step) + F(0.5), 0, size - 1).astype(np.int32)
        return self.words.ravel().take(index).view(np.uint8).reshape(-1, len(Tissue))

    def weighted(self, points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sum of the shares times `weights` (points × tissues) at each point, and its gradient."""
        sums, gradient = np.empty(points.shape[1], F), np.empty(points.shape, F)
        for first in range(0, len(sums), _CHUNK):
            part = slice(first, first + _CHUNK)
            corners, (z, y, x) = self._corners(points[:, part])
            cube = np.einsum("zyxnk,nk->zyxn", corners, weights[part])
            along_z = cube[1] - cube[0]
            face = cube[0] + z * along_z
            along_z, along_y = along_z[0] + y * (along_z[1] - along_z[0]), face[1] - face[0]
            edge = face[0] + y * along_y
            sums[part] = edge[0] + x * (edge[1] - edge[0])
            gradient[0, part] = along_z[0] + x * (along_z[1] - along_z[0])
            gradient[1, part] = along_y[0] + x * (along_y[1] - along_y[0])
            gradient[2, part] = edge[1] - edge[0]
        return sums / F(255), gradient / F(255 * self.step)


@cache
def maps(level: str) -> Maps:
    """`level` is "fine", or "coarse" for maps blurred enough to pull a distant start into place."""
    with np.load(Path(__file__).with_name("icbm152.npz")) as file:
        right, (corner, far_corner) = file[level].view(np.uint64)[..., 0], file["corners"]
    words = np.concatenate([right[..., :0:-1], right], axis=-1)
    return Maps(words, corner.astype(F), float(far_corner[0] - corner[0]) / (len(words) - 1))
