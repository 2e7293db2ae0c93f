"""The anatomical scans of a BIDS dataset, and which of them show one subject at one visit."""

from __future__ import annotations

import re
from pathlib import Path

from ..files.formats import without_ending

# For each brain anatomy, the suffixes that it takes. The first that a visit has is the scan, and the rest are channels.
CONTRASTS = {"brain": ("T1w", "T2w", "FLAIR"), "brain-t1": ("T1w",), "brain-t2": ("T2w",)}


def is_dataset(folder: Path) -> bool:
    return (folder / "dataset_description.json").is_file()


def entities(name: str) -> dict[str, str]:
    """The key-value pairs in a name such as sub-01/ses-a/anat/sub-01_ses-a_run-2_T1w."""
    return dict(re.findall(r"(?:^|[/_])([a-z]+)-([A-Za-z0-9+]+)(?=[/_]|$)", name))


def anatomical_scans(files: list[Path], anatomy: str) -> dict[Path, tuple[Path, ...]]:
    """Each scan with its channels. A folder is one visit: BIDS gives each session of each subject its own."""
    files = [each for each in files if each.parent.name in ("anat", "ct", "micr")]
    if anatomy not in CONTRASTS:
        return dict.fromkeys(files, ())
    visits: dict[Path, dict[str, list[Path]]] = {}
    for file in files:
        suffix = without_ending(file.name).rpartition("_")[2].casefold()
        if entities(file.name).get("part", "mag") == "mag":
            visits.setdefault(file.parent, {}).setdefault(suffix, []).append(file)
    scans = {}
    for visit in visits.values():
        present = [visit[each.casefold()] for each in CONTRASTS[anatomy] if each.casefold() in visit]
        for scan in present[0] if present else ():
            scans[scan] = tuple(_partner(scan, candidates) for candidates in present[1:])
    return scans


def _partner(scan: Path, candidates: list[Path]) -> Path:
    """The one of the same run, and then the one whose name differs in the fewest entities."""
    own = entities(scan.name)

    def difference(candidate: Path) -> tuple[bool, int]:
        other = entities(candidate.name)
        return other.get("run", "1").lstrip("0") != own.get("run", "1").lstrip("0"), len(own.items() ^ other.items())

    return min(candidates, key=difference)
