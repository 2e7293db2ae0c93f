"""What is measured: a set of voxels with a boundary between them, read a block at a time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from ..errors import Cancelled
from ..voxels.blocks import default_threads, extent, split
from ..voxels.grid import Grid, Region, WritableVoxels
from ..voxels.slabs import in_order

if TYPE_CHECKING:
    from ..result import Result

Cancel = Callable[[], bool] | None
Allocate = Callable[[tuple[int, ...], Any], WritableVoxels]  # a zeroed volume, in memory or on disk
Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Solid(NamedTuple):
    """`read` tells which voxels of a region are inside, and each one's distance to the boundary: 0 where unknown."""

    grid: Grid
    read: Callable[[Region], tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of_class(cls, result: Result, label: int) -> Solid:
        return cls.of_classes(result, [label])

    @classmethod
    def of_classes(cls, result: Result, labels: Collection[int]) -> Solid:
        def read(region: Region) -> tuple[np.ndarray, np.ndarray]:
            found = result.labels_in(region)
            inside = np.zeros(found.shape, bool)
            for label in labels:
                inside |= found == label
            return inside, result.depth_in(region) * result.measured_in(region)

        return cls(result.grid, read)

    @classmethod
    def of_arrays(cls, inside: np.ndarray, depth: np.ndarray, grid: Grid) -> Solid:
        return cls(grid, lambda region: (inside[region], depth[region]))


def crossing(here: np.ndarray, there: np.ndarray) -> np.ndarray:
    """How far the boundary lies from one voxel towards the next, from their depths. If unknown, it is their face."""
    unknown = (here == 0) | (there == 0)
    here, there = (np.where(unknown, 1, each).astype(np.float32) for each in (here, there))
    return here / (here + there)


def sweep(box: Region, parts: int = 1) -> list[Region]:
    """The blocks of `split`, advancing along the longest axis, which keeps the seam with those to come the smallest."""
    axes = np.argsort(np.negative(extent(box)), kind="stable")
    return sorted((block.core for block in split(box, parts)), key=lambda core: [core[axis].start for axis in axes])


def finest_side(grid: Grid) -> float:
    """Of a voxel. The thickness of a single slice says nothing of what it resolves."""
    return min((side for side, n in zip(grid.spacing, grid.shape, strict=True) if n > 1), default=min(grid.spacing))


class Workers(NamedTuple):
    """Runs work on threads, and asks `cancel` on the caller's thread. No answer depends on the number of threads."""

    threads: int | None = None
    cancel: Cancel = None

    def map(self, work: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
        threads = self.threads or default_threads()
        for answer in in_order(work, items, threads) if threads > 1 else map(work, items):
            if self.cancel and self.cancel():
                raise Cancelled
            yield answer
