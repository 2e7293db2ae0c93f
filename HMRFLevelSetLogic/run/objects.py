"""Grows objects from strokes, or snaps a region, from files to files."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..anatomy.identity import plain_identity
from ..errors import InputError
from ..files.checksums import checksum_of_value
from ..files.read import grid_for
from ..files.segments import Segment
from ..files.tables import Table, write_table
from ..result import TissueClass
from ..voxels.blocks import default_threads
from ..voxels.grid import EVERYWHERE, Grid
from ..voxels.slabs import slabs
from .job import Job
from .loading import Companions, Store, open_scan, reading_flags
from .ownership import input_checksums, provenance_of
from .products import volume_row
from .publishing import publish, staging_for
from .record import VOLUMES, Record, scan_record
from .writing import Progress, VolumeWriter


def run_grow(job: Job, progress: Progress) -> Record:
    """The strokes are the job's seeds."""

    def draw(image: np.ndarray, grid: Grid, marks: Mapping[str, Any]) -> np.ndarray:
        from ..grow import grow

        return grow(image, grid, marks["seeds"][EVERYWHERE], threads=job.threads, progress=progress)

    return _run(job, draw, {"command": "grow"})


def run_snap(job: Job, distance: float, progress: Progress) -> Record:
    """The region is the job's mask."""

    def draw(image: np.ndarray, grid: Grid, marks: Mapping[str, Any]) -> np.ndarray:
        from ..snap import snap

        region = marks["mask"][EVERYWHERE]
        return snap(image, grid, region, distance, threads=job.threads, progress=progress).astype(np.uint8)

    return _run(job, draw, {"command": "snap", "distance_mm": distance})


def _run(job: Job, draw: Callable[[np.ndarray, Grid, Mapping[str, Any]], np.ndarray], request: Record) -> Record:
    started = time.perf_counter()
    threads = job.threads or default_threads()
    job.require_possible()
    with staging_for(job) as staging:
        scan, store = open_scan(job.inputs, threads), Store()
        grid = grid_for(scan, job.inputs.reading.spacing)
        provenance = provenance_of(job, input_checksums(job))
        provenance = provenance._replace(fingerprint=checksum_of_value([provenance.fingerprint, request]))
        image, companions = store.open(scan)[EVERYWHERE], Companions(job.inputs, scan, store)
        try:
            labels = draw(image, grid, companions.arguments)
        except InputError as error:
            raise InputError(f"{scan.path}: {error}") from error
        segments = {1: _merged(companions.mask_segments)} if job.inputs.mask else companions.seed_segments
        classes = _described(labels, image, grid, segments)
        rows = [volume_row(each) | {"mean": each.mean, "sd": each.sd} for each in classes]
        volumes = VolumeWriter(staging.new, scan, grid, job.saving.zarr, threads)
        flags = volumes.write("labels", labels, classes)
        write_table(staging.new / VOLUMES, *Table.of(rows, "label", "name"))
        flags = [*reading_flags(job.inputs, scan, companions), *flags]
        record = scan_record(job, scan, grid, flags, companions.notes) | request
        record |= {"classes": rows, "timings": {"total": round(time.perf_counter() - started, 4)}}
        return publish(staging, job, provenance, record)


def _merged(segments: Sequence[Segment]) -> Segment:
    if len(segments) == 1:
        return segments[0]
    return Segment(" + ".join(each.name for each in segments) or "region", 0, 1, (), "")


def _described(
    labels: np.ndarray, image: np.ndarray, grid: Grid, segments: Mapping[int, Segment]
) -> tuple[TissueClass, ...]:
    """Each label that occurs, under the name and colour of the segment that it came from."""
    sums = np.zeros((4, 256))  # of each label: its voxels, those with a value, their values and their squares
    for region in slabs(labels.shape):
        inside = labels[region] > 0
        own, values = labels[region][inside], image[region][inside].astype(float)
        known = np.isfinite(values)
        values[~known] = 0
        sums += [np.bincount(own, weights, 256) for weights in (None, known, values, values**2)]
    classes = []
    for label in np.flatnonzero(sums[0]).tolist():
        voxels, count, total, squares = sums[:, label].tolist()
        name, color, terminology = plain_identity(label, f"object {label}")
        if segment := segments.get(label):
            name, color, terminology = segment.name, segment.color or color, segment.terminology  # type: ignore[assignment]
        mean, volume = total / (count or np.nan), voxels * grid.voxel_volume
        sd = float(np.sqrt(np.maximum(squares / (count or np.nan) - mean**2, 0)))
        classes.append(TissueClass(label, name, color, terminology, mean, sd, int(voxels), volume, volume))
    return tuple(classes)
