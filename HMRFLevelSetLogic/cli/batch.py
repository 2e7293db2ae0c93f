"""`hmrf-levelset batch`."""

from __future__ import annotations

import dataclasses
import sys
from argparse import Namespace
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from ..cohort.discovery import Cohort, find_cohort
from ..cohort.listing import read_cohort
from ..cohort.scheduling import Outcome, allocate_workers, run_locally, settled
from ..cohort.summary import PAGE, require_cohort_folder, write_cohort_record, write_summary
from ..errors import InputError
from ..files.formats import format_of
from ..run.job import Job
from .segment import job_of
from .terminal import print_table, printable, progress_bar

SOME_FAILED = 1


def run(arguments: Namespace) -> int:
    shared = job_of(arguments)
    cohort = _cohort(shared, arguments.match)
    jobs = {
        name: dataclasses.replace(
            shared, inputs=inputs.with_paths(Path.absolute), folder=shared.folder.absolute() / name
        )
        for name, inputs in cohort.scans.items()
    }
    require_cohort_folder(shared)
    outcomes = {name: outcome for name, job in jobs.items() if (outcome := settled(job))}
    pending = {name: job for name, job in jobs.items() if name not in outcomes}
    allocation = allocate_workers(len(pending), arguments.workers, shared.threads, shared.memory)

    def say(text: str) -> None:
        if not arguments.quiet:
            print(printable(text), flush=True)

    for note in cohort.notes:
        say(note)
    where = f"on {arguments.cluster}" if arguments.cluster else f"{allocation.workers} at a time"
    say(f"Scans: {len(jobs)}. To run: {len(pending)}" + (f" ({where})." if pending else "."))
    if arguments.dry_run:
        rows = (
            [
                name,
                _intention(job, outcomes.get(name)),
                str(cohort.scans[name].scan),
                str(cohort.scans[name].mask or ""),
            ]
            for name, job in jobs.items()
        )
        print_table(["output", "action", "scan", "mask"], rows)
        return 0

    with ExitStack() as stack:
        if arguments.cluster and pending:
            from ..cohort.cluster import connect, run_on_cluster

            ending = run_on_cluster(pending, stack.enter_context(connect(arguments.cluster, shared.inputs.scan)))
        else:
            ending = run_locally(pending, allocation)
        write_cohort_record(shared, None)
        progress = stack.enter_context(progress_bar(arguments.quiet, log=True))
        for count, (name, outcome) in enumerate(stack.enter_context(closing(ending)), 1):
            outcomes[name] = outcome
            progress(count / len(pending), f"{count} of {len(pending)}: {name} {outcome.status}")
    outcomes = {name: outcomes[name] for name in jobs}
    write_summary(shared, outcomes)

    for name, outcome in outcomes.items():
        if outcome.error:
            print(printable(f"failed: {name}: {outcome.error}"), file=sys.stderr)
    counts = Counter(outcome.status for outcome in outcomes.values())
    flagged = sum(bool(outcome.record.get("warnings")) for outcome in outcomes.values())
    tally = ", ".join(f"{counts[status]} {status}" for status in ("done", "unchanged", "failed"))
    say(f"{tally}; {flagged} with warnings. Look through {shared.folder / PAGE}.")
    return SOME_FAILED if counts["failed"] else 0


def _cohort(shared: Job, patterns: list[str]) -> Cohort:
    source = shared.inputs.scan
    if source.is_dir():
        return find_cohort(shared, patterns)
    if not source.exists():
        raise InputError(f"there is no folder or table {source}")
    if format_of(source):
        raise InputError(f"{source} is one scan. Use segment for it, or give batch a folder or a CSV file")
    return read_cohort(source, shared.inputs, patterns)


def _intention(job: Job, outcome: Outcome | None) -> str:
    if outcome:
        return f"fail: {outcome.error}" if outcome.error else "skip: unchanged"
    try:
        job.require_possible()
    except InputError as error:
        return f"fail: {error}"
    missing = [path for path in job.inputs.paths if not path.exists()]
    return f"fail: there is no {missing[0]}" if missing else "run"
