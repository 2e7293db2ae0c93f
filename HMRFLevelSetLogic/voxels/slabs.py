"""Works through a volume a piece at a time, for readers and writers alike."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from .grid import Region

SLAB_VOXELS = 1 << 19
Item = TypeVar("Item")
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Computed:
    """`Voxels` that a function makes on demand."""

    shape: tuple[int, ...]
    compute: Callable[[Region], np.ndarray]
    dtype: np.dtype = np.dtype(np.float32)

    def __getitem__(self, region: Region, /) -> np.ndarray:
        return self.compute(region)


def slabs(shape: tuple[int, ...]) -> Iterator[Region]:
    """Regions that follow each other in a file: a few planes each, or some rows of a large plane."""
    depth, height, width = shape
    planes, rows = max(1, SLAB_VOXELS // (height * width)), max(1, SLAB_VOXELS // width)
    for z in range(0, depth, planes):
        for y in range(0, height, rows):
            yield slice(z, min(z + planes, depth)), slice(y, min(y + rows, height)), slice(0, width)


def in_order(function: Callable[[Item], Answer], items: Iterable[Item], threads: int) -> Iterator[Answer]:
    """`map` on threads. Unlike `Executor.map`, it holds only a few answers at a time."""
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[Answer]] = deque()
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
