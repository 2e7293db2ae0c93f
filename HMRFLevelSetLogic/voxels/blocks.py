"""Cuts a volume into blocks, and runs work on them with progress and cancelling."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..errors import Cancelled, InputError
from .blas import one_blas_thread
from .grid import Region
from .machine import available_cores

BLOCK_VOXELS = 450_000  # large enough to repay the halo, small enough to stay in the processor's cache
HALO = 5
LEARNING_BLOCKS = 40  # at most this many refine the global model; the rest then need it only once
GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples fall in line with nothing
T = TypeVar("T")


class Block(NamedTuple):
    """The block reads `outer`, and answers for `core`. The cut depends on the volume alone, never on the threads."""

    core: Region
    outer: Region

    @property
    def inner(self) -> Region:
        """The core, within the outer region."""
        return tuple(slice(c.start - o.start, c.stop - o.start) for c, o in zip(self.core, self.outer, strict=True))


def extent(region: Region) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in region)


def whole(shape: Sequence[int]) -> Region:
    return tuple(slice(0, n) for n in shape)


def widened(region: Region, margin: int, within: Region) -> Region:
    pairs = zip(region, within, strict=True)
    return tuple(slice(max(part.start - margin, to.start), min(part.stop + margin, to.stop)) for part, to in pairs)


def bounds(marked: np.ndarray) -> Region | None:
    """The smallest region that holds the true voxels, if there are any."""
    plane = np.asarray(marked.any(axis=0))
    spans = [np.flatnonzero(each) for each in (marked.any(axis=(1, 2)), plane.any(axis=1), plane.any(axis=0))]
    return tuple(slice(int(each[0]), int(each[-1]) + 1) for each in spans) if len(spans[0]) else None


def split(box: Region, parts: int = 1) -> list[Block]:
    """Nearly equal, nearly cubic blocks. Work that needs several times the usual memory asks for as many `parts`."""
    voxels = BLOCK_VOXELS // parts
    sizes, counts = extent(box), [1, 1, 1]
    while math.prod(sides := [math.ceil(n / count) for n, count in zip(sizes, counts, strict=True)]) > voxels:
        counts[sides.index(max(sides))] += 1
    cuts = [
        [slice(part.start + n * i // count, part.start + n * (i + 1) // count) for i in range(count)]
        for part, n, count in zip(box, sizes, counts, strict=True)
    ]
    return [Block(core, widened(core, HALO, box)) for core in itertools.product(*cuts)]


def by_block(blocks: Sequence[Block], voxels: np.ndarray) -> list[np.ndarray]:
    """For each block of one `split`, which of the voxels (z, y, x × points) lie in its core."""
    starts = [sorted({block.core[axis].start for block in blocks}) for axis in range(3)]
    places = [np.searchsorted(cuts, at, "right") - 1 for cuts, at in zip(starts, voxels, strict=True)]
    owners = np.ravel_multi_index(places, tuple(map(len, starts)))
    return np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners, minlength=len(blocks)))[:-1])


def scattered(count: int, most: int) -> np.ndarray:
    """At most this many of the indices below `count`, evenly spread but in step with no row or period."""
    if count <= most:
        return np.arange(count)
    steps = np.arange(most)
    return ((steps + steps * GOLDEN_RATIO % 1) * (count / most)).astype(int)


def learning_blocks(blocks: Sequence[Block], has_edges: Sequence[bool]) -> list[int]:
    """The blocks that refine the global model: all of them, or in a large volume some from all over that hold edges."""
    most = LEARNING_BLOCKS * BLOCK_VOXELS // max(math.prod(extent(block.core)) for block in blocks)
    busy = [i for i, busy in enumerate(has_edges) if busy or len(blocks) <= most] or [0]
    return [busy[i] for i in np.unique(scattered(len(busy), most))]


def default_threads() -> int:
    """Beyond eight, threads mostly wait for Python's lock."""
    return min(available_cores(), 8)


class Runner:
    """Runs tasks in order of submission. The caller's functions are called on the caller's thread only."""

    def __init__(
        self,
        executor: Executor,
        workers: int,
        progress: Callable[[float, str], None] | None = None,
        cancel: Callable[[], bool] | None = None,
    ) -> None:
        self._executor, self._workers, self._progress, self._cancel = executor, workers, progress, cancel
        self.done, self._stage = 0.0, ""

    def progress(self, done: float = 0.0, stage: str | None = None) -> None:
        """Tells of progress, which never goes back, and raises `Cancelled` when asked to."""
        self.done, self._stage = max(self.done, done), stage or self._stage
        if self._cancel and self._cancel():
            raise Cancelled
        if self._progress:
            self._progress(self.done, self._stage)

    def map(self, work: Callable[..., T], tasks: Iterable[tuple[Any, ...]], until: float = 0.0) -> Iterator[T]:
        """Yields `work(*task)` for each task while progress rises to `until`. Few results wait at any time."""
        waiting = deque(tasks)
        begun, total = self.done, len(waiting)
        running: deque[Future[T]] = deque()
        try:
            for finished in range(1, total + 1):
                while waiting and len(running) < 2 * self._workers:
                    running.append(self._executor.submit(work, *waiting.popleft()))
                yield running.popleft().result()
                self.progress(begun + (until - begun) * finished / total)
        finally:
            for future in running:
                future.cancel()


@contextmanager
def running(
    threads: int | None,
    executor: Executor | None = None,
    progress: Callable[[float, str], None] | None = None,
    cancel: Callable[[], bool] | None = None,
) -> Iterator[Runner]:
    if threads is not None and threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}")
    workers = threads or default_threads()
    with one_blas_thread(), ThreadPoolExecutor(workers) as pool:
        yield Runner(executor or pool, workers, progress, cancel)
