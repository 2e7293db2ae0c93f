"""A DICOM series as a volume. Each slice is placed by its own header, which SimpleITK does not do."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..result import Flag
from ..voxels.slabs import in_order
from .dicom_files import Fault, Frame, is_compressed, is_segmentation, read_frames, stored_frames, why_unusable
from .dicom_seg import open_segmentation
from .dicom_series import Series, choose_series, find_series, heights
from .formats import ReadOptions
from .slices import SAME_HEIGHT, SliceStack
from .source import Pieces, Source, planes_as_pieces, rescaled_type, too_many_dimensions

_BELOW_AIR = -1100  # HU; a CT's lowest value is padding if it is under this
_MOST_SHARED = 0.25  # of a series' slices may repeat a place; a second volume would repeat half
_SHORT_STEP = 0.8  # of the steps beside it
_COARSEST_ROUNDING = 0.1  # mm, of a position in a header


def quietly() -> warnings.catch_warnings:
    """pydicom remarks on values that we do not use, and may quote a patient's name as it does."""
    return warnings.catch_warnings(action="ignore")


def open_dicom(path: Path, files: list[Path], options: ReadOptions, threads: int) -> Source | None:
    """None if the files hold no image."""
    with quietly():
        found, strays = find_series(map(read_frames, files))
        if strays and not found:
            raise strays[0].error
        if not found:
            return None
        series = choose_series(path, found, options.series)
        if series.faults:
            raise series.faults[0].error
        if problem := why_unusable(series.header):
            raise InputError(f"{series.frames[0].file} {problem}")
        if is_segmentation(series.header):
            return open_segmentation(path, series.frames)
        if series.is_at_one_place:
            series.frames = _unplaced(path, series.frames, options)
        notes = [f"Series {series.key} was read, of {len(found)} in the folder."] if len(found) > 1 else []
        return _open_series(path, series, strays, notes, threads if is_compressed(series.header) else 1)


def _unplaced(path: Path, frames: list[Frame], options: ReadOptions) -> list[Frame]:
    """Different pictures at one place are slices only if the user says how far apart they are."""
    if options.spacing and len({each.volume[:2] for each in frames}) == 1:  # of one echo and time point
        return [each._replace(position=None) for each in frames]
    if len({str(each.header.get("SOPInstanceUID")) for each in frames}) == 1 and not frames[-1].number:
        return frames  # one slice, sent again
    error = too_many_dimensions(path, len(frames), "pictures at one place")
    raise InputError(f"{error}. If they are slices, give their distance with --spacing")


def _open_series(path: Path, series: Series, strays: list[Fault], notes: list[str], threads: int) -> Source:
    first, placed = series.frames[0], all(each.position for each in series.frames)
    frames = _in_order(path, series.frames, placed)
    step = first.step if placed else _step_of_locations(frames) or first.step
    if placed:
        _require_one_comb(path, np.diff(heights(frames)))
        positions = np.array([each.position for each in frames])
    else:
        positions = np.arange(len(frames))[:, None] * (step or 1.0) * np.cross(*first.axes)
    plane_shape = first.header.Rows, first.header.Columns
    stack = SliceStack(path, positions, first.axes, first.pixel_size or (1.0, 1.0), plane_shape, step or 1.0)
    dtype = _type_of(frames) if stack.regular else np.dtype(np.float32)
    has_padding = not stack.regular and first.header.get("Modality") == "CT"

    def stored_planes() -> Iterator[np.ndarray]:
        runs = [list(own) for _, own in groupby(frames, key=lambda each: each.file)]
        decoded = in_order(lambda own: stored_frames(own[0].file, own[0].header), runs, threads)
        for own, stored in zip(runs, decoded, strict=True):
            for each in own:
                values = _rescaled(stored(each.number), each, dtype)
                if has_padding and values.min() < _BELOW_AIR:
                    values = np.where(values == values.min(), np.nan, values)  # so that it is not blended with air
                yield values

    def pieces() -> Pieces:
        with quietly():
            yield from planes_as_pieces(stack.planes(stored_planes()))

    flags = [*stack.warnings, *_stray_flags(strays, series.folders, has_gaps=bool(stack.warnings))]
    if len(frames) == 1 and placed and path.is_file():
        flags.append(
            Flag("one-slice", "This DICOM file is a single slice. To segment its whole series, give the folder.")
        )
    if _alternate(frames):
        message = "The slices come from several acquisitions in turn. Check that they match in position and contrast."
        flags.append(Flag("interleaved-acquisitions", message))
    return Source(
        path,
        "DICOM",
        stack.grid,
        dtype,
        pieces=pieces,
        has_spacing=bool(first.pixel_size and (step or (placed and len(frames) > 1))),
        has_position=placed and bool(first.pixel_size),
        notes=(*notes, *stack.notes),
        warnings=tuple(flags),
    )


