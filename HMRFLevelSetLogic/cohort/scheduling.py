"""Decides which scans of a cohort need running, and runs them on this machine."""

from __future__ import annotations

import dataclasses
import math
import queue
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from ..run.job import Job
from ..run.record import Record
from ..voxels.machine import PROGRAM_BYTES, available_cores, shared_memory
from .outcomes import Outcome, clear_up, examine
from .worker import Failure, Worker

_LEAST_WORKER_BYTES = 2 * PROGRAM_BYTES


def examine_all(jobs: dict[str, Job], threads: int | None, clear: bool) -> dict[str, Outcome]:
    """With `clear`, what killed runs left is cleared up first. Checksums take the time, and run in parallel."""

    def examined(job: Job) -> Outcome:
        if clear:
            clear_up(job.folder)
        return examine(job)

    with ThreadPoolExecutor(threads or available_cores()) as pool:
        return dict(zip(jobs, pool.map(examined, jobs.values()), strict=True))


class Allocation(NamedTuple):
    workers: int
    threads: int  # of each worker
    pool: int  # the bytes that the scans in progress share


def allocate_workers(scans: int, workers: int | None, cores: int | None, memory: int | None) -> Allocation:
    cores, budget = cores or available_cores(), min(memory or math.inf, shared_memory())
    workers = max(1, min(scans, workers or cores, int(budget) // _LEAST_WORKER_BYTES))
    return Allocation(workers, max(1, cores // workers), int(budget) - workers * PROGRAM_BYTES)


class _MemoryPool:
    """Lets scans start in turn as their memory becomes free. One that needs it all runs alone."""

    def __init__(self, size: int) -> None:
        self._size = self._free = size
        self._turn, self._returned = threading.Lock(), threading.Condition()

    @contextmanager
    def share(self, size: int) -> Iterator[None]:
        size = min(size, self._size)
        with self._turn, self._returned:
            self._returned.wait_for(lambda: self._free >= size)
            self._free -= size
        try:
            yield
        finally:
            with self._returned:
                self._free += size
                self._returned.notify()


def run_locally(jobs: dict[str, Job], allocation: Allocation) -> Generator[tuple[str, Outcome], None, None]:
    """Yields each scan as it ends."""
    workers, memory = [Worker(allocation.threads) for _ in range(allocation.workers)], _MemoryPool(allocation.pool)
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(job: Job) -> Outcome:
        job = dataclasses.replace(
            job, threads=allocation.threads, memory=job.memory and allocation.pool + PROGRAM_BYTES
        )
        worker = idle.get()
        try:
            return _attempt(worker, job, memory if allocation.workers > 1 else None)
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(allocation.workers)
    try:
        names = {threads.submit(run, job): name for name, job in jobs.items()}
        for future in as_completed(names):
            yield names[future], future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.stop()
        threads.shutdown()
        for worker in workers:
            worker.close()


def run_alone(job: Job) -> Outcome:
    """Runs a scan in a process of its own, as a task on a cluster."""
    worker = Worker(job.threads or 1)
    try:
        return _attempt(worker, dataclasses.replace(job, threads=job.threads or 1), None)
    finally:
        worker.close()


def _attempt(worker: Worker, job: Job, memory: _MemoryPool | None) -> Outcome:
    try:
        with memory.share(worker.call(_memory_needed, job)) if memory else nullcontext():
            return Outcome("done", worker.call(_run, job))
    except Failure as failure:
        clear_up(job.folder)
        return Outcome("failed", error=str(failure))


def _memory_needed(job: Job) -> int:
    from ..run.loading import open_scan
    from ..run.single import memory_in_one_piece

    return memory_in_one_piece(job, open_scan(job.inputs), job.threads or 1) - PROGRAM_BYTES


def _run(job: Job) -> Record:
    from ..run.single import run_job

    return run_job(job)
