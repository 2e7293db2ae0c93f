"""Decides what a run may replace in its folder.

Without `--overwrite`, only a file that a record proves to be ours and unedited, and that is made again from the same
scan. Inputs and outputs are known by their content.
"""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from .. import __version__
from ..errors import InputError
from ..files.checksums import checksum, checksum_of_value, is_empty, last_change
from ..files.formats import files_behind, format_of
from .job import Job
from .record import RECORD, VOLUMES, Record, output_of, read_record, trusted_record


class Provenance(NamedTuple):
    scan_checksum: str
    fingerprint: str  # changes with anything else that decides the result


def input_checksums(job: Job) -> list[str]:
    """Of the scan, and then of each volume that steers it."""
    return [_input_checksum(path) for path in job.inputs.paths]


def _input_checksum(path: Path) -> str:
    try:
        path.stat()
        files = [file for file in files_behind(path) if file.is_file()]
        if path.is_dir() and not format_of(path):  # slices, among which notes and results may come and go
            files = [file for file in files if format_of(file) in ("dicom", "tiff", "picture") and not is_result(file)]
        sums = [checksum(file) for file in files]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    return sums[0] if len(sums) == 1 else checksum_of_value(sums)


def provenance_of(job: Job, checksums: list[str]) -> Provenance:
    inputs, series = job.inputs, job.inputs.reading.series
    roles = [bool(each) for each in (inputs.mask, inputs.seeds, inputs.start)], len(inputs.priors), inputs.mask_segments
    facts = __version__, checksums, roles, dataclasses.astuple(inputs.reading), job.settings.applicable()
    return Provenance(checksum_of_value([checksums[0], series]) if series else checksums[0], checksum_of_value(facts))


def is_result(path: Path) -> bool:
    """Whether it has an output's name, and lies beside a record of ours."""
    return bool(output_of(path.name) and read_record(path.with_name(RECORD)))


def edited_files(record_path: Path, record: Record, names: Iterable[str]) -> list[str]:
    """Those that are not as they were written. An emptied file is not among them, since it holds nothing to lose."""

    def is_edited(path: Path) -> bool:
        if "checksums" in record:
            return checksum(path) != record["checksums"].get(path.name)
        size = record.get("files", {}).get(path.name)
        return last_change(path) > last_change(record_path) or size not in (None, path.stat().st_size)

    return [name for name in names if not is_empty(path := record_path.with_name(name)) and is_edited(path)]


class EarlierResults:
    """What a job's folder holds now, under the names of outputs."""

    def __init__(self, job: Job) -> None:
        self._job, self.folder = job, job.folder
        self.record = trusted_record(job.folder / RECORD)
        self.names = sorted(filter(output_of, os.listdir(job.folder))) if job.folder.is_dir() else []
        self.ours = [name for name in self.names if name in self.record.get("files", ())]
        self.has_checksums = "checksums" in self.record

    def edited(self, names: Iterable[str]) -> list[str]:
        return edited_files(self.folder / RECORD, self.record, names)

    def have(self, provenance: Provenance) -> bool:
        return self.record.get("fingerprint") == provenance.fingerprint

    def whole_outputs(self) -> dict[str, str]:
        """The outputs of which no file is missing or empty, each with the options that shaped it."""
        broken = {output_of(name) for name in self.record.get("files", ()) if is_empty(self.folder / name)}
        return {name: options for name, options in self.record.get("outputs", {}).items() if name not in broken}

    def are_current(self, provenance: Provenance) -> bool:
        is_complete = self._job.outputs.items() <= self.whole_outputs().items()
        return self.have(provenance) and is_complete and not is_empty(self.folder / VOLUMES)

    def outdated_pore_labels(self) -> list[str]:
        """They number the rows of a table of pores that the job makes anew, with other options and without them."""
        wanted, before = self._job.outputs, self.record["outputs"].get("pores")
        is_outdated = "pore-labels" not in wanted and wanted.get("pores", before) != before
        return [name for name in self.ours if is_outdated and output_of(name) == "pore-labels"]

    def require_free(self) -> None:
        """What can be refused before any input is read: an input among the results, or results in the way."""
        job = self._job
        require_own_folder(job)
        spare_inputs(job.inputs.paths, [self.folder / name for name in self.names])
        if self.names and not (job.overwrite or job.update):
            raise InputError(
                f"{self.folder} already holds results ({self.names[0]}). "
                "Choose another folder, or add --overwrite to replace them"
            )

    def is_overwritten(self, name: str) -> bool:
        return name in self.ours or output_of(name) in (*self._job.outputs, VOLUMES, RECORD)

    def to_replace(self, provenance: Provenance) -> list[str]:
        """Our files that the job makes again, or that no longer belong. Raises `InputError` if it may not run here."""
        self.require_free()
        job, record = self._job, self.record
        if job.overwrite:
            return self.ours
        made = {*job.outputs, VOLUMES, RECORD}
        for name in self.names:
            if output_of(name) in made and name not in self.ours and not (record and name == RECORD):
                raise self._refusal(f"{name}, which no unedited run.json accounts for")
        if record and not self._is_of_scan(provenance):
            source = record.get("inputs", {}).get("scan")
            since = " before its content changed" if source == str(job.inputs.scan) else ""
            raise self._refusal(f"the results of another scan, read from {source}{since}")
        if "command" in record:
            raise self._refusal(f"the results of {record['command']}")
        replaced = [name for name in self.ours if output_of(name) in made or not self.have(provenance)]
        for name in self.edited(replaced):
            raise self._refusal(f"results that were edited ({name})")
        if self.has_checksums and not self.have(provenance):
            for name in replaced:
                output = output_of(name) or ""
                if job.outputs.get(output) != record["outputs"].get(output) and not is_empty(self.folder / name):
                    raise InputError(
                        f"{self.folder} holds {name} from other settings, and this run would not make it again. "
                        "Save the same outputs as before, choose another folder, or add --overwrite"
                    )
        return replaced

    def _is_of_scan(self, provenance: Provenance) -> bool:
        if self.has_checksums:
            return self.record.get("scan_checksum") == provenance.scan_checksum
        # Without checksums this is only likely, so the earlier files are also kept aside.
        before, scan = Path(self.record.get("inputs", {}).get("scan", "")), self._job.inputs.scan
        return before.exists() and before.samefile(scan)

    def _refusal(self, obstacle: str) -> InputError:
        return InputError(f"{self.folder} holds {obstacle}. Move them, choose another folder, or add --overwrite")


def require_own_folder(job: Job) -> None:
    folder, scans = job.folder, job.inputs.scan
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; -o needs a folder")
    if folder.is_dir() and scans.is_dir() and folder.samefile(scans):
        raise InputError(f"results in {folder} would be mixed with the input; choose another folder, or one inside it")


def spare_inputs(inputs: Iterable[Path], replaced: list[Path]) -> None:
    for path in inputs:
        places = [each for each in (path, *Path(os.path.realpath(path)).parents) if each.exists()]
        if any(each.exists() and place.samefile(each) for each in replaced for place in places):
            raise InputError(f"the input {path} would be replaced by an output; choose another folder")