def _in_order(path: Path, frames: list[Frame], placed: bool) -> list[Frame]:
    """Along the normal, or by their numbers. A slice that has the place and the pixels of another is a copy of it."""
    places = heights(frames) if placed else np.array([int(each.header.get("InstanceNumber") or 0) for each in frames])
    order = np.argsort(places, kind="stable")
    repeats = np.diff(places[order], prepend=-np.inf) <= SAME_HEIGHT * min(frames[0].pixel_size or (1.0,))
    kept: list[Frame] = []
    headers = {each.file: each.header for each in frames}
    stored = lru_cache(2)(lambda file: stored_frames(file, headers[file]))  # two multi-frame files are read once
    for index, repeat in zip(order, repeats, strict=True):
        frame = frames[index]
        if repeat and (placed or frame.file != kept[-1].file and frame.number == kept[-1].number):
            if np.array_equal(stored(frame.file)(frame.number), stored(kept[-1].file)(kept[-1].number)):
                continue
            if placed and frame.volume[-1] != kept[-1].volume[-1] and repeats.mean() < _MOST_SHARED:
                continue  # where one acquisition ends and the next begins
            if placed:
                raise too_many_dimensions(path, -(-len(frames) // int(np.sum(~repeats))), "echoes or time points")
        kept.append(frame)
    return kept


def _step_of_locations(frames: list[Frame]) -> float:
    """Slices without positions may still give their heights. 0 if they do not."""
    locations = [each.header.get("SliceLocation") for each in frames]
    known = len(frames) > 1 and all(isinstance(each, float) for each in locations)
    return float(np.median(abs(np.diff(locations)))) if known else 0.0


def _require_one_comb(path: Path, steps: np.ndarray) -> None:
    """Steps that are short and long in turn are those of two acquisitions which no tag tells apart."""
    short = steps[1:-1] < _SHORT_STEP * np.minimum(steps[:-2], steps[2:]) - _COARSEST_ROUNDING
    if (short[:-4] & short[2:-2] & short[4:]).any():
        raise too_many_dimensions(path, 2, "acquisitions whose slices alternate")


def _alternate(frames: list[Frame]) -> bool:
    runs = [acquisition for acquisition, _ in groupby(each.volume[-1] for each in frames)]
    return len(runs) > 2 * len(set(runs))


def _stray_flags(strays: list[Fault], folders: set[Path], has_gaps: bool) -> list[Flag]:
    """An unreadable file among the slices is one of them if a slice is missing, and otherwise may be the last."""
    if not (beside := [each for each in strays if each.file.parent in folders]):
        return []
    if has_gaps:
        raise beside[0].error
    message = (
        f"Files beside the slices cannot be read: {len(beside)}, such as {beside[0].file.name}. "
        "If they belong to this series, it lacks slices at an end; copy or export it again."
    )
    return [Flag("unreadable-files", message)]


def _type_of(frames: list[Frame]) -> np.dtype:
    def one(frame: Frame) -> np.dtype:
        header = frame.header
        if "PixelData" not in header or "ModalityLUTSequence" in header:
            return np.dtype(np.float32)
        low = -(1 << header.BitsStored - 1) if header.PixelRepresentation else 0
        return rescaled_type((low, low + (1 << header.BitsStored) - 1), *frame.rescale)

    return np.result_type(*{one(each) for each in frames})


def _rescaled(values: np.ndarray, frame: Frame, dtype: np.dtype) -> np.ndarray:
    """The modality's own units, by PS3.3 C.11.1."""
    if tables := frame.header.get("ModalityLUTSequence"):
        (_, first, _), table = tables[0].LUTDescriptor, tables[0].LUTData
        table = np.frombuffer(table, "<u2") if isinstance(table, bytes) else np.ravel(table)
        return table.take(values.astype(int) - first, mode="clip")
    if frame.rescale == (1, 0):
        return values
    slope, intercept = np.array(frame.rescale).astype(dtype if dtype.kind == "f" else np.int32)
    return values.astype(slope.dtype) * slope + intercept
