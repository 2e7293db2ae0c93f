"""Redoes the experiments of both papers, and times every method.

They are Liang and Liu's HMRF-EM with a level set, and Choudhry and Kapoor's fuzzy level set. See docs/replication.md.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from HMRFLevelSetLogic import Settings, segment
from HMRFLevelSetLogic.settings import METHODS

from . import papers_a, papers_b
from .cases import whole_brain
from .common import Case, chosen_rows, gaussian_pass, parser, print_table, timed


def _timings(case: Case) -> Iterator[tuple]:
    brain = partial(Settings.preset, "brain-t1")
    compared = {f"`{method}`": brain(method=method) for method in METHODS}
    compared["preset `paper`, 3 classes"] = Settings.preset("paper", classes=3)
    compared["`lic`, box start"] = brain(method="lic", start="box")
    for kind in ("median", "wiener", "gaussian"):
        compared[f"`fuzzy`, {kind} filter"] = brain(method="fuzzy", spatial_filter=kind)
    unit = gaussian_pass(case.scan, 15, time.process_time)
    for name, settings in compared.items():
        run = partial(segment, case.scan, case.spacing, settings=settings, mask=case.mask, threads=1)
        seconds, result = timed(run, clock=time.process_time)
        settled = "yes" if result.stages[-1].converged else "no"
        yield name, seconds, round(seconds / unit), case.mislabelled(result.labels), settled


def speed_rows(arguments: argparse.Namespace) -> None:
    case = whole_brain(arguments.data)
    header = ("Method", "CPU s", "Gaussian filters", "Mislabelled, %", "Settled")
    print_table(header, _timings(case), f"Speed: {case.name}, on one thread")


ROWS = {
    "engine": papers_a.engine_rows,
    "teapot": papers_a.teapot_rows,
    "table": papers_b.table_rows,
    "curves": papers_b.curve_rows,
    "brain": papers_b.brain_rows,
    "starts": papers_b.start_rows,
    "filters": papers_b.filter_rows,
    "speed": speed_rows,
}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", metavar="ROWS", help=f"some of {','.join(ROWS)}")
    options.add_argument("--out", type=Path, metavar="FOLDER", help="where the figures go; none are drawn without it")
    arguments = options.parse_args()
    names = chosen_rows(options, arguments.only, list(ROWS))
    if arguments.out:
        arguments.out.mkdir(parents=True, exist_ok=True)
    for name in names:
        ROWS[name](arguments)


if __name__ == "__main__":
    main()
