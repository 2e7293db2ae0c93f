"""run.json, and the folder of results that it describes."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import __version__
from ..errors import InputError
from ..files.formats import files_behind
from .job import Job

if TYPE_CHECKING:
    from ..files.source import Source
    from ..result import Flag
    from .products import Products

FORMAT_VERSION = 1
RECORD, COHORT_RECORD = "run.json", "batch.json"
Record = dict[str, Any]
_OUTPUT_NAME = re.compile(
    r"(labels|brain_mask|bias|corrected|(fraction|probability)_\d+)\.(nii\.gz|(seg\.)?nrrd|ome\.zarr)"
    r"|(surface|points)_\d+\.(ply|stl)|preview\.png|report\.html|(volumes|pores)\.csv|run\.json"
)


def fingerprint(job: Job) -> str:
    """Changes with anything that decides the outputs. Files count by name, size and time of last change."""
    stamps = []
    for path in job.inputs.paths:
        try:
            stamps.append([(each.name, (s := each.stat()).st_size, s.st_mtime_ns) for each in files_behind(path)])
        except OSError:
            stamps.append([])  # reading it will say what is wrong
    inputs = job.inputs
    roles = [bool(each) for each in (inputs.mask, inputs.seeds, inputs.start)], len(inputs.priors), inputs.mask_segments
    facts = (__version__, stamps, roles, inputs.reading, job.settings.applicable(), job.saving)
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def make_record(
    job: Job, products: Products, scan: Source, flags: list[Flag], rows: list[Record], **details: Any
) -> Record:
    result, porosity = products.result, products.porosity
    inputs = {key: value for key, value in dataclasses.asdict(job.inputs).items() if value and key != "reading"}
    record = {
        "format_version": FORMAT_VERSION,
        "program_version": __version__,
        "warnings": [flag._asdict() for flag in dict.fromkeys([*result.warnings, *flags])],
        "notes": scan.notes,
        "inputs": inputs | {"format": scan.format},
        "grid": {
            "size": result.grid.shape[::-1],
            "spacing_mm": result.grid.spacing[::-1],
            "origin_lps_mm": result.grid.origin,
            "direction": result.grid.direction,
        },
        "preset": job.preset,
        "settings": result.settings.applicable(),
        "requested_settings": job.settings.applicable(),
        "noise": result.noise,
        "blur_voxels": result.blur[::-1],
        "classes": rows,
        "stages": [dataclasses.asdict(stage) for stage in result.stages],
        **details,
    }
    if porosity is not None:
        record["porosity"] = {
            "pores": len(porosity.pores),
            "pore_volume_mm3": porosity.pore_volume_mm3,
            "material_volume_mm3": porosity.material_volume_mm3,
            "percent": porosity.percent,
        }
    return _plain(record)


def _plain(value: Any) -> Any:
    """What strict JSON can hold: no NumPy scalar, path or NaN."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def write_record(folder: Path, record: Record) -> None:
    (folder / RECORD).write_text(json.dumps(record, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_record(folder: Path) -> Record:
    """The record in a folder, or an empty one."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) and "program_version" in record else {}


def earlier_results(folder: Path) -> list[Path]:
    """What in a folder has the name of an output."""
    names = os.listdir(folder) if folder.is_dir() else []
    return [folder / name for name in sorted(names) if _OUTPUT_NAME.fullmatch(name.lower())]


def require_free(job: Job) -> None:
    """Refuses to replace earlier results unless asked, and an input in any case."""
    require_own_folder(job)
    earlier = earlier_results(job.folder)
    spare_inputs(job.inputs.paths, earlier)
    if earlier and not job.overwrite:
        raise InputError(
            f"{job.folder} already holds results ({earlier[0].name}). "
            "Choose another folder, or add --overwrite to replace them"
        )


def require_own_folder(job: Job) -> None:
    folder, scans = job.folder, job.inputs.scan
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; -o needs a folder")
    if folder.is_dir() and scans.is_dir() and folder.samefile(scans):
        raise InputError(f"results in {folder} would be mixed with the input; choose another folder, or one inside it")


def spare_inputs(inputs: Iterable[Path], replaced: list[Path]) -> None:
    for path in inputs:
        if any(path.exists() and each.exists() and path.samefile(each) for each in replaced):
            raise InputError(f"the input {path} would be replaced by an output; choose another folder")


def publish(staged: Path, job: Job) -> None:
    """Moves finished files into the job's folder. run.json leaves first and arrives last, so it marks a whole set."""
    require_free(job)
    names = sorted(os.listdir(staged), key=lambda name: name == RECORD)
    ours = {*names, *read_record(job.folder).get("files", ())}
    old = sorted((each for each in earlier_results(job.folder) if each.name in ours), key=lambda p: p.name != RECORD)
    moves = [(each, staged.with_name(f"replaced-{each.name}")) for each in old]
    moves += [(staged / name, job.folder / name) for name in names]
    made = []
    try:
        for origin, target in moves:
            origin.rename(target)
            made.append((origin, target))
    except BaseException:  # such as a file that is open in another program on Windows
        for origin, target in reversed(made):
            target.rename(origin)
        raise
