"""Random numbers tied to the scan's content, so that a flip, another axis order or a trim samples the same voxels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..voxels.blocks import Block, Runner, split
from ..voxels.grid import Region
from .scan import Scan

_PRIMES = np.array([0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D], np.uint32)  # xxHash's, as is the mixing below
_MOST_TIES = 16


class Landmark(NamedTuple):
    """The voxel that stands out most from its neighbours, and axes that its neighbourhood orders and directs."""

    voxel: np.ndarray  # 3 × 1, like the rest
    signs: np.ndarray
    ranks: np.ndarray

    def relative(self, voxels: np.ndarray) -> np.ndarray:
        return (voxels - self.voxel) * self.signs

    def chances(self, places: np.ndarray, stream: int) -> np.ndarray:
        """Uniform numbers in (0, 1) that depend only on these `relative` places (3 × points) and on the stream."""
        mixed = (places.astype(np.uint32) * _PRIMES[self.ranks]).sum(axis=0, dtype=np.uint32) + np.uint32(stream)
        for prime, shift in zip(_PRIMES, (15, 13, 16), strict=True):
            mixed *= prime
            mixed ^= mixed >> shift
        return (mixed + 0.5) / 2**32


def find_landmark(scan: Scan, box: Region, runner: Runner) -> Landmark:
    found = filter(None, runner.map(_landmark_in, [(scan, block) for block in split(box)]))
    _, voxel, moments = max(found, key=lambda each: each[0], default=(0, np.zeros(3, int), np.zeros(3)))
    ranks = np.argsort(np.argsort(np.abs(moments), kind="stable"))
    return Landmark(voxel[:, None], np.where(moments < 0, -1, 1)[:, None], ranks[:, None])


def _landmark_in(scan: Scan, block: Block) -> tuple[tuple[float, float], np.ndarray, np.ndarray] | None:
    """The block's best score, its voxel, and the first moments of the intensities round it."""
    (values, *_), usable = scan.read_raw(block.outer)
    kind = np.result_type(values.dtype, np.float32)
    axes = np.flatnonzero(np.isfinite(scan.spacing))
    inner = tuple(slice(1, -1) if axis in axes else slice(None) for axis in range(3))
    with np.errstate(over="ignore", invalid="ignore"):
        values = values.astype(kind) if usable.all() else np.where(usable, values, kind.type(np.nan))
        laplacian = values[inner] * kind.type(-2 * len(axes))
        for axis in axes:
            for side in (slice(2, None), slice(-2)):
                laplacian += values[(*inner[:axis], side, *inner[axis + 1 :])]
    if not (best := np.fmax.reduce(np.abs(laplacian, out=laplacian), axis=None, initial=0)) > 0:
        return None
    rivals = []
    for at in np.argwhere(laplacian == best)[:_MOST_TIES] + np.isin(range(3), axes):
        around = tuple(slice(max(i - 1, 0), i + 2) for i in at)
        patch = np.nan_to_num((values[around] - values[tuple(at)]).astype(float) / best, posinf=0, neginf=0)
        moments = np.array([np.sum(patch * (along - i)) for along, i in zip(np.ogrid[around], at, strict=True)])
        score = float(best), float(np.square(patch).sum())
        rivals.append((score, at + [part.start for part in block.outer], moments))
    return max(rivals, key=lambda each: each[0])
