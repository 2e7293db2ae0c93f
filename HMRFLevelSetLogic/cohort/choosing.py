"""One preset for a whole cohort, so that its scans can be compared."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from ..run.job import Inputs, Job
from .worker import Failure, Worker

_SAMPLED = 5  # the fewest among which two odd or unreadable scans leave a majority


def choose_preset(job: Job, scans: Sequence[Inputs], scratch: Path | None) -> tuple[str, str]:
    """The preset that suits most of a few scans from all over the cohort, or else general; and why."""
    count = min(_SAMPLED, len(scans))
    votes: Counter[str] = Counter()
    with closing(Worker()) as worker:
        for index in range(count):
            inputs = scans[(2 * index + 1) * len(scans) // (2 * count)]
            with suppress(Failure), TemporaryDirectory(dir=scratch) as folder:  # its run will say what is wrong
                votes[worker.call(_suggest, dataclasses.replace(job, inputs=inputs), Path(folder))] += 1
    for preset, number in votes.items():
        if 2 * number > votes.total():
            return preset, f"it suits {number} of {votes.total()} scans that were looked at"
    return "general", f"the scans are of several kinds ({', '.join(votes)})" if votes else "no scan could be looked at"


def _suggest(job: Job, scratch: Path) -> str:
    from ..files.read import grid_for
    from ..run.loading import open_scan
    from ..run.single import store_for, suggested_preset
    from ..voxels.blocks import default_threads

    scan = open_scan(job.inputs, job.threads or default_threads())
    store = store_for(job, scan, scratch)[0]
    return suggested_preset(store.keep(store.open(scan)), grid_for(scan, job.inputs.reading.spacing))
