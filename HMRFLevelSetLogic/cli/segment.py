"""`hmrf-levelset segment`."""

from __future__ import annotations

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files.formats import ReadOptions, format_of, without_ending
from ..files.settings_file import load_preset_and_settings
from ..run.job import AUTO, Inputs, Job, Saving
from ..settings import Settings
from .terminal import progress_bar, say

_DEFINING = ("classes", "means", "method", "anatomy")  # with any of these, the preset is not left to the scan


def run(arguments: Namespace) -> int:
    job = job_of(arguments)
    require_folder(job.folder)
    if job.inputs.scan.suffix.lower() == ".csv":
        raise InputError(f"{job.inputs.scan} is a table. Use batch for a table of scans")

    from ..run.single import run_job
    from .findings import print_findings

    with ExitStack() as stack:
        executor, workers = None, None
        if arguments.cluster:
            from ..cohort.cluster import block_executor, connect

            executor, workers = block_executor(stack.enter_context(connect(arguments.cluster, job.inputs.scan)))
        record = run_job(job, stack.enter_context(progress_bar(arguments.quiet)), executor, workers)
    if job.preset == AUTO and not arguments.quiet:
        say(preset_notice(record["preset"], "it suits the scan best"))
    print_findings(record, job.folder, arguments.quiet)
    return 0


def preset_notice(preset: str, reason: str) -> str:
    return f"The preset is {preset}: {reason}. Name another with --preset."


def job_of(given: Namespace) -> Job:
    inputs = Inputs(
        scan=given.input,
        mask=given.mask,
        mask_segments=tuple(given.mask_segment),
        channels=tuple(given.channel),
        seeds=given.seeds,
        priors=tuple(given.prior),
        start=given.start_labels,
        reading=reading_of(given),
    )
    outputs = tuple(sorted({*(given.save or ["default"])}))
    saving = Saving(
        outputs, tuple(given.save_class), given.stl, given.decimate, given.pore_class, given.zarr, given.min_pore
    )
    preset, changes = _preset_and_changes(given)
    return Job(
        inputs, given.output, preset, changes, saving, given.overwrite, threads=given.threads, memory=given.memory
    )


def reading_of(given: Namespace) -> ReadOptions:
    return ReadOptions(given.spacing, given.series, given.shape, given.dtype, given.big_endian, given.header_bytes)


def require_folder(path: Path) -> None:
    if not path.exists() and format_of(path):
        raise InputError(f"-o needs a folder for its several files. Try -o {without_ending(str(path))}")


def _preset_and_changes(given: Namespace) -> tuple[str, tuple[dict[str, Any], ...]]:
    """The preset, and what the settings file and then the options change in it."""
    typed = {key.removeprefix("setting."): value for key, value in vars(given).items() if key.startswith("setting.")}
    if given.settings:
        stored_preset, stored = load_preset_and_settings(given.settings)
        # A saved file lists every value. Only its departures from its own preset carry over to another one.
        base = Settings.preset(stored_preset or "general")
        departures = {name: value for name, value in stored.applicable().items() if value != getattr(base, name)}
        return given.preset or stored_preset or "general", (departures, typed)
    defines_classes = any(map(typed.get, _DEFINING)) or given.seeds or given.prior or given.start_labels
    return given.preset or ("general" if defines_classes else AUTO), (typed,)
