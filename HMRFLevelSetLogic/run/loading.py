"""Brings a job's volumes onto the scan's grid, in memory or in files."""

from __future__ import annotations

import dataclasses
import math
import shutil
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..files.formats import ReadOptions, main_file
from ..files.placing import placed_like
from ..files.raw import FileVoxels
from ..files.read import decoded_into, load, open_volume
from ..files.segments import Segment
from ..files.source import Source
from ..result import Flag
from ..voxels.grid import Region, Voxels, WritableVoxels
from ..voxels.machine import describe_bytes
from ..voxels.slabs import Computed, slabs
from .job import Inputs

STREAMABLE = "uncompressed NRRD or MetaImage, RAW, TIFF or OME-Zarr"


class Store:
    """Keeps volumes in memory or, given a folder, in files there. `room` is what one may take on its way to a file."""

    def __init__(self, folder: Path | None = None, room: float = math.inf) -> None:
        self.folder, self.room, self._numbers = folder, room, count()

    def allocate(self, shape: tuple[int, ...], dtype: Any = np.uint8) -> WritableVoxels:
        if self.folder is None:
            return np.zeros(shape, dtype)
        return FileVoxels.create(self.folder / f"scratch-{next(self._numbers)}", shape, dtype)

    def require_disk(self, path: Path, size: int) -> None:
        if self.folder and size > (free := shutil.disk_usage(self.folder).free):
            raise InputError(
                f"{path} is too large: streaming it needs {describe_bytes(size)} of disk space in the output folder, "
                f"and {describe_bytes(free)} is free. Crop it, or choose another folder"
            )

    def open(self, source: Source) -> Voxels:
        if self.folder is None:
            return load(source)
        if source.stored:
            return source.stored
        if source.pieces:
            return decoded_into(self.allocate(source.grid.shape, source.dtype), source)
        if 2 * source.nbytes > self.room:  # decoding takes a second copy
            raise InputError(
                f"{source.path} does not fit in the memory allowed, and {source.format} cannot be streamed. "
                f"Save it as {STREAMABLE}, or raise --memory"
            )
        return load(source)

    def keep(self, voxels: Voxels) -> Voxels:
        """The same voxels, cheap to read again and, with a folder, cheap to send to another process."""
        if isinstance(voxels, FileVoxels if self.folder else np.ndarray):
            return voxels
        kept = self.allocate(voxels.shape, voxels.dtype)
        for region in slabs(voxels.shape):
            kept[region] = voxels[region]
        return kept


def open_scan(inputs: Inputs, threads: int = 1) -> Source:
    scan = open_volume(inputs.scan, inputs.reading, threads)
    if scan.layers > 1 or scan.only:
        raise InputError(f"{scan.path} is a segmentation, not a scan. Pass it as --mask or --seeds")
    return scan


def reading_flags(inputs: Inputs, scan: Source, companions: Companions) -> list[Flag]:
    flags = [*scan.warnings, *companions.warnings]
    if inputs.reading.spacing:
        return [flag for flag in flags if flag.code != "two-voxel-sizes"]
    if scan.has_spacing:
        return flags
    size = " × ".join(f"{each:g}" for each in scan.grid.spacing[::-1])
    message = f"The file does not give the whole voxel size, so {size} mm was assumed. Give it with --spacing."
    return [*flags, Flag("guessed-voxel-size", message)]


