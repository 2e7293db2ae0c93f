"""Runs in the peers' environment: `python -m Testing.benchmarks.peer_worker TASK [--data FOLDER] [--search]`.

Each figure is one line of JSON on standard output. Each setting that is tried is logged on standard error.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from itertools import product
from pathlib import Path

import numpy as np
from scipy import ndimage

from HMRFLevelSetLogic import phantoms

from . import cases, peer_methods
from .common import Case, parser, timed
from .iso50 import iso50

# N4's first spline spacing in millimetres and its number of levels, from stiff to flexible.
BRAIN_N4 = ((400, 1), (200, 1), (300, 2), (200, 2), (300, 3), (200, 3), (300, 4), (200, 4), (300, 5), (200, 5))
CASTING_N4 = (None, (200, 2), (200, 3), (200, 4), (200, 5), (200, 6))
ATROPOS = {"smoothing": (0.0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.8), "n4": BRAIN_N4}
DIPY = {"smoothing": (0.02, 0.1, 0.3, 0.45, 0.6, 1.0), "n4": BRAIN_N4, "iterations": (3, 10, 20)}
ISO50 = {"n4": CASTING_N4, "blur": (0.0, 0.4, 0.6, 0.8, 1.0, 1.3)}
CHAN_VESE = ISO50 | {"smoothing": (0, 1, 2), "steps": (2, 4, 10)}
# What a search last found, by case and peer. A run without --search uses it, and a search starts from it.
FOUND: dict[tuple[str, str], dict] = {
    ("BrainWeb 3%/20%", "N4 + Atropos"): {"n4": (200, 4), "smoothing": 0.2},
    ("BrainWeb 3%/20%", "denoising + N4 + Atropos"): {"n4": (200, 4), "smoothing": 0.0},
    ("BrainWeb 3%/20%", "N4 + DIPY's HMRF"): {"n4": (200, 4), "smoothing": 0.45, "iterations": 10},
    ("BrainWeb 9%/40% (derived)", "N4 + Atropos"): {"n4": (200, 2), "smoothing": 0.3},
    ("BrainWeb 9%/40% (derived)", "denoising + N4 + Atropos"): {"n4": (300, 4), "smoothing": 0.1},
    ("BrainWeb 9%/40% (derived)", "N4 + DIPY's HMRF"): {"n4": (200, 2), "smoothing": 0.45, "iterations": 20},
    ("casting, 3% noise", "ISO-50"): {"n4": (200, 4), "blur": 0.6},
    ("casting, 3% noise", "morphological Chan-Vese"): {"n4": (200, 4), "blur": 0.0, "smoothing": 0, "steps": 2},
    ("casting, 10% noise", "ISO-50"): {"n4": (200, 4), "blur": 0.8},
    ("casting, 10% noise", "morphological Chan-Vese"): {"n4": (200, 4), "blur": 0.4, "smoothing": 0, "steps": 2},
    ("casting, 20% noise", "ISO-50"): {"n4": (200, 4), "blur": 1.0},
    ("casting, 20% noise", "morphological Chan-Vese"): {"n4": (200, 4), "blur": 0.6, "smoothing": 0, "steps": 2},
    ("BrainWeb 2 mm, 7%/20%", "N4 + Atropos"): {"n4": (300, 2), "smoothing": 0.3},
    ("BrainWeb 2 mm, 7%/20%", "denoising + N4 + Atropos"): {"n4": (300, 4), "smoothing": 0.0},
    ("BrainWeb 2 mm, 7%/20%", "N4 + DIPY's HMRF"): {"n4": (300, 2), "smoothing": 0.3, "iterations": 20},
}


def climb(name: str, error: Callable[..., float], choices: dict, start: dict, search: bool) -> tuple[float, dict]:
    """Moves one setting at a time to a neighbouring value, for as long as the error falls."""

    @cache
    def tried(values: tuple) -> float:
        settings = dict(zip(start, values, strict=True))
        seconds, value = timed(lambda: error(**settings))
        print(f"{name} {settings}: {value:.4g} in {seconds:.0f} s", file=sys.stderr, flush=True)
        return value

    best, before = start, None
    while search and best != before:
        before = best
        for (setting, values), step in product(choices.items(), (1, -1)):
            while 0 <= (at := values.index(best[setting]) + step) < len(values):
                moved = best | {setting: values[at]}
                if tried(tuple(moved.values())) >= tried(tuple(best.values())):
                    break
                best = moved
    return tried(tuple(best.values())), best


def tissue_peers(case: Case, error: Callable[[np.ndarray, np.ndarray], float], search: bool) -> Iterator[dict]:
    """Each peer's least error on a brain, from labels and posteriors, with the settings that gave it."""
    where = case.mask, case.spacing
    scans = cache(lambda denoised: peer_methods.denoise(case.scan, *where) if denoised else case.scan)
    corrected = cache(lambda denoised, n4: peer_methods.n4(scans(denoised), *where, *n4))

    for peer, method, denoised, choices, start in (
        ("N4 + Atropos", peer_methods.atropos, False, ATROPOS, {"smoothing": 0.2}),
        ("denoising + N4 + Atropos", peer_methods.atropos, True, ATROPOS, {"smoothing": 0.1}),
        ("N4 + DIPY's HMRF", peer_methods.dipy_hmrf, False, DIPY, {"smoothing": 0.3, "iterations": 10}),
    ):
        start = {"n4": (200, 3)} | start | FOUND.get((case.name, peer), {})

        def run(n4, method=method, denoised=denoised, **settings):
            return method(corrected(denoised, n4), *where, **settings)

        value, settings = climb(f"{case.name}, {peer}", lambda **each: error(*run(**each)), choices, start, search)
        yield {"case": case.name, "peer": peer, "error": value, "settings": settings, "run": run}


