"""What has become of a scan, and whether it needs a run."""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..files.formats import format_of
from ..files.locking import LOCK
from ..files.staging import leftovers, staging_in
from ..run.job import Job
from ..run.ownership import EarlierResults, input_checksums, provenance_of
from ..run.publishing import KEPT_ASIDE
from ..run.record import Record


class Outcome(NamedTuple):
    status: str  # "pending", "done", "unchanged" or "failed"
    record: Record = {}
    error: str = ""
    remarks: tuple[str, ...] = ()  # about the folder, where the record's warnings are about the scan
    replaces: tuple[str, ...] = ()  # the files that a pending run will replace

    @property
    def warnings(self) -> list[str]:
        return [*(flag["message"] for flag in self.record.get("warnings", ())), *self.remarks]


def examine(job: Job) -> Outcome:
    """Pending, unless the folder has the job's results already or may not be changed. It writes nothing."""
    try:
        job.require_possible()
        for path in job.inputs.paths:
            if not path.exists():
                raise InputError(f"there is no {path}")
        earlier = EarlierResults(job)
        earlier.require_free()
        if job.overwrite or not earlier.names or any(each.is_half_published for each in leftovers(job.folder)):
            return Outcome("pending", replaces=tuple(name for name in earlier.names if earlier.is_overwritten(name)))
        provenance = provenance_of(job, input_checksums(job))
        if not earlier.are_current(provenance):
            aside = () if earlier.has_checksums or not earlier.record else (f"They will be kept in {KEPT_ASIDE}.",)
            return Outcome("pending", remarks=aside, replaces=tuple(earlier.to_replace(provenance)))
        edited = earlier.edited(earlier.ours)
        for name in edited:
            _require_readable(job.folder / name)
        remarks = (f"{name} was edited after the run; the tables give the figures from before." for name in edited)
        return Outcome("unchanged", earlier.record, remarks=tuple(remarks))
    except (InputError, OSError) as error:
        return Outcome("failed", error=str(error))


def _require_readable(path: Path) -> None:
    """Tells a damaged volume from an edited one."""
    if format_of(path):
        from ..files.read import load, open_volume
        from ..files.source import reading

        try:
            with reading(path):
                source = open_volume(path)
                deque(source.pieces() if source.pieces else [source.stored or load(source)], maxlen=0)
        except InputError as error:
            raise InputError(f"{path} has changed, and cannot be read. Delete it to have it made again") from error


def clear_up(folder: Path) -> None:
    """Puts a folder back as it was before a run that was killed. One that is in use is left alone."""
    if leftovers(folder) or (folder / LOCK).exists():
        with suppress(InputError, OSError):  # the next run there says what is wrong
            with staging_in(folder):
                pass
            folder.rmdir()
