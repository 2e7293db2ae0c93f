"""The API's time in Gaussian filters, and its memory in bytes a voxel, by scan and by size.

python -m Testing.benchmarks.speed [--data FOLDER]

Times are the shortest of five runs. Memory is the peak of what NumPy and Python allocate, the result included.
"""

from __future__ import annotations

import tracemalloc
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from HMRFLevelSetLogic import Settings, phantoms, segment
from HMRFLevelSetLogic.voxels.machine import available_cores

from . import cases
from .common import gaussian_pass, load, parser, print_table, timed

PART = Settings.preset("industrial-ct", classes=2)


def measured(name: str, scan: np.ndarray, spacing: Any, settings: Settings, mask: np.ndarray | None = None) -> tuple:
    def run() -> object:
        return segment(scan, spacing, settings=settings, mask=mask)

    seconds = timed(run, 5)[0]
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return name, " × ".join(map(str, scan.shape[::-1])), seconds, seconds / gaussian_pass(scan), peak / scan.size


def rows(data: Path | None) -> Iterator[tuple]:
    brain = cases.whole_brain(data)
    yield measured(f"{brain.name}, in its mask", brain.scan, brain.spacing, Settings.preset("brain-t1"), brain.mask)
    yield measured(*cases.engine(data), PART)
    for name, preset in (("head_t1_1mm", "brain-t1"), ("tooth_microct", "general"), ("abdomen_ct_3mm", "ct-body")):
        if data:
            yield measured(f"{name}, {preset}, no options", *load(data, name), Settings.preset(preset))
    for size in (64, 128, 256):
        yield measured("casting phantom", phantoms.casting(size=size).scan, None, PART)


if __name__ == "__main__":
    title = f"On {available_cores()} cores"
    print_table(
        ("Scan", "Voxels", "Seconds", "Gaussian filters", "Bytes a voxel"),
        rows(parser(__doc__).parse_args().data),
        title,
    )
