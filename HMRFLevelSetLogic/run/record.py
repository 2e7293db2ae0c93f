"""run.json and batch.json: what was done, to what, and which files came of it."""

from __future__ import annotations

import dataclasses
import json
import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import __version__
from ..files.checksums import checksum_of_value
from .job import Job
from .outputs import OUTPUTS

if TYPE_CHECKING:
    from ..files.source import Source
    from ..result import Flag
    from ..voxels.grid import Grid

FORMAT_VERSION = 1
RECORD, COHORT_RECORD, VOLUMES = "run.json", "batch.json", "volumes.csv"
Record = dict[str, Any]

_ENDINGS = {"surface": "ply|stl", "points": "ply", "table": "csv", "picture": "png", "page": "html"}
_VOLUME_ENDINGS = r"nii\.gz|(seg\.)?nrrd|ome\.zarr"
_FILE_NAMES = {
    name: re.compile(rf"{each.stem}{'_[0-9]+' if each.per_class else ''}\.({_ENDINGS.get(each.kind, _VOLUME_ENDINGS)})")
    for name, each in OUTPUTS.items()
}


def output_of(file_name: str) -> str | None:
    """The output that a file's name stands for. The two files that every run writes stand for themselves."""
    plain = file_name.lower()
    if plain in (RECORD, VOLUMES):
        return plain
    return next((name for name, pattern in _FILE_NAMES.items() if pattern.fullmatch(plain)), None)


def new_record(**entries: Any) -> Record:
    return {"format_version": FORMAT_VERSION, "program_version": __version__, **entries}


def scan_record(job: Job, scan: Source, grid: Grid, flags: list[Flag], notes: list[str]) -> Record:
    """What every command that reads a scan records."""
    inputs = {key: value for key, value in dataclasses.asdict(job.inputs).items() if value and key != "reading"}
    distinct = {flag.message: flag for flag in flags}.values()
    return new_record(
        warnings=[{key: value for key, value in flag._asdict().items() if value} for flag in distinct],
        notes=[*scan.notes, *notes],
        inputs=inputs | {"format": scan.format},
        grid={
            "size": grid.shape[::-1],
            "spacing_mm": grid.spacing[::-1],
            "origin_lps_mm": grid.origin,
            "direction": grid.direction,
        },
    )


def plain(value: Any) -> Any:
    """What strict JSON can hold: no NumPy scalar, path or NaN."""
    if isinstance(value, dict):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def write_record(path: Path, record: Record) -> Record:
    """Returns the record as it will be read. Its `seal` is the checksum of the rest."""
    record = plain({key: value for key, value in record.items() if key != "seal"})
    record["seal"] = checksum_of_value(record)
    text = json.dumps(record, indent=2, ensure_ascii=False) + "\n"
    path.write_text(text, encoding="utf-8", errors="backslashreplace")
    return record


def read_record(path: Path) -> Record:
    """A record of ours, edited or not, or else an empty one."""
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) and "program_version" in record else {}


def trusted_record(path: Path) -> Record:
    """The same, but empty if it was edited. Release 0.1.0 wrote neither seals nor checksums."""
    record = read_record(path)
    content = {key: value for key, value in record.items() if key != "seal"}
    is_sealed = "seal" in record or "checksums" in record
    return {} if is_sealed and record.get("seal") != checksum_of_value(content) else record
