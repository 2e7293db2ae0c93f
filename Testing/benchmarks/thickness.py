"""Local thickness beside porespy's: the error on shapes of known thickness, and the time on one core.

python -m Testing.benchmarks.thickness --peer-python PYTHON_WITH_PORESPY [--data FOLDER] [--methods bf,dt,legacy]

Our times, and those of porespy's default, are the shortest of three runs.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from HMRFLevelSetLogic import Morphometry, Settings, segment
from HMRFLevelSetLogic.phantoms import ball, plate, rod, scanned, without

from .common import load, parser, print_table

# porespy gives radii. Its first call compiles, and is not timed.
_PEER = """
import json, sys, time, timeit, numpy as np, porespy
porespy.settings.tqdm["disable"], porespy.settings.ncores = True, 1
for name in sys.argv[2:]:
    solid, figures = np.load(name), []
    for method in sys.argv[1].split(","):
        porespy.filters.local_thickness(np.pad(np.ones((9, 9, 9), bool), 2), method=method)
        run = lambda: porespy.filters.local_thickness(solid, method=method)
        mean = 2 * float(run()[solid].mean())
        times = timeit.repeat(run, timer=time.process_time, repeat=3 if method == "bf" else 1, number=1)
        figures.append((min(times), mean))
    print(json.dumps(figures))
"""


def scans(data: Path | None) -> Iterator[tuple[str, np.ndarray, float | None]]:
    """Each with its true thickness in voxels, if that is known."""
    middle = (47.3, 48.1, 47.6)
    shapes = [(f"shell, {t}", without(ball(middle, 42), ball(middle, 42 - t)), t) for t in (3.3, 5.7, 10.4, 21.5)]
    shapes += [(f"plate, {t}", plate(middle, (0, 0, 1), t), t) for t in (3.3, 6.8)]
    shapes += [(f"rod, {t}", rod(middle, (1, 0.2, 0.3), t / 2), t) for t in (4.4, 12.7)]
    for name, shape, true in [*shapes, ("ball, 77", ball(middle, 38.5), 77.0)]:
        yield name, scanned((96,) * 3, [shape], (20, 200), noise=0.04).scan, true
    for name in ("snow_microct", "engine_ct") if data else ():
        yield name, load(data, name)[0], None  # type: ignore[arg-type]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--peer-python", default=sys.executable, metavar="FILE", help="a Python with porespy 3.3")
    options.add_argument("--methods", default="bf,dt,legacy", help="of porespy; bf is its default")
    arguments = options.parse_args()
    ours, files = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for name, scan, true in scans(arguments.data):
            result = segment(scan, settings=Settings.preset("industrial-ct", classes=2), threads=1)
            run = partial(Morphometry(result, threads=1).thickness, 2)
            seconds = min(timeit.repeat(run, timer=time.process_time, repeat=3, number=1))
            ours.append((name, true, seconds, run().mean_mm))
            files.append(f"{scratch}/{len(files)}.npy")
            np.save(files[-1], result.labels == 2)
        words = [arguments.peer_python, "-c", _PEER, arguments.methods, *files]
        printed = subprocess.check_output(words, env=os.environ | {"NUMBA_NUM_THREADS": "1"}, text=True)

    errors, times = [], []
    for (name, true, seconds, mean), peers in zip(ours, map(json.loads, printed.splitlines()), strict=True):
        if true:
            errors.append((name, *(100 * (each / true - 1) for each in (mean, *(found for _, found in peers)))))
        times.append((name, seconds, *(taken / seconds for taken, _ in peers)))
    methods = [f"porespy {method}" for method in arguments.methods.split(",")]
    print_table(("Shape, voxels thick", "HMRFLevelSet", *methods), errors, "Error of the mean thickness, %")
    print_table(("Scan", "HMRFLevelSet, s", *(f"{each} over ours" for each in methods)), times, "Processor time")


if __name__ == "__main__":
    main()
