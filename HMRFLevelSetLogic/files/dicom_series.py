"""Sorts the files of a study into volumes, and chooses one."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from .dicom_files import VOLUME_TAGS, Fault, Frame, is_segmentation, why_unusable

_ALIKE = 1e-3  # in direction cosines, and in millimetres of pixel size
_NOT_SCANS = ("SEG", "RTDOSE", "DOC")  # modalities
_MOST_LISTED = 50


@dataclass
class Series:
    """One volume: a DICOM series, or a part of one that differs from the rest in size, orientation or acquisition."""

    header: Any  # of one of its files
    frames: list[Frame]
    faults: list[Fault] = field(default_factory=list)
    part: str = ""  # such as "echo 2"
    key: str = ""  # its number, and where others share that, a second one

    @property
    def number(self) -> int:
        text = str(self.header.get("SeriesNumber"))
        return int(text) if text.isdecimal() else 0

    @property
    def description(self) -> str:
        return str(self.header.get("SeriesDescription") or "")

    @property
    def identity(self) -> object:
        return _identity(self.header)

    @property
    def folders(self) -> set[Path]:
        return {each.file.parent for each in self.frames} | {each.file.parent for each in self.faults}

    @property
    def is_at_one_place(self) -> bool:
        """As a film's frames are, or slices whose positions were blanked."""
        return len(self.frames) > 1 and {each.position for each in self.frames} == {self.frames[0].position or ()}

    @property
    def is_scan(self) -> bool:
        """False for scouts, screen captures, mosaics and the like. A damaged series may have been a scan."""
        if why_unusable(self.header) or self.header.get("Modality") in _NOT_SCANS:
            return False
        if "LOCALIZER" in (self.header.get("ImageType") or ()) or self.is_at_one_place:
            return False
        is_measured = all(each.position or (each.pixel_size and each.step) for each in self.frames[:1])
        return is_measured and len(self.frames) + len(self.faults) > 1

    def __str__(self) -> str:
        size = f"{self.header.get('Columns', '?')} × {self.header.get('Rows', '?')} × {len(self.frames)}"
        remarks = [self.part] * bool(self.part) + ["damaged"] * bool(self.faults)
        return ", ".join([f"{self.key}: {self.description!r}", size, *remarks])


def find_series(contents: Iterable[list[Frame] | Fault]) -> tuple[list[Series], list[Fault]]:
    """The volumes in order of their numbers, and the files too damaged to tell which they belong to."""
    frames: dict[object, list[Frame]] = defaultdict(list)
    faults: list[Fault] = []
    for found in contents:
        if isinstance(found, Fault):
            faults.append(found)
        elif found:
            frames[_identity(found[0].header)] += found
    parts = {
        identity: [each for alike in _by_shape(own) for each in _volumes(alike)] for identity, own in frames.items()
    }
    sound = {str(each.header.get("SOPInstanceUID")) for own in frames.values() for each in own} - {"None", ""}
    strays = []
    for fault in faults:
        if str(fault.header.get("SOPInstanceUID")) in sound:
            continue  # it was sent again
        # A header that was cut within its series' UID would pass for another series.
        if "Rows" in fault.header or _identity(fault.header) in frames:
            for each in parts.setdefault(_identity(fault.header), [Series(fault.header, [])]):
                each.faults.append(fault)
        else:
            strays.append(fault)
    series = sorted((each for own in parts.values() for each in own), key=lambda each: (each.number, -len(each.frames)))
    sharing, seen = Counter(each.number for each in series), Counter[int]()
    for each in series:
        seen[each.number] += 1
        each.key = f"{each.number}.{seen[each.number]}" if sharing[each.number] > 1 else str(each.number)
    return series, strays


def _identity(header: Any) -> object:
    """Anonymisers can give two patients' series one UID. Segmentations number their segments file by file."""
    names = ("SeriesInstanceUID", "StudyInstanceUID", "PatientID", *["SOPInstanceUID"] * is_segmentation(header))
    return tuple(str(header.get(name, "")) for name in names)


