"""Locates the DICOM scans of a cohort, one study at a time."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..files.dicom import quietly
from ..files.dicom_files import Fault, Frame, read_frames
from ..files.dicom_series import Series, find_series, likeliest
from ..files.formats import format_of, natural_order, visible_files
from ..files.slices import ROUNDING
from ..files.source import reading


class Studies:
    """Of the studies that it has searched it keeps only the slices' positions, since headers are large."""

    def __init__(self) -> None:
        self._parts: dict[object, list[tuple[Path, np.ndarray]]] = defaultdict(list)

    def scans_in(self, study: Path) -> list[tuple[Path, str | None]]:
        """Each scan in or below a folder, as the deepest folder that holds it and the `series` to give with that.

        Scouts, reports, mosaics and the like are left out. A damaged series is not, so that reading it names the cause.
        """
        with reading(study), quietly():
            below: dict[Path, list[list[Frame] | Fault]] = defaultdict(list)
            for file in visible_files(study, below=True):
                if format_of(file) == "dicom":
                    content = read_frames(file)
                    for folder in file.relative_to(study).parents:
                        below[study / folder].append(content)
            everything = find_series(below[study])[0]
            for each in everything:
                if positions := [frame.position for frame in each.frames if frame.position]:
                    self._parts[each.identity, each.part].append((study, np.array(positions)))

            def home(series: Series) -> Path:
                return study / os.path.commonpath([each.relative_to(study) for each in series.folders])

            located = []
            for folder in sorted({home(each) for each in everything if each.is_scan}, key=natural_order):
                series = find_series(below[folder])[0]
                first, *rivals = likeliest(folder, series)
                own = [each for each in series if each.is_scan and home(each) == folder]
                located += [(folder, None if each is first and not rivals else each.key) for each in own]
            return located

    def above_split_series(self, root: Path) -> set[Path]:
        """The folders whose subfolders were searched apart, and each hold a part of one series."""
        found = set()
        for parts in self._parts.values():
            folders = {folder.relative_to(root) for folder, _ in parts}
            if len(folders) > 1 and _form_one_stack(positions for _, positions in parts):
                found.add(root / os.path.commonpath(list(folders)))
        return found


def _form_one_stack(parts: Iterable[np.ndarray]) -> bool:
    """Whether all the slices follow each other evenly. Copies do not, nor patients whom an anonymiser gave one UID."""
    positions = np.concatenate(list(parts))
    steps = np.diff(positions[np.argsort(positions[:, np.ptp(positions, axis=0).argmax()])], axis=0)
    return len(steps) > 1 and bool(np.ptp(steps, axis=0).max() < ROUNDING * abs(steps).max())