class Companions:
    """The volumes that steer a run, as `segment` takes them, with their segments and what their readers remarked."""

    def __init__(self, inputs: Inputs, scan: Source, store: Store, scan_voxels: Voxels | None = None) -> None:
        self._inputs, self._scan, self._store, self._scan_voxels = inputs, scan, store, scan_voxels
        self.seed_segments: dict[int, Segment] = {}
        self.mask_segments: Sequence[Segment] = ()
        self.notes: list[str] = []
        self.warnings: list[Flag] = []
        self.arguments: dict[str, Any] = {
            "channels": [self._intensities(path, np.nan) for path in inputs.channels],
            "priors": [self._intensities(path, 0) for path in inputs.priors],
        }
        if inputs.mask:
            self.arguments["mask"] = self._mask(self._open(inputs.mask))
        if inputs.start:
            self.arguments["start"] = self._labels(self._open(inputs.start), "start")[0]
        if inputs.seeds:
            self.arguments["seeds"], self.seed_segments = self._labels(self._open(inputs.seeds), "seeds")
            self.arguments["names"] = {label: each.name for label, each in self.seed_segments.items()} or None

    def _open(self, path: Path) -> Source:
        """A RAW companion has the scan's size, and either its type or one byte a voxel."""
        size, own = self._scan.grid.shape[::-1], self._inputs.reading
        if main_file(path) != path:
            own = ReadOptions()
        elif path.is_file() and path.stat().st_size == math.prod(size):
            own = ReadOptions(shape=size, dtype="uint8")
        source = open_volume(path, dataclasses.replace(own, series=None))
        # A header that was copied from the scan repeats its remarks. --spacing would not mend a companion's voxel size.
        self.notes += [f"{path.name}: {note}" for note in source.notes if note not in self._scan.notes]
        flags = (flag for flag in source.warnings if flag.code != "two-voxel-sizes")
        self.warnings += [flag._replace(message=f"{path.name}: {flag.message}") for flag in flags]
        return source

    def _intensities(self, path: Path, outside: float) -> Voxels:
        source = self._open(path)
        if source.layers > 1:
            raise InputError(f"{path} is a segmentation with overlapping segments, not an image")
        return self._placed(self._store.open(source), source, "image", outside, smooth=True)

    def _mask(self, source: Source) -> Voxels:
        chosen = _choose(source, self._inputs.mask_segments)
        self.mask_segments = chosen or source.segments
        voxels = self._store.open(source.only(chosen) if chosen and source.only else source)

        def inside(region: Region) -> np.ndarray:
            part = voxels[region]
            if chosen:
                return np.logical_or.reduce([_layer(part, each) == each.value for each in chosen]).view(np.uint8)
            found = (part > 0) | (part < 0)  # NaN is outside
            return (found.max(axis=3) if found.ndim > 3 else found).view(np.uint8)

        return self._placed(Computed(source.grid.shape, inside, np.dtype(np.uint8)), source, "mask")

    def _labels(self, source: Source, role: str) -> tuple[Voxels, dict[int, Segment]]:
        voxels, segments = label_map(source, self._store)
        return self._placed(voxels, source, role), segments

    def _placed(self, voxels: Voxels, source: Source, role: str, outside: float = 0, smooth: bool = False) -> Voxels:
        match = self._scan_voxels if smooth else None
        kept = self._store.keep(placed_like(voxels, source, self._scan, outside, smooth, match))
        if not _has_content(kept):
            if _has_content(voxels):
                raise InputError(
                    f"no voxel of the {role} {source.path} lies on the scan {self._scan.path}. "
                    "Check that they belong together, or register them first"
                )
            if role != "image":
                raise InputError(f"the {role} {source.path} is empty: it has no voxel other than 0")
        return kept


def label_map(source: Source, store: Store, dtype: Any = np.uint8) -> tuple[Voxels, dict[int, Segment]]:
    """A file's labels, and its segments by label. Layers are merged and numbered in order, the last one on top."""
    listed = source.segments
    segments = {each.value if source.layers == 1 else number: each for number, each in enumerate(listed, 1)}
    voxels, highest = store.open(source), np.iinfo(dtype).max

    def labels(region: Region) -> np.ndarray:
        part = voxels[region]
        if source.layers > 1:
            part = np.select([_layer(part, each) == each.value for each in listed[::-1]], list(segments)[::-1])
        whole = np.rint(np.nan_to_num(part)) if part.dtype.kind == "f" else part
        if whole.min() < 0 or whole.max() > highest or (whole is not part and (abs(part - whole) > 0.01).any()):
            raise InputError(f"{source.path} is not a label map: its values must be whole numbers from 0 to {highest}")
        return whole.astype(dtype)

    return Computed(source.grid.shape, labels, np.dtype(dtype)), segments


def _has_content(voxels: Voxels) -> bool:
    return any(np.nan_to_num(voxels[region]).any() for region in slabs(voxels.shape))


def _layer(part: np.ndarray, segment: Segment) -> np.ndarray:
    return part[..., segment.layer] if part.ndim > 3 else part


def _choose(source: Source, keys: tuple[str, ...]) -> list[Segment]:
    """The segments with these names or, failing that, label values."""
    segments, chosen = source.segments, []
    for key in map(str.strip, keys):
        found = [each for each in segments if each.name == key]
        found = found or [each for each in segments if each.name.strip().casefold() == key.casefold()]
        if not found and key.isdecimal() and source.layers == 1:
            found = [Segment(key, 0, int(key), (), "")]
        if not found:
            known = ", ".join(repr(each.name) for each in segments)
            advice = f"choose from {known}" if known else "it stores no names, so give a label value"
            raise InputError(f"{source.path} has no segment {key!r}; {advice}")
        chosen += found
    return chosen
