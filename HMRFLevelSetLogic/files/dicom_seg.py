"""A DICOM SEG as a label map. It has a frame for each segment in each slice, and mostly none where that is empty."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from .dicom_files import MOST_FRAMES, Frame, stored_frames
from .dicom_series import heights
from .segments import Segment
from .slices import ROUNDING, SAME_HEIGHT, SliceStack
from .source import Pieces, Source, planes_as_pieces


def open_segmentation(path: Path, frames: list[Frame]) -> Source:
    """Segments keep their numbers, and the higher one wins where two overlap."""
    first, header = frames[0], frames[0].header
    if not (first.pixel_size and all(each.position for each in frames)):
        raise InputError(f"{first.file} does not say where its segments lie. Export it again")
    names = {int(each.SegmentNumber): each.get("SegmentLabel") for each in header.get("SegmentSequence", ())}
    numbers = sorted({*names, *(each.segment for each in frames)} - {0})
    segments = tuple(Segment(str(names.get(number) or f"Segment_{number}"), 0, number, (), "") for number in numbers)
    slices, positions = _slices(frames, SAME_HEIGHT * min(first.pixel_size))
    shape, dtype = (header.Rows, header.Columns), np.min_scalar_type(max(numbers, default=1))
    stack = SliceStack(path, positions, first.axes, first.pixel_size, shape, first.step or 1.0)

    def only(chosen: Sequence[Segment]) -> Source:
        wanted = [each.value for each in chosen]

        def painted() -> Iterator[np.ndarray]:
            stored = stored_frames(first.file, header)
            for own in slices:
                plane = np.zeros(shape, dtype)
                for each in sorted(own, key=lambda frame: frame.segment):
                    if header.get("SegmentationType") == "LABELMAP":
                        plane[:] = np.where(np.isin(stored(each.number), wanted), stored(each.number), 0)
                    elif each.segment in wanted or not numbers:
                        plane[stored(each.number) > _half(header)] = each.segment or 1
                yield plane

        def pieces() -> Pieces:
            return planes_as_pieces(map(np.nan_to_num, stack.planes(painted(), smooth=False)))

        return Source(path, "DICOM SEG", stack.grid, dtype, pieces=pieces, segments=segments, only=only)

    return only(segments)


def _half(header: Any) -> float:
    """A pixel above this is inside. Some programs store only 0 and 1 as fractions, and say so."""
    return header.get("MaximumFractionalValue", 1) / 2


def _slices(frames: list[Frame], tolerance: float) -> tuple[list[list[Frame]], np.ndarray]:
    """The frames in each slice and the slices' positions, with an empty slice for each that was left out."""
    own_heights = heights(frames)
    order = np.argsort(own_heights)
    groups = np.split(order, 1 + np.flatnonzero(np.diff(own_heights[order]) > tolerance))
    gaps = np.diff([own_heights[each[0]] for each in groups])
    least = gaps.min(initial=np.inf)
    # A stated step may be a thickness, and slices may overlap. Where they are evenly spaced, the least gap tells.
    even = np.allclose(gaps / least, np.rint(gaps / least), rtol=0, atol=ROUNDING)
    slices, positions = [[frames[each] for each in groups[0]]], [np.array(frames[groups[0][0]].position)]
    for group, gap in zip(groups[1:], gaps, strict=True):
        frame = frames[group[0]]
        step = max(frame.step, slices[-1][0].step) or least
        count = max(1, round(gap / (min(step, least) if even else step)))
        if len(slices) + count > MOST_FRAMES:
            raise InputError(f"{frame.file} spans more than {MOST_FRAMES:,} slices. Export it again")
        positions += list(np.linspace(positions[-1], np.array(frame.position), count + 1)[1:])
        slices += [[]] * (count - 1) + [[frames[each] for each in group]]
    return slices, np.array(positions)
