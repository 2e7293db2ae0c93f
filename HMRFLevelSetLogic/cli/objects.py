"""`hmrf-levelset grow` and `hmrf-levelset snap`."""

from __future__ import annotations

from argparse import Namespace

from ..run.job import Inputs, Job, Saving
from .segment import reading_of, require_folder
from .terminal import progress_bar


def run(arguments: Namespace) -> int:
    require_folder(arguments.output)
    if arguments.command == "grow":
        inputs = Inputs(arguments.input, seeds=arguments.seeds, reading=reading_of(arguments))
    else:
        inputs = Inputs(arguments.input, arguments.region, tuple(arguments.segment), reading=reading_of(arguments))
    job = Job(
        inputs,
        arguments.output,
        saving=Saving(("labels",), zarr=arguments.zarr),
        overwrite=arguments.overwrite,
        threads=arguments.threads,
    )

    from ..run.objects import run_grow, run_snap
    from .findings import print_findings

    with progress_bar(arguments.quiet) as progress:
        record = run_grow(job, progress) if inputs.seeds else run_snap(job, arguments.distance, progress)
    print_findings(record, job.folder, arguments.quiet)
    return 0
