"""`hmrf-levelset batch`."""

from __future__ import annotations

import dataclasses
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from ..cohort.choosing import choose_preset
from ..cohort.discovery import Cohort, find_cohort
from ..cohort.ledger import Ledger
from ..cohort.listing import read_cohort
from ..cohort.outcomes import Outcome
from ..cohort.scheduling import allocate_workers, examine_all, run_locally
from ..cohort.summary import PAGE
from ..errors import InputError
from ..files.formats import format_of
from ..files.staging import staging_in
from ..run.job import AUTO, Job
from ..run.ownership import require_own_folder
from .segment import job_of, preset_notice
from .terminal import print_table, progress_bar, say, warn

SOME_FAILED = 1


def run(arguments: Namespace) -> int:
    def inform(text: str) -> None:
        if not arguments.quiet:
            say(text)

    shared = dataclasses.replace(job_of(arguments), update=True)
    shared.require_consistent()
    require_own_folder(shared)
    with ExitStack() as stack:
        staging = None if arguments.dry_run else stack.enter_context(staging_in(shared.folder))
        ledger = Ledger(shared)
        ledger.require_free()
        if shared.preset == AUTO:
            shared, reason = _with_preset(shared, arguments.match, ledger, staging.path if staging else None)
            inform(preset_notice(shared.preset, reason))
            shared.require_consistent()
        cohort = _cohort(shared, arguments.match)
        for note in cohort.notes:
            inform(note)
        jobs = {
            name: dataclasses.replace(
                shared, inputs=inputs.with_paths(Path.absolute), folder=shared.folder.absolute() / name
            )
            for name, inputs in cohort.scans.items()
        }
        outcomes = examine_all(jobs, shared.threads, clear=staging is not None)
        pending = {name: job for name, job in jobs.items() if outcomes[name].status == "pending"}
        allocation = allocate_workers(len(pending), arguments.workers, shared.threads, shared.memory)
        where = f"on {arguments.cluster}" if arguments.cluster else f"{allocation.workers} at a time"
        inform(f"Scans: {len(jobs)}. To run: {len(pending)}" + (f" ({where})." if pending else "."))
        if staging is None:
            _print_intentions(cohort, outcomes, ledger)
            return 0
        if ledger.summaries and all(each.error for each in outcomes.values()):
            _print_problems(outcomes)
            inform(f"{len(jobs)} failed. Nothing in {shared.folder} was changed.")
            return SOME_FAILED

        if arguments.cluster and pending:
            from ..cohort.cluster import connect, run_on_cluster

            ending = run_on_cluster(pending, stack.enter_context(connect(arguments.cluster, shared.inputs.scan)))
        else:
            ending = run_locally(pending, allocation)
        ledger.begin(staging, shared, jobs)
        with progress_bar(arguments.quiet, log=True) as progress, closing(ending):
            for count, (name, outcome) in enumerate(ending, 1):
                outcomes[name] = outcome
                progress(count / len(pending), f"{count} of {len(pending)}: {name} {outcome.status}")
        everything = ledger.with_earlier(shared, outcomes, narrowed=bool(arguments.match))
        ledger.finish(staging, shared, everything)

    _print_problems(outcomes)
    if kept := len(everything) - len(outcomes):
        inform(f"Scans of earlier runs that stay in the tables: {kept}.")
    counts = Counter(outcome.status for outcome in outcomes.values())
    flagged = sum(bool(outcome.warnings) for outcome in everything.values())
    tally = ", ".join(f"{counts[status]} {status}" for status in ("done", "unchanged", "failed"))
    inform(f"{tally}; {flagged} with warnings. Look through {shared.folder / PAGE}.")
    return SOME_FAILED if counts["failed"] else 0


def _with_preset(shared: Job, patterns: Sequence[str], ledger: Ledger, scratch: Path | None) -> tuple[Job, str]:
    """Scans that join a cohort get its preset, whatever they would suggest by themselves."""
    if (preset := ledger.preset) and (patterns or not shared.overwrite):
        reason = "the earlier results in this folder have it"
    else:
        preset, reason = choose_preset(shared, list(_cohort(shared, patterns).scans.values()), scratch)
    return dataclasses.replace(shared, preset=preset), reason


def _cohort(shared: Job, patterns: Sequence[str]) -> Cohort:
    source = shared.inputs.scan
    if source.is_dir():
        return find_cohort(shared, patterns)
    if not source.exists():
        raise InputError(f"there is no folder or table {source}")
    if format_of(source):
        raise InputError(f"{source} is one scan. Use segment for it, or give batch a folder or a CSV file")
    return read_cohort(source, shared.inputs, patterns)


def _print_intentions(cohort: Cohort, outcomes: dict[str, Outcome], ledger: Ledger) -> None:
    def action(outcome: Outcome) -> str:
        if outcome.error:
            return f"fail: {outcome.error}"
        run = f"run, and replace {', '.join(outcome.replaces)}" if outcome.replaces else "run"
        return ". ".join([run if outcome.status == "pending" else "skip: unchanged", *outcome.remarks])

    rows = (
        [name, str(each.scan), str(each.mask or ""), " ".join(path.name for path in each.channels)]
        for name, each in cohort.scans.items()
    )
    print_table(["output", "scan", "mask", "channels", "action"], ([*row, action(outcomes[row[0]])] for row in rows))
    if ledger.summaries and not all(each.error for each in outcomes.values()):
        say(f"These would be replaced, keeping the rows of other scans: {', '.join(ledger.summaries)}.")


def _print_problems(outcomes: dict[str, Outcome]) -> None:
    for name, outcome in outcomes.items():
        for remark in outcome.remarks:
            warn(f"{name}: {remark}")
        if outcome.error:
            say(f"failed: {name}: {outcome.error}", sys.stderr)
