"""Finds the scans of a cohort in a folder tree, and names their output folders."""

from __future__ import annotations

import dataclasses
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..errors import InputError
from ..files.formats import (
    FEWEST_SLICES,
    files_behind,
    format_of,
    main_file,
    natural_order,
    stacks_among,
    visible_files,
    without_ending,
)
from ..run.job import Inputs, Job
from ..run.ownership import is_result
from ..run.record import COHORT_RECORD, RECORD
from . import bids

if TYPE_CHECKING:
    from .studies import Studies

_SEGMENTATION = re.compile(r"\.seg\.nrrd$|(^|[-_. ])((brain)?mask|d?seg|probseg|segmentation|labels?)\.", re.I)


class Cohort(NamedTuple):
    scans: dict[str, Inputs]  # by the name of the output folder, with / between its parts
    notes: list[str]


def find_cohort(job: Job, patterns: Sequence[str]) -> Cohort:
    """The scans below `job.inputs.scan`, each with the job's other inputs."""
    root, notes, search = job.inputs.scan, list[str](), _Search(job)
    found = search.scans()
    _without([], search.without_volume, "DICOM without a volume", notes)
    channels: dict[Path, tuple[Path, ...]] = {}

    def fitting(paths: Iterable[Path], patterns: Sequence[str]) -> list[Path]:
        def fits(path: Path) -> bool:
            return matches(path.relative_to(root).as_posix(), patterns)

        return [each for each in paths if fits(each) or (each in search.series and fits(each.parent))]

    def inputs_of(scan: Path) -> Inputs:
        if key := search.series.get(scan):
            inputs = for_scan(job.inputs, scan.parent)
            return dataclasses.replace(inputs, reading=dataclasses.replace(inputs.reading, series=key))
        inputs = for_scan(job.inputs, scan)
        return dataclasses.replace(inputs, channels=inputs.channels or channels.get(scan, ()))

    if bids.is_dataset(root):
        found = [each for each in found if each.relative_to(root).as_posix().startswith("sub-")]
        channels = bids.anatomical_scans(found, job.settings.anatomy)
        notes.append(_bids_note(job.settings.anatomy))
        # A pattern narrows the usual scans; only one that fits none of them names other files.
        wanted = {each for one in patterns for each in fitting(channels, [one]) or fitting(found, [one])}
        chosen = [each for each in found if each in (wanted if patterns else channels)]
    else:
        chosen = fitting(found, patterns)
    steering = {os.path.abspath(path) for each in chosen for path in for_scan(job.inputs, each).paths[1:]}
    chosen = [each for each in chosen if os.path.abspath(each) not in steering]
    if len(pictures := [each for each in chosen if search.is_picture(each)]) < len(chosen):
        chosen = _without(chosen, pictures, "pictures", notes)
    if not any(_SEGMENTATION.search(pattern + ".") for pattern in patterns):
        masks = [each for each in chosen if _SEGMENTATION.search(each.name)]
        chosen = _without(chosen, masks, "masks or labels", notes)
    if not chosen:
        raise InputError(" ".join([f"no scan was found in {root}.", *notes, "Check the folder and any --match."]))

    paths = [each.relative_to(root) if each != root else Path(root.resolve().name) for each in chosen]
    scans = {}
    for scan, path, name in zip(chosen, paths, mirrored_names(paths), strict=True):
        if (job.folder / path / RECORD).exists() and path.as_posix() not in scans:  # a wider run kept its ending
            name = path.as_posix()
        scans[name] = inputs_of(scan)
    return Cohort(scans, notes)


def _bids_note(anatomy: str) -> str:
    first, *others = bids.CONTRASTS.get(anatomy, ("anatomical",))
    pairing = f", with the {' and '.join(others)} of the same visit as channels" if others else ""
    return f"This is a BIDS dataset: the {first} scans are taken{pairing}."