def _by_shape(frames: list[Frame]) -> list[list[Frame]]:
    """Frames of one size and orientation. A series may hold others, such as a localiser."""
    exact: dict[tuple[float, ...], list[Frame]] = defaultdict(list)
    for each in frames:
        geometry = (each.pixel_size or (0, 0)) + (each.orientation or (0,) * 6)
        exact[each.header.Rows, each.header.Columns, *geometry].append(each)
    parts: list[list[Frame]] = []
    shapes = np.empty((len(exact), 10))
    for shape, own in exact.items():
        alike = np.flatnonzero(abs(shapes[: len(parts)] - shape).max(axis=1) <= _ALIKE)
        if alike.size:
            parts[alike[0]] += own
        else:
            shapes[len(parts)] = shape
            parts.append(own)
    return parts


def heights(frames: list[Frame]) -> np.ndarray:
    """Millimetres along the slices' normal."""
    return np.array([each.position for each in frames]) @ np.cross(*frames[0].axes)


def _volumes(frames: list[Frame], part: str = "") -> Iterator[Series]:
    """Cuts a series where echoes, time points or acquisitions cover the same stretch.

    Those that follow each other are one volume, as when a CT's table moves in steps.
    """
    header = frames[0].header
    if len(frames) > 3 and all(each.position for each in frames) and not is_segmentation(header):
        for index, name in enumerate(VOLUME_TAGS):
            groups: dict[str, list[Frame]] = defaultdict(list)
            for each in frames:
                groups[each.volume[index]].append(each)
            if not 1 < len(groups) <= len(frames) / 2:
                continue
            starts, ends = np.array(sorted((min(own), max(own)) for own in map(heights, groups.values()))).T
            if (starts[1:] < ends[:-1]).any() and not (name == "acquisition" and _fill_each_other(frames)):
                for value, own in groups.items():
                    yield from _volumes(own, f"{part}, {name} {value}".removeprefix(", "))
                return
    yield Series(header, frames, part=part)


def _fill_each_other(frames: list[Frame]) -> bool:
    """Whether these may be the passes in which an MR scanner acquires one volume: each takes every second slice."""
    steps = np.diff(np.sort(heights(frames)))
    return frames[0].header.get("Modality") == "MR" and bool(steps.min() > 0.99 * steps.max())


def likeliest(path: Path, series: list[Series]) -> list[Series]:
    """Scouts and screen captures do not make a choice a real one, nor do lesser scans below a folder's own."""
    scans = [each for each in series if each.is_scan]
    own = [each for each in scans if path in each.folders]
    if own and max(len(each.frames) for each in own) < max(len(each.frames) for each in scans):
        return scans
    return own or scans or [each for each in series if len(each.frames) > 1] or series


def choose_series(path: Path, series: list[Series], wanted: str | None) -> Series:
    matches = series
    if wanted := (wanted or "").strip():
        matches = [
            each for each in series if wanted in (each.key, str(each.number), each.header.get("SeriesInstanceUID"))
        ]
        for test in (str.__eq__, str.__contains__):
            matches = matches or [each for each in series if test(each.description.casefold(), wanted.casefold())]
    matches = likeliest(path, matches)
    if len(matches) == 1:
        return matches[0]
    problem = "holds several series" if matches else f"has no series {wanted!r}"
    if matches and all(each.part for each in matches):
        problem = f"has a fourth dimension with {len(matches)} acquisitions, echoes or time points"
    listed = series if len(series) <= _MOST_LISTED else (matches or series)[:_MOST_LISTED]
    lines = [f"  {each}" for each in listed] + [f"  and {len(series) - len(listed):,} more"] * (listed is not series)
    raise InputError("\n".join([f"{path} {problem}. Choose one with --series, by number or description.", *lines]))
