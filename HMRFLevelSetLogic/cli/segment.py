"""`hmrf-levelset segment`."""

from __future__ import annotations

from argparse import Namespace
from contextlib import ExitStack

from ..errors import InputError
from ..files.formats import ReadOptions, format_of, without_ending
from ..files.settings_file import load_preset_and_settings
from ..run.job import Inputs, Job, Saving
from ..settings import Settings
from .terminal import print_table, progress_bar, warn


def run(arguments: Namespace) -> int:
    job = job_of(arguments)
    if not job.folder.exists() and format_of(job.folder):
        raise InputError(f"-o needs a folder for its several files. Try -o {without_ending(str(job.folder))}")
    if job.inputs.scan.suffix.lower() == ".csv":
        raise InputError(f"{job.inputs.scan} is a table. Use batch for a table of scans")

    from ..run.single import run_job

    with ExitStack() as stack:
        executor, workers = None, None
        if arguments.cluster:
            from ..cohort.cluster import block_executor, connect

            executor, workers = block_executor(stack.enter_context(connect(arguments.cluster, job.inputs.scan)))
        record = run_job(job, stack.enter_context(progress_bar(arguments.quiet)), executor, workers)
    if not arguments.quiet:
        columns = {"label": "label", "name": "name", "voxels": "voxels", "volume_ml": "mL", "mean": "mean"}
        print_table(list(columns.values()), ([row[key] for key in columns] for row in record["classes"]))
        if porosity := record.get("porosity"):
            print(f"{porosity['pores']} closed pores, porosity {porosity['percent'] or 0:.3g}%")
        for note in record["notes"]:
            print(note)
        print(f"Results are in {job.folder} ({record['timings']['total']:.1f} s).")
    for flag in record["warnings"]:
        warn(flag["message"])
    return 0


def job_of(given: Namespace) -> Job:
    reading = ReadOptions(given.spacing, given.series, given.shape, given.dtype, given.big_endian, given.header_bytes)
    inputs = Inputs(
        scan=given.input,
        mask=given.mask,
        mask_segments=tuple(given.mask_segment),
        channels=tuple(given.channel),
        seeds=given.seeds,
        priors=tuple(given.prior),
        start=given.start_labels,
        reading=reading,
    )
    preset, settings = _settings(given)
    return Job(
        inputs,
        given.output,
        settings,
        preset,
        _saving(given, settings.anatomy),
        given.overwrite,
        given.threads,
        given.memory,
    )


def _settings(given: Namespace) -> tuple[str, Settings]:
    """The preset, then the settings file, then the options."""
    stored_preset, stored = load_preset_and_settings(given.settings) if given.settings else (None, None)
    preset = given.preset or stored_preset or "general"
    settings = Settings.preset(preset)
    if stored:
        # A saved file lists every value. Only its departures from its own preset carry over to another one.
        base = Settings.preset(stored_preset or "general")
        departures = {name: value for name, value in stored.applicable().items() if value != getattr(base, name)}
        settings = settings.replace(**departures)
    typed = {key.removeprefix("setting."): value for key, value in vars(given).items() if key.startswith("setting.")}
    return preset, settings.replace(**typed)


def _saving(given: Namespace, anatomy: str) -> Saving:
    outputs = tuple(sorted({*(given.save or ["default"])}))
    mesh_format = "stl" if given.stl else "ply"
    saving = Saving(outputs, tuple(given.save_class), mesh_format, given.decimate, given.pore_class, given.zarr)
    for option, used, needs in (
        ("--stl", given.stl, ["surfaces"]),
        ("--decimate", given.decimate, ["surfaces"]),
        ("--pore-class", given.pore_class, ["pores"]),
        ("--save-class", given.save_class, ["fractions", "probabilities", "surfaces", "points"]),
    ):
        if used and not any(output in saving.names(anatomy) for output in needs):
            raise InputError(f"{option} has no effect unless --save includes {' or '.join(needs)}")
    return saving
