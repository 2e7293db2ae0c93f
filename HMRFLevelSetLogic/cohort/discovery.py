"""Finds the scans of a cohort in a folder tree, and names their output folders."""

from __future__ import annotations

import dataclasses
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..files.formats import files_behind, format_of, natural_order, stacks_among, visible_files, without_ending
from ..run.job import Inputs, Job
from ..run.record import COHORT_RECORD, read_record

_SEGMENTATION = re.compile(r"\.seg\.nrrd$|(^|[-_. ])((brain)?mask|d?seg|probseg|segmentation|labels?)\.", re.I)
_BIDS_CONTRAST = {"brain-t1": "*_T1w.*", "brain-t2": "*_T2w.*"}


class Cohort(NamedTuple):
    scans: dict[str, Inputs]  # by the name of the output folder, with / between its parts
    notes: list[str]


def find_cohort(job: Job, patterns: Sequence[str]) -> Cohort:
    """The scans below `job.inputs.scan`, each with the job's other inputs."""
    root, notes = job.inputs.scan, []
    found = list(_scans_below(root, job.folder, job.inputs.reading.shape is not None, top=True))
    if (root / "dataset_description.json").is_file():
        found = [each for each in found if each.relative_to(root).as_posix().startswith("sub-")]
        if not patterns:
            found = [each for each in found if each.parent.name in ("anat", "ct", "micr")]
            patterns = [_BIDS_CONTRAST.get(job.settings.anatomy, "*")]
            notes.append(f"This is a BIDS dataset: only anatomical scans named {patterns[0]} are taken.")
    found = [each for each in found if matches(each.relative_to(root).as_posix(), patterns)]
    steering = {os.path.abspath(path) for each in found for path in for_scan(job.inputs, each).paths[1:]}
    found = [each for each in found if os.path.abspath(each) not in steering]
    if any(not _is_picture(each) for each in found):
        found = _without(found, [each for each in found if _is_picture(each)], "pictures", notes)
    if not any(_SEGMENTATION.search(pattern + ".") for pattern in patterns):
        found = _without(found, [each for each in found if _SEGMENTATION.search(each.name)], "masks or labels", notes)
    if not found:
        raise InputError(" ".join([f"no scan was found in {root}.", *notes, "Check the folder and any --match."]))
    names = mirrored_names([each.relative_to(root) if each != root else Path(root.resolve().name) for each in found])
    return Cohort({name: for_scan(job.inputs, each) for name, each in zip(names, found, strict=True)}, notes)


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
        results = (output.exists() and each.samefile(output)) or (each / COHORT_RECORD).exists() or read_record(each)
        if not (loops or results or each.name == "__MACOSX"):
            yield from _scans_below(each, output, with_raw)


def _scans_in(folder: Path, with_raw: bool, top: bool) -> list[Path]:
    if format_of(folder) == "zarr":
        return [folder]
    formats = {file: format_of(file) for file in visible_files(folder)}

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
