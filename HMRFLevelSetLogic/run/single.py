"""Runs one job: read, segment, write."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Callable
from concurrent.futures import Executor
from pathlib import Path

from ..engine import footprint
from ..errors import InputError
from ..files.segments import Segment
from ..files.source import Source
from ..files.staging import staging_folder
from ..result import Flag, Result
from ..voxels.blocks import default_threads
from ..voxels.machine import PROGRAM_BYTES, available_memory, describe_bytes
from .job import Job
from .loading import Companions, Store, grid_for, open_scan
from .products import Products
from .record import Record, fingerprint, make_record, publish, require_free, write_record
from .writing import VolumeWriter, class_rows, write_outputs

Progress = Callable[[float, str], None]
_READ, _SEGMENTED = 0.05, 0.85  # marks on the progress bar


def run_job(
    job: Job,
    progress: Progress = lambda share, stage: None,
    executor: Executor | None = None,
    workers: int | None = None,
) -> Record:
    """Leaves all of the job's outputs in its folder, or none, and returns their record.

    An `executor` with this many `workers` runs the blocks elsewhere. It reads them from files, as in a streamed run.
    """
    started, stamp = time.perf_counter(), fingerprint(job)
    progress(0, "Reading")
    threads = job.threads or default_threads()
    scan = open_scan(job.inputs)
    grid = grid_for(scan, job.inputs.reading.spacing)
    require_free(job)
    job.require_possible()
    budget = min(job.memory or math.inf, available_memory())
    streamed = executor is not None or (job.memory is not None and memory_in_one_piece(job, scan, threads) > budget)
    if streamed:
        threads = _threads_within(budget, threads)
    else:
        footprint.require_memory(grid.shape, scan.dtype, _volumes_held(job), threads, scan.path)

    with staging_folder(job.folder) as staging:
        store = _store_on_disk(scan, staging, budget) if streamed else Store()
        voxels = store.keep(store.open(scan))
        companions = Companions(job.inputs, scan, store)
        read = time.perf_counter()

        from ..engine.pipeline import segment

        try:
            result = segment(
                voxels,
                grid,
                settings=job.settings.replace(start=job.settings.start or "labels")
                if job.inputs.start
                else job.settings,
                threads=workers or threads,
                progress=lambda share, stage: progress(_READ + share * (_SEGMENTED - _READ), stage),
                allocate=store.allocate if streamed else None,
                executor=executor,
                **companions.arguments,
            )
        except InputError as error:
            raise InputError(f"{scan.path}: {error}") from error
        result = _styled_like(result, companions.seed_segments)
        result = dataclasses.replace(result, warnings=[*result.warnings, *_reading_flags(job, scan)])
        segmented = time.perf_counter()

        (staged := staging / "outputs").mkdir()
        saving = job.saving
        products = Products(
            result,
            saving.names(job.settings.anatomy),
            scan.path.absolute().name,
            saving.classes,
            saving.decimation,
            saving.pore_class,
        )
        volumes = VolumeWriter(staged, scan, grid, saving.zarr, threads)
        flags = write_outputs(
            products, saving, volumes, lambda share, stage: progress(_SEGMENTED + share * (1 - _SEGMENTED), stage)
        )
        now = time.perf_counter()
        timings = {"read": read - started, **result.timings, "write": now - segmented, "total": now - started}
        record = make_record(
            job,
            products,
            scan,
            flags,
            class_rows(result),
            timings={name: round(seconds, 4) for name, seconds in timings.items()},
            streamed=streamed,
            files={each.name: each.stat().st_size if each.is_file() else None for each in sorted(staged.iterdir())},
            fingerprint=stamp,
        )
        write_record(staged, record)
        publish(staged, job)
    progress(1, "Done")
    return record


def memory_in_one_piece(job: Job, scan: Source, threads: int) -> int:
    """The peak of a process that runs the job without streaming."""
    return PROGRAM_BYTES + footprint.memory_needed(scan.grid.shape, scan.dtype, _volumes_held(job), threads)


def _volumes_held(job: Job) -> int:
    return 1 + len(job.inputs.channels) + len(job.inputs.priors)


def _threads_within(budget: float, threads: int) -> int:
    for fewer in range(threads, 0, -1):
        if (needed := PROGRAM_BYTES + footprint.working_memory(fewer)) <= budget:
            return fewer
    raise InputError(f"--memory is too small: the program needs {describe_bytes(needed)} even when it streams")


def _store_on_disk(scan: Source, folder: Path, budget: float) -> Store:
    store = Store(folder, budget - PROGRAM_BYTES)
    store.require_disk(scan.path, 4 * math.prod(scan.grid.shape) + (0 if scan.stored else scan.nbytes))
    return store


def _styled_like(result: Result, segments: dict[int, Segment]) -> Result:
    """Classes keep the colours and terminology of the seeds that defined them."""
    classes = list(result.classes)
    for index, each in enumerate(classes):
        if (seed := segments.get(each.label)) and len(seed.color) == 3:
            classes[index] = dataclasses.replace(each, color=seed.color, terminology=seed.terminology)
    return dataclasses.replace(result, classes=tuple(classes))


def _reading_flags(job: Job, scan: Source) -> list[Flag]:
    if scan.has_spacing or job.inputs.reading.spacing:
        return list(scan.warnings)
    size = " × ".join(f"{each:g}" for each in scan.grid.spacing[::-1])
    message = f"The file does not give the whole voxel size, so {size} mm was assumed. Give it with --spacing."
    return [*scan.warnings, Flag("guessed-voxel-size", message)]
