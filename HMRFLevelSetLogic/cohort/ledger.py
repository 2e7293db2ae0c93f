"""batch.json: the scans that a folder's tables cover, over all the runs there."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import PurePosixPath

from .. import __version__
from ..errors import InputError
from ..files.checksums import checksum, is_empty
from ..files.staging import Staging
from ..run.job import Job
from ..run.ownership import edited_files, require_own_folder, spare_inputs
from ..run.publishing import copy_aside
from ..run.record import COHORT_RECORD, RECORD, Record, new_record, plain, trusted_record, write_record
from .outcomes import Outcome
from .summary import SUBJECTS, SUMMARIES, write_summaries


class Ledger:
    def __init__(self, job: Job) -> None:
        self._job, self._path = job, job.folder / COHORT_RECORD
        self.record = trusted_record(self._path)

    @property
    def summaries(self) -> list[str]:
        """Those that are in the folder now."""
        return [name for name in SUMMARIES if os.path.lexists(self._job.folder / name)]

    @property
    def preset(self) -> str | None:
        """That of the results in the folder, if it has any."""
        folders = (self._job.folder / name for name in self.record.get("scans", ()))
        return self.record.get("preset") if any((each / RECORD).exists() for each in folders) else None

    def require_free(self) -> None:
        job, folder = self._job, self._job.folder
        require_own_folder(job)
        spare_inputs([job.inputs.scan], [folder / name for name in self.summaries])
        if (folder / RECORD).exists():
            raise InputError(f"{folder} holds the results of a single scan; choose another folder")
        if job.overwrite:
            return
        if not self.record:
            for name in (*self.summaries, *[COHORT_RECORD] * os.path.lexists(self._path)):
                raise InputError(f"{folder} already holds {name}. Choose another folder, or add --overwrite")
        foreign = [SUBJECTS] * (SUBJECTS in self.summaries and "checksums" not in self.record)  # 0.1.0 wrote none
        for name in foreign + edited_files(self._path, self.record, self.summaries):
            raise InputError(f"{folder / name} is not as the last batch left it. Rename it, and it will be made anew")

    def begin(self, staging: Staging, job: Job, names: Iterable[str]) -> None:
        """Lists the scans before they run, so that the tables of a later run find them even if this one is killed."""
        scans = self.record.get("scans", {}) | dict.fromkeys(names, "pending")
        checksums = self.record.get("checksums") or {name: checksum(job.folder / name) for name in self.summaries}
        if self.summaries and "checksums" not in self.record and not job.overwrite:
            copy_aside(job.folder, self.summaries, staging.new)
        self._publish(staging, job, [], finished=False, scans=scans, checksums=checksums, errors=self._errors)

    def finish(self, staging: Staging, job: Job, outcomes: dict[str, Outcome]) -> None:
        write_summaries(staging.new, outcomes)
        self.require_free()  # a table may have been edited during the run
        self._publish(
            staging,
            job,
            self.summaries,
            finished=True,
            scans={name: each.status for name, each in outcomes.items()},
            errors={name: each.error for name, each in outcomes.items() if each.error},
            checksums={name: checksum(staging.new / name) for name in SUMMARIES},
        )

    def _publish(self, staging: Staging, job: Job, leaving: list[str], **entries: object) -> None:
        record = new_record(preset=job.preset, settings=job.settings.applicable(), **entries)
        self.record = write_record(staging.new / COHORT_RECORD, record)
        arriving = {each.name: checksum(each) for each in staging.new.iterdir() if each.name != COHORT_RECORD}
        staging.publish(COHORT_RECORD, arriving, leaving + [COHORT_RECORD] * os.path.lexists(self._path))

    @property
    def _errors(self) -> dict[str, str]:
        return self.record.get("errors", {})

    def with_earlier(self, job: Job, outcomes: dict[str, Outcome], narrowed: bool) -> dict[str, Outcome]:
        """This run's outcomes among those of earlier scans that it did not name, for as long as they have a folder."""
        present = {_source(each.record) for each in outcomes.values()}
        contents = {fingerprint for _, fingerprint in present}

        def is_renamed(record: Record) -> bool:
            scan, fingerprint = _source(record)
            has_moved = not narrowed and fingerprint in contents and not os.path.exists(scan)
            return has_moved or (scan, fingerprint) in present

        joined = {}
        for name in self.record.get("scans", ()):
            if name in outcomes:
                joined[name] = outcomes[name]
            elif ".." not in PurePosixPath(name).parts:
                record = trusted_record(job.folder / name / RECORD)
                if name in self._errors and (record or narrowed):
                    joined[name] = Outcome("failed", error=self._errors[name])
                elif record and not is_renamed(record):
                    joined[name] = _kept(job, name, record)
        return outcomes if joined.keys() <= outcomes.keys() else joined | outcomes


def _source(record: Record) -> tuple[str, str]:
    return record.get("inputs", {}).get("scan", ""), record.get("fingerprint", "")


def _kept(job: Job, name: str, record: Record) -> Outcome:
    for file in record.get("files", ()):
        if is_empty(job.folder / name / file):
            return Outcome("failed", error=f"its {file} is missing or empty. Run this scan again")
    settings = record.get("requested_settings")
    alike = record["program_version"] == __version__ and settings == plain(job.settings.applicable())
    remarks = () if alike else ("It was made with other settings, or by another release, than the last run.",)
    return Outcome("unchanged", record, remarks=remarks)
