"""Brings a run's finished files, and their record, into its folder."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from ..errors import InputError
from ..files.checksums import checksum, is_empty
from ..files.staging import Staging, staging_in
from .job import Job
from .ownership import EarlierResults, Provenance, require_own_folder
from .record import COHORT_RECORD, RECORD, Record, output_of, read_record, write_record

KEPT_ASIDE = "earlier-results"


@contextmanager
def staging_for(job: Job) -> Iterator[Staging]:
    """Takes the job's folder, or refuses it before any work is done."""
    require_own_folder(job)
    with staging_in(job.folder) as staging:
        if read_record(job.folder / COHORT_RECORD):
            raise InputError(f"{job.folder} holds the results of a batch; choose another folder")
        EarlierResults(job).require_free()
        yield staging


def publish(staging: Staging, job: Job, provenance: Provenance, record: Record) -> Record:
    """Returns the whole record. Earlier outputs of the same result stay, and are listed in it too."""
    new = sorted(staging.new.iterdir())
    checksums = {each.name: checksum(each) for each in new}
    record = record | provenance._asdict()
    record |= {
        "outputs": job.outputs,
        "files": {each.name: each.stat().st_size if each.is_file() else None for each in new},
        "checksums": checksums,
    }
    earlier = EarlierResults(job)  # only now, since the folder may have been edited during the run
    leaving = earlier.to_replace(provenance)
    if earlier.record and not job.overwrite:
        if earlier.have(provenance):
            leaving = [name for name in leaving if name in checksums or is_empty(job.folder / name)]
            leaving += earlier.outdated_pore_labels()
            record = _joined(earlier, [name for name in earlier.ours if name not in leaving], record)
        made_again = checksums if earlier.has_checksums else ()
        if spared := [name for name in leaving if name not in made_again and not is_empty(job.folder / name)]:
            aside = copy_aside(job.folder, [*spared, RECORD], staging.new)
            checksums = checksums | {aside.name: checksum(aside)}
            record["notes"] = [*record["notes"], f"Earlier results are kept in {aside.name}."]
    record = write_record(staging.new / RECORD, record)
    in_the_way = [name for name in (*checksums, RECORD) if os.path.lexists(job.folder / name)]
    # Where letter case is ignored, a name that is in the way may be one that leaves already.
    staging.publish(RECORD, checksums, {name.lower(): name for name in (*leaving, *in_the_way)}.values())
    return record


def _joined(earlier: EarlierResults, kept: list[str], record: Record) -> Record:
    before = earlier.record
    listings = {key: {name: before[key][name] for name in kept} | record[key] for key in ("files", "checksums")}
    gone = {output_of(name) for name in earlier.ours if name not in kept}
    measured = {key: value for key, value in before.items() if key not in record}
    outputs = {name: options for name, options in earlier.whole_outputs().items() if name not in gone}
    return record | measured | listings | {"outputs": outputs | record["outputs"]}


def copy_aside(folder: Path, names: list[str], into: Path) -> Path:
    """Keeps files that are not made again, or that no checksum proves to be unedited."""
    numbered = (KEPT_ASIDE if number == 1 else f"{KEPT_ASIDE}-{number}" for number in count(1))
    (aside := into / next(name for name in numbered if not os.path.lexists(folder / name))).mkdir()
    for name in names:
        (shutil.copytree if (folder / name).is_dir() else shutil.copy2)(folder / name, aside / name)
    return aside
