"""Runs one job: read, segment, write."""

from __future__ import annotations

import dataclasses
import math
import time
import uuid
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ..engine import footprint
from ..errors import InputError
from ..files.raw import FileVoxels
from ..files.read import grid_for
from ..files.segments import Segment
from ..files.source import Source
from ..result import Result
from ..voxels.blocks import default_threads
from ..voxels.grid import Grid, Voxels
from ..voxels.machine import PROGRAM_BYTES, available_memory, describe_bytes
from .job import AUTO, Job
from .loading import Companions, Store, open_scan, reading_flags
from .ownership import EarlierResults, input_checksums, provenance_of
from .products import Products
from .publishing import publish, staging_for
from .record import Record, scan_record
from .writing import Progress, VolumeWriter, write_outputs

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
    started = time.perf_counter()
    progress(0, "Reading")
    job.require_possible()
    with staging_for(job) as staging, ExitStack() as context:
        scan = open_scan(job.inputs, job.threads or default_threads())
        grid = grid_for(scan, job.inputs.reading.spacing)
        store, threads = store_for(job, scan, staging.path, always_on_disk=executor is not None)
        checksums = input_checksums(job)
        voxels = store.keep(store.open(scan))
        if job.preset == AUTO:
            job = dataclasses.replace(job, preset=suggested_preset(voxels, grid))
            context.enter_context(_naming_guess(job.preset))
            job.require_possible()
            if store.folder:
                threads = _threads_within(job, scan, _budget(job), threads)
        provenance = provenance_of(job, checksums)
        EarlierResults(job).to_replace(provenance)
        companions = Companions(job.inputs, scan, store, voxels)
        read = time.perf_counter()

        from ..engine.pipeline import segment

        settings, saving = job.settings, job.saving
        try:
            result = segment(
                voxels,
                grid,
                settings=settings.replace(start=settings.start or "labels") if job.inputs.start else settings,
                threads=workers or threads,
                progress=_between(_READ, _SEGMENTED, progress),
                allocate=store.allocate if store.folder else None,
                executor=executor,
                **companions.arguments,
            )
        except InputError as error:
            raise InputError(f"{scan.path}: {error}") from error
        result = _styled_like(result, companions.seed_segments)
        result = dataclasses.replace(result, warnings=[*result.warnings, *reading_flags(job.inputs, scan, companions)])
        segmented = time.perf_counter()

        products = Products(
            result,
            job.outputs,
            scan.path.absolute().name,
            saving.classes,
            saving.decimation,
            saving.pore_class,
            _scratch_in(staging.path),
            threads,
            saving.least_pore,
        )
        volumes = VolumeWriter(staging.new, scan, grid, saving.zarr, threads)
        flags = write_outputs(products, saving, volumes, _between(_SEGMENTED, 1, progress))
        now = time.perf_counter()
        timings = {"read": read - started, **result.timings, "write": now - segmented, "total": now - started}
        record = scan_record(job, scan, grid, [*result.warnings, *flags], companions.notes) | _findings(job, products)
        record["timings"] = {name: round(seconds, 4) for name, seconds in timings.items()}
        record["streamed"] = store.folder is not None
        record = publish(staging, job, provenance, record)
    progress(1, "Done")
    return record


@contextmanager
def _naming_guess(preset: str) -> Iterator[None]:
    """An option may be refused only because of a preset that the user never named."""
    try:
        yield
    except InputError as error:
        raise InputError(
            f"{error}. The preset {preset} was chosen from the scan; name another with --preset"
        ) from error


def _between(start: float, end: float, progress: Progress) -> Progress:
    return lambda share, stage: progress(start + share * (end - start), stage)


def _findings(job: Job, products: Products) -> Record:
    result = products.result
    return {
        "preset": job.preset,
        "settings": result.settings.applicable(),
        "requested_settings": job.settings.applicable(),
        "noise": result.noise,
        "blur_voxels": result.blur[::-1],
        **products.findings(),
        "stages": [dataclasses.asdict(stage) for stage in result.stages],
    }


def _scratch_in(folder: Path) -> Callable[[tuple[int, ...], Any], FileVoxels]:
    """Outputs keep their volumes in files, so that none adds to the memory of the run. Each goes after its last use."""

    def allocate(shape: tuple[int, ...], dtype: Any) -> FileVoxels:
        voxels = FileVoxels.create(path := folder / uuid.uuid4().hex, shape, dtype)
        weakref.finalize(voxels, path.unlink, missing_ok=True)
        return voxels

    return allocate


def suggested_preset(voxels: Voxels, grid: Grid) -> str:
    from ..anatomy.suggest import suggest_preset

    return suggest_preset(voxels, grid.spacing)


def store_for(job: Job, scan: Source, folder: Path, always_on_disk: bool = False) -> tuple[Store, int]:
    """Where the job keeps its volumes, in memory or in files in `folder`, and how many threads fit beside them."""
    threads, budget = job.threads or default_threads(), _budget(job)
    if always_on_disk or (job.memory is not None and memory_in_one_piece(job, scan, threads) > budget):
        threads = _threads_within(job, scan, budget, threads)
        return _store_on_disk(scan, folder, budget), threads
    footprint.require_memory(scan.path, scan.grid.shape, memory_in_one_piece(job, scan, threads) - PROGRAM_BYTES)
    return Store(), threads


def memory_in_one_piece(job: Job, scan: Source, threads: int) -> int:
    """The peak of a process that runs the job without streaming."""
    anatomy = None if job.preset == AUTO else job.settings.anatomy
    volumes = 1 + len(job.inputs.channels) + len(job.inputs.priors)
    return PROGRAM_BYTES + footprint.memory_needed(scan.grid.shape, scan.dtype, volumes, threads, anatomy)


def _budget(job: Job) -> float:
    return min(job.memory or math.inf, available_memory())


def _threads_within(job: Job, scan: Source, budget: float, threads: int) -> int:
    for fewer in range(threads, 0, -1):
        if (needed := PROGRAM_BYTES + footprint.working_memory(scan.grid.shape, fewer, job.settings.anatomy)) <= budget:
            return fewer
    cause = "--memory is too small" if budget == job.memory else f"only {describe_bytes(int(budget))} is free"
    raise InputError(f"{cause}: the program needs {describe_bytes(needed)} of memory even when it streams")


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