def brain_accuracy(data: Path | None, search: bool) -> Iterator[dict]:
    for case in cases.brains(data):
        for row in tissue_peers(case, lambda labels, _, case=case: case.mislabelled(labels), search):
            del row["run"]
            yield row


def fractions(data: Path | None, search: bool) -> Iterator[dict]:
    case, true = cases.fuzzy_brain(data)
    for row in tissue_peers(case, lambda _, found: cases.fraction_errors(found, true, case.mask)[0], search):
        posteriors = row.pop("run")(**row["settings"])[1]
        yield row | {"errors": cases.fraction_errors(posteriors, true, case.mask)}


def casting_peers(name: str, part: phantoms.Phantom, search: bool) -> Iterator[dict]:
    @cache
    def corrected(n4: tuple | None) -> np.ndarray:
        if n4 is None:
            return part.scan
        material = ndimage.binary_erosion(iso50(part.scan, 1) > 0, iterations=2)  # without the blurred edge
        return peer_methods.n4(part.scan, material, part.spacing, *n4)

    def threshold(n4: tuple | None, blur: float) -> float:
        return cases.surface_error(iso50(corrected(n4), blur), part)

    def snake(n4: tuple | None, blur: float, **settings: int) -> float:
        start = iso50(corrected(n4), 1) > 0
        inside = peer_methods.chan_vese(ndimage.gaussian_filter(corrected(n4), blur), start, **settings)
        # Its result is binary, and a little smoothing takes the steps out of the surface.
        return cases.surface_error(ndimage.gaussian_filter(inside - np.float32(0.5), 0.7), part)

    for peer, error, choices, start in (
        ("ISO-50", threshold, ISO50, {}),
        ("morphological Chan-Vese", snake, CHAN_VESE, {"smoothing": 0, "steps": 4}),
    ):
        start = {"n4": (200, 4), "blur": 0.6} | start | FOUND.get((name, peer), {})
        value, settings = climb(f"{name}, {peer}", error, choices, start, search)
        yield {"case": name, "peer": peer, "error": value, "settings": settings}


def casting(data: Path | None, search: bool) -> Iterator[dict]:
    for name, part in cases.castings():
        yield from casting_peers(name, part, search)


def brain_speed(data: Path | None, search: bool) -> Iterator[dict]:
    import_module("ants")
    case = cases.whole_brain(data)
    where = case.mask, case.spacing
    yield {"seconds": timed(lambda: peer_methods.atropos(peer_methods.n4(case.scan, *where), *where))[0]}


def engine_speed(data: Path | None, search: bool) -> Iterator[dict]:
    import_module("skimage.segmentation.morphsnakes")
    scan = cases.engine(data)[1]
    yield {"seconds": timed(lambda: peer_methods.chan_vese(scan))[0]}


TASKS = {task.__name__: task for task in (brain_accuracy, fractions, casting, brain_speed, engine_speed)}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("task", choices=TASKS)
    options.add_argument("--search", action="store_true")
    arguments = options.parse_args()
    for figure in TASKS[arguments.task](arguments.data, arguments.search):
        print(json.dumps(figure), flush=True)