def matches(name: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern fits the path, or its end, in any letter case."""
    return not patterns or any(fnmatchcase(f"/{name}".casefold(), f"*/{each}".casefold()) for each in patterns)


def for_scan(shared: Inputs, scan: Path) -> Inputs:
    """In a path, {name} is the scan's name without its ending, and {folder} the folder that holds it."""

    def filled(path: Path) -> Path:
        values = {"{name}": without_ending(scan.name), "{folder}": str(scan.parent)}
        return Path(re.sub(r"\{name}|\{folder}", lambda match: values[match[0]], str(path)))

    return dataclasses.replace(shared.with_paths(filled), scan=scan)


def mirrored_names(paths: Sequence[Path]) -> list[str]:
    """Relative paths without their endings. Those that would then collide keep them, and true repeats are numbered."""
    short = [without_ending(path.as_posix()) for path in paths]
    uses, taken, names = Counter(map(str.casefold, short)), set(), []
    for path, name in zip(paths, short, strict=True):
        name = plain = name if uses[name.casefold()] == 1 else path.as_posix()
        copies = 1
        while name.casefold() in taken:
            name = f"{plain}-{(copies := copies + 1)}"
        taken.add(name.casefold())
        names.append(name)
    return names


def _without(found: list[Path], unwanted: list[Path], kind: str, notes: list[str]) -> list[Path]:
    if unwanted:
        notes.append(f"Left out as {kind}: {len(unwanted)}, such as {unwanted[0]}. A table of scans can name any file.")
    dropped = set(unwanted)
    return [each for each in found if each not in dropped]


class _Search:
    """Walks a tree. One of several DICOM series in a folder is found as `folder/series-KEY`, and listed in `series`."""

    def __init__(self, job: Job) -> None:
        self._root, self._output, self._reading = job.inputs.scan, job.folder, job.inputs.reading
        self.series: dict[Path, str] = {}
        self.without_volume: list[Path] = []
        self._studies: Studies | None = None  # made at the first DICOM file, since pydicom loads slowly
        self._joined: set[Path] = set()  # to be searched as one study, though they hold only subfolders
        self._jpeg_stacks: set[Path] = set()

    def scans(self) -> list[Path]:
        found = list(self._scans_below(self._root))
        if self._studies and (joined := self._studies.above_split_series(self._root)):
            self._joined, self.series, self.without_volume = joined, {}, []
            return list(self._scans_below(self._root))
        return found

    def is_picture(self, scan: Path) -> bool:
        """Among DICOM scans, one-page TIFFs and stacks of JPEGs are a CD's logos and previews too."""
        format = format_of(scan)
        if self._studies and (scan in self._jpeg_stacks or (format == "tiff" and _is_one_slice(scan))):
            return True
        return format == "picture"

    def _scans_below(self, folder: Path, in_study: bool = False) -> Iterator[Path]:
        """`in_study` says that a folder above has been searched for DICOM, to its depth."""
        if format_of(folder) == "zarr":
            yield folder
            return
        try:
            subfolders = [each for each in folder.iterdir() if each.is_dir() and not each.name.startswith(".")]
            formats = {file: format_of(file) for file in visible_files(folder) if not is_result(file)}
            has_dicom = any(kind == "dicom" or main_file(file) == folder for file, kind in formats.items())
            if not in_study and (has_dicom or folder in self._joined):
                in_study = True
                yield from self._dicom_scans(folder)
            yield from self._other_scans(folder, formats, in_study)
        except (OSError, InputError):
            yield folder  # so that it is listed as failed, with the cause
            return
        for each in sorted(subfolders, key=natural_order):
            loops = each.is_symlink() and any(each.samefile(above) for above in each.absolute().parents)
            results = (self._output.exists() and each.samefile(self._output)) or is_result(each)
            if not (loops or results or each.name == "__MACOSX"):
                passed_over = each.is_symlink() or any((each / name).exists() for name in (RECORD, COHORT_RECORD))
                yield from self._scans_below(each, in_study and not passed_over)

    def _dicom_scans(self, study: Path) -> Iterator[Path]:
        from .studies import Studies

        self._studies = self._studies or Studies()
        if not (volumes := self._studies.scans_in(study)):
            self.without_volume.append(study)
        for folder, key in [(study, None)] if volumes and self._reading.series else volumes:
            if key:
                self.series[folder := folder / f"series-{key}"] = key
            yield folder

    def _other_scans(self, folder: Path, formats: dict[Path, str | None], in_study: bool) -> list[Path]:
        def having(*wanted: str) -> list[Path]:
            return [file for file, format in formats.items() if format in wanted]

        scans = having("nifti", "nrrd", "metaimage")
        data = {each for header in scans if header.exists() for each in files_behind(header)}
        scans += [each for each in having("raw") if self._reading.shape and each not in data]
        if having("dicom"):
            return scans
        pictures = having("tiff") if in_study else having("tiff", "picture")  # a CD's are logos and previews
        # Numbered pictures in a subfolder are the slices of one scan; in the top folder, each is a scan.
        stacks = stacks_among(pictures) if folder != self._root and not scans else []
        if any(len(each) >= FEWEST_SLICES and _is_one_slice(each[0]) for each in stacks):
            if all(each.suffix.lower() in (".jpg", ".jpeg") for each in pictures):
                self._jpeg_stacks.add(folder)
            return [folder]
        return sorted(scans + pictures, key=natural_order)


def _is_one_slice(file: Path) -> bool:
    from ..files.pictures import open_picture

    try:
        return open_picture(file).shape[0] == 1
    except InputError:
        return True
