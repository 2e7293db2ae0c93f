"""Decides which scans of a cohort need running, and runs them on this machine."""

from __future__ import annotations

import dataclasses
import os
import queue
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from ..files.staging import clear_leftovers, leftovers
from ..run.job import Job
from ..run.record import Record, earlier_results, fingerprint, read_record
from ..voxels.machine import PROGRAM_BYTES, available_cores, available_memory
from .worker import Failure, Worker

_LEAST_WORKER_BYTES = 2 * PROGRAM_BYTES


class Outcome(NamedTuple):
    status: str  # "done", "unchanged" or "failed"
    record: Record = {}
    error: str = ""


def settled(job: Job) -> Outcome | None:
    """The outcome of a scan that needs no run, or must not have one. None means that it is to be run."""
    if job.overwrite or not (earlier := earlier_results(job.folder)):
        return None
    if not (record := read_record(job.folder)):
        obstacle = None if leftovers(job.folder) else f"holds {earlier[0].name}, which no run.json accounts for"
    else:
        sizes = {job.folder / name: size for name, size in record.get("files", {}).items()}
        if record.get("fingerprint") == fingerprint(job) and all(map(os.path.exists, sizes)):
            return Outcome("unchanged", record)
        obstacle = None
        if edited := [path for path, size in sizes.items() if path.is_file() and path.stat().st_size != size]:
            obstacle = f"holds results that were edited ({edited[0].name})"
        before = Path(record.get("inputs", {}).get("scan", job.inputs.scan))
        if before.exists() and job.inputs.scan.exists() and not before.samefile(job.inputs.scan):
            obstacle = f"holds the results of another scan, {before}"
    return Outcome("failed", error=f"{job.folder} {obstacle}. Move them, or add --overwrite") if obstacle else None


class Allocation(NamedTuple):
    workers: int
    threads: int  # of each worker
    pool: int  # the bytes that the scans in progress share


def allocate_workers(scans: int, workers: int | None, cores: int | None, memory: int | None) -> Allocation:
    cores, budget = cores or available_cores(), memory or available_memory()
    workers = max(1, min(scans, workers or cores, budget // _LEAST_WORKER_BYTES))
    return Allocation(workers, max(1, cores // workers), budget - workers * PROGRAM_BYTES)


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
    workers, memory = [Worker() for _ in range(allocation.workers)], _MemoryPool(allocation.pool)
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
    worker = Worker()
    try:
        return _attempt(worker, dataclasses.replace(job, threads=job.threads or 1), None)
    finally:
        worker.close()


def _attempt(worker: Worker, job: Job, memory: _MemoryPool | None) -> Outcome:
    try:
        with memory.share(worker.call(_memory_needed, job)) if memory else nullcontext():
            return Outcome("done", worker.call(_run, job))
    except Failure as failure:
        if read_record(job.folder) or not earlier_results(job.folder):  # or they show that those files are ours
            clear_leftovers(job.folder)
        return Outcome("failed", error=str(failure))


def _memory_needed(job: Job) -> int:
    from ..run.loading import open_scan
    from ..run.single import memory_in_one_piece

    return memory_in_one_piece(job, open_scan(job.inputs), job.threads or 1) - PROGRAM_BYTES


def _run(job: Job) -> Record:
    from ..run.single import run_job

    return run_job(dataclasses.replace(job, overwrite=True))
