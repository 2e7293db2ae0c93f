"""Finds the scans of a cohort in a folder tree, and names their output folders."""

from __future__ import annotations

import dataclasses
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..files.formats import files_behind, format_of, natural_order, stacks_among, visible_files, without_ending
from ..run.job import Inputs, Job
from ..run.ownership import is_result
from ..run.record import RECORD
from . import bids

_SEGMENTATION = re.compile(r"\.seg\.nrrd$|(^|[-_. ])((brain)?mask|d?seg|probseg|segmentation|labels?)\.", re.I)


class Cohort(NamedTuple):
    scans: dict[str, Inputs]  # by the name of the output folder, with / between its parts
    notes: list[str]


def find_cohort(job: Job, patterns: Sequence[str]) -> Cohort:
    """The scans below `job.inputs.scan`, each with the job's other inputs."""
    root, notes = job.inputs.scan, list[str]()
    found = list(_scans_below(root, job.folder, job.inputs.reading.shape is not None, top=True))

    def fitting(paths: Iterable[Path], patterns: Sequence[str]) -> list[Path]:
        return [each for each in paths if matches(each.relative_to(root).as_posix(), patterns)]

    channels: dict[Path, tuple[Path, ...]] = {}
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
    if any(not _is_picture(each) for each in chosen):
        chosen = _without(chosen, [each for each in chosen if _is_picture(each)], "pictures", notes)
    if not any(_SEGMENTATION.search(pattern + ".") for pattern in patterns):
        masks = [each for each in chosen if _SEGMENTATION.search(each.name)]
        chosen = _without(chosen, masks, "masks or labels", notes)
    if not chosen:
        raise InputError(" ".join([f"no scan was found in {root}.", *notes, "Check the folder and any --match."]))

    paths = [each.relative_to(root) if each != root else Path(root.resolve().name) for each in chosen]
    scans = {}
    for scan, path, name in zip(chosen, paths, mirrored_names(paths), strict=True):
        inputs = for_scan(job.inputs, scan)
        if (job.folder / path / RECORD).exists() and path.as_posix() not in scans:  # a wider run kept its ending
            name = path.as_posix()
        scans[name] = dataclasses.replace(inputs, channels=inputs.channels or channels.get(scan, ()))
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


def _is_picture(path: Path) -> bool:
    return not path.is_dir() and format_of(path) == "picture"


def _scans_below(folder: Path, output: Path, with_raw: bool, top: bool = False) -> Iterator[Path]:
    try:
        subfolders = [each for each in folder.iterdir() if each.is_dir() and not each.name.startswith(".")]
        yield from _scans_in(folder, with_raw, top)
    except OSError:
        yield folder  # so that it is listed as failed, with the cause
        return
    for each in sorted(subfolders, key=natural_order) if format_of(folder) != "zarr" else ():
        loops = each.is_symlink() and any(each.samefile(above) for above in each.absolute().parents)
        results = (output.exists() and each.samefile(output)) or is_result(each)
        if not (loops or results or each.name == "__MACOSX"):
            yield from _scans_below(each, output, with_raw)


def _scans_in(folder: Path, with_raw: bool, top: bool) -> list[Path]:
    if format_of(folder) == "zarr":
        return [folder]
    formats = {file: format_of(file) for file in visible_files(folder) if not is_result(file)}

    def having(*wanted: str) -> list[Path]:
        return [file for file, format in formats.items() if format in wanted]

    scans = having("nifti", "nrrd", "metaimage")
    data = {each for header in scans if header.exists() for each in files_behind(header)}
    scans += [each for each in having("raw") if with_raw and each not in data]
    if having("dicom"):
        return [folder, *scans]
    # Numbered pictures in a subfolder are the slices of one scan; in the top folder, each is a scan.
    stacks = stacks_among(having("tiff", "picture"))
    if not top and not scans and any(len(each) > 2 and _is_one_slice(each[0]) for each in stacks):
        return [folder]
    return sorted(scans + having("tiff", "picture"), key=natural_order)


def _is_one_slice(file: Path) -> bool:
    from ..files.pictures import open_picture

    try:
        return open_picture(file).shape[0] == 1
    except InputError:
        return True
