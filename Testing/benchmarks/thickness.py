"""Local thickness beside porespy's: the error on shapes of known thickness, and the time.

python -m Testing.benchmarks.thickness --peer-python PYTHON_WITH_PORESPY [--data FOLDER] [--methods bf,dt,legacy]

porespy gets our labels, and both get as many threads. With one thread the times are processor times, and otherwise the
clock's. A call of under a second is repeated, and the shortest of three counts.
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
from scipy import ndimage

from HMRFLevelSetLogic import Morphometry, Result, Settings, segment
from HMRFLevelSetLogic.phantoms import ball, plate, rod, scanned, without

from .common import load, parser, print_table

# porespy gives radii. Its first call in each process compiles, and is timed apart.
_PEER = """
import json, sys, time, timeit, numpy as np, porespy
methods, threads, clock, *names = sys.argv[1:]
porespy.settings.tqdm["disable"], porespy.settings.ncores, timer = True, int(threads), getattr(time, clock)
def measure(solid, method):
    run, start = lambda: porespy.filters.local_thickness(solid, method=method), timer()
    radii, first = run(), timer() - start
    return first, timeit.repeat(run, timer=timer, repeat=2 * (first < 1), number=1), 2 * float(radii[solid].mean())
print(sum(measure(np.pad(np.ones((9, 9, 9), bool), 2), method)[0] for method in methods.split(",")))
for name in names:
    figures = (measure(np.load(name), method) for method in methods.split(","))
    print(json.dumps([(min([first, *more]), mean) for first, more, mean in figures]))
"""


def results(data: Path | None, threads: int) -> Iterator[tuple[str, Result, float | None]]:
    """Each with its true thickness in voxels, if that is known."""
    part = partial(segment, settings=Settings.preset("industrial-ct", classes=2), threads=threads)
    middle = (47.3, 48.1, 47.6)
    shapes = [(f"shell, {t}", without(ball(middle, 42), ball(middle, 42 - t)), t) for t in (3.3, 5.7, 10.4, 21.5)]
    shapes += [(f"plate, {t}", plate(middle, (0, 0, 1), t), t) for t in (3.3, 6.8)]
    shapes += [(f"rod, {t}", rod(middle, (1, 0.2, 0.3), t / 2), t) for t in (4.4, 12.7)]
    for name, shape, true in [*shapes, ("ball, 77", ball(middle, 38.5), 77.0)]:
        yield name, part(scanned((96,) * 3, [shape], (20, 200), noise=0.04).scan), true
    if data is None:
        return
    for name in ("snow_microct", "fibres_microct", "weave_microct", "tooth_microct", "engine_ct", "teapot_ct"):
        yield name, part(load(data, name)[0]), None
    snow, engine = (load(data, name)[0] for name in ("snow_microct", "engine_ct"))
    yield "snow, mirrored", part(np.pad(snow, (0, 156), "symmetric")), None
    yield "snow, enlarged", part(ndimage.zoom(snow, 2.56, order=1)), None
    yield "engine, enlarged", part(ndimage.zoom(engine, 2, order=1)), None


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--peer-python", default=sys.executable, metavar="FILE", help="a Python with porespy 3.3")
    options.add_argument("--methods", default="bf", help="of porespy; bf is its default")
    options.add_argument("--threads", type=int, default=1)
    arguments = options.parse_args()
    threads, ours, files = arguments.threads, [], []
    timer = time.process_time if threads == 1 else time.perf_counter
    with tempfile.TemporaryDirectory() as scratch:
        for name, result, true in results(arguments.data, threads):
            run, start = partial(Morphometry(result, threads=threads).thickness, 2), timer()
            mean, first = run().mean_mm, timer() - start
            seconds = min([first, *timeit.repeat(run, timer=timer, repeat=2 * (first < 1), number=1)])
            ours.append((name, " × ".join(map(str, result.grid.shape[::-1])), true, seconds, mean))
            files.append(f"{scratch}/{len(files)}.npy")
            np.save(files[-1], result.labels == 2)
        words = [arguments.peer_python, "-c", _PEER, arguments.methods, str(threads), timer.__name__, *files]
        printed = subprocess.check_output(words, env=os.environ | {"NUMBA_NUM_THREADS": str(threads)}, text=True)

    errors, times, (compiling, *theirs) = [], [], map(json.loads, printed.splitlines())
    for (name, size, true, seconds, mean), peers in zip(ours, theirs, strict=True):
        if true:
            errors.append((name, *(100 * (each / true - 1) for each in (mean, *(found for _, found in peers)))))
        times.append((name, size, mean, seconds, *(taken / seconds for taken, _ in peers)))
    methods = [f"porespy {method}" for method in arguments.methods.split(",")]
    print_table(("Shape, voxels thick", "HMRFLevelSet", *methods), errors, "Error of the mean thickness, %")
    header = ("Scan", "Voxels", "Mean thickness, voxels", "HMRFLevelSet, s", *(f"{each} over ours" for each in methods))
    print_table(header, times, f"Time, without the {compiling:.1f} s in which porespy compiles")


if __name__ == "__main__":
    main()
