"""What is measured: a set of voxels with a boundary between them, read a block at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from ..errors import Cancelled
from ..voxels.blocks import default_threads
from ..voxels.grid import Grid, Region
from ..voxels.slabs import in_order

if TYPE_CHECKING:
    from ..result import Result

Cancel = Callable[[], bool] | None
Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Solid(NamedTuple):
    """`read` tells which voxels of a region are inside, and each one's distance to the boundary: 0 where unknown."""

    grid: Grid
    read: Callable[[Region], tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of_class(cls, result: Result, label: int) -> Solid:
        def read(region: Region) -> tuple[np.ndarray, np.ndarray]:
            return result.labels_in(region) == label, result.depth_in(region) * result.measured_in(region)

        return cls(result.grid, read)

    @classmethod
    def of_arrays(cls, inside: np.ndarray, depth: np.ndarray, grid: Grid) -> Solid:
        return cls(grid, lambda region: (inside[region], depth[region]))


def crossing(here: np.ndarray, there: np.ndarray) -> np.ndarray:
    """How far the boundary lies from one voxel towards the next, from their depths. If unknown, it is their face."""
    known = (here > 0) & (there > 0)
    return np.divide(here, np.add(here, there, dtype=float), out=np.full(len(here), 0.5), where=known)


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
