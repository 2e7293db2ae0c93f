"""Liang and Liu's experiments: the comparison on the engine (figure 1) and the evolution on the teapot (figure 2)."""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import ndimage

from HMRFLevelSetLogic import Settings, phantoms, segment

from .cases import engine
from .common import load, print_table, timed
from .papers_figures import Panel, draw_panels

PUBLISHED = Settings.preset("paper")
OURS = Settings.preset("industrial-ct", classes=2)
COMPARED = {
    "HMRF-EM": PUBLISHED.replace(method="hmrf"),
    "LIC from a box": PUBLISHED.replace(method="lic", start="box"),
    "LIC from k-means": PUBLISHED.replace(method="lic"),
    "Two-stage, as published": PUBLISHED,
    "Two-stage, ours": OURS,
}
SLICES = (27, 70, 99)
STEPS = (0, 3, 9, 30, 60)


def _around(part: np.ndarray) -> tuple[slice, ...]:
    """The rows and columns that hold the part, with a margin."""
    tight = ndimage.find_objects(part.any(axis=0).astype(np.uint8))[0]
    return tuple(slice(max(each.start - 10, 0), each.stop + 10) for each in tight)


def _casting_errors(parts: list[phantoms.Phantom]) -> Iterator[tuple]:
    """The engine has no truth, so the same methods are scored on a part that has."""
    for name, settings in COMPARED.items():
        wrong = [np.sum(segment(part.scan, settings=settings).labels != part.truth) for part in parts]
        yield name, *(100 * count / np.sum(part.truth == 2) for count, part in zip(wrong, parts, strict=True))


def engine_rows(arguments: argparse.Namespace) -> None:
    title, scan, spacing = engine(arguments.data)
    # The paper takes 100 slices. Most of the air round the part goes too, as the published flow is slow.
    scan = scan[:100, *_around(scan > scan.max() / 3)]
    labels, seconds = {}, {}
    for name, settings in COMPARED.items():
        seconds[name], result = timed(
            partial(segment, scan, spacing, settings=settings, threads=1), clock=time.process_time
        )
        labels[name] = result.labels
    ours = labels["Two-stage, ours"] == 2
    rows = [
        (name, seconds[name], np.sum(each == 2) / 1000, 100 * np.sum((each == 2) != ours) / ours.sum())
        for name, each in labels.items()
    ]
    print_table(("Method", "CPU s", "Part, 1000 voxels", "Unlike ours, % of the part"), rows, f"A, figure 1: {title}")
    limits = scan.min(), scan.max()
    panels = [[Panel(f"{name}, slice {z}", scan[z], each[z], limits) for name, each in labels.items()] for z in SLICES]
    draw_panels(arguments.out, "engine", panels)
    parts = {f"{noise:.0%} noise": phantoms.casting(noise) for noise in (0.03, 0.2)}
    print_table(
        ("Method", *parts),
        _casting_errors(list(parts.values())),
        "A, the same methods on the casting phantom: wrong voxels, % of the part",
    )


def teapot_rows(arguments: argparse.Namespace) -> None:
    # The paper takes 11 slices, and does not say which.
    title, whole = (
        ("teapot", load(arguments.data, "teapot_ct")[0]) if arguments.data else ("casting", phantoms.casting().scan)
    )
    scan = whole[len(whole) // 2 - 5 :][:11]
    run = partial(segment, scan)
    # Runs repeat exactly, so a shorter one is the beginning of a longer one.
    results = {
        f"Step {steps}": run(
            settings=PUBLISHED.replace(iterations=steps, tolerance=0) if steps else COMPARED["HMRF-EM"]
        )
        for steps in STEPS
    }
    parts = [result.labels == 2 for result in results.values()]
    rows = []
    for i, (name, result) in enumerate(results.items()):
        moved = 100 * np.sum(parts[i] != parts[i - 1]) / parts[-1].sum() / (STEPS[i] - STEPS[i - 1]) if i else None
        energy = result.stages[-1].energy
        rows.append((name, parts[i].sum(), ndimage.label(parts[i])[1], moved, energy[-1] / energy[0] if i else None))
    header = ("As published", "Part, voxels", "Pieces", "Changed in a step, % of the part", "Energy, step 3 = 1")
    print_table(header, rows, f"A, figure 2: {title}, the middle 11 slices")
    results["Ours"] = run(settings=OURS)
    view = _around(parts[0])
    panels = [
        [Panel(f"{name}, slice {z}", scan[z][view], each.labels[z][view]) for name, each in results.items()]
        for z in (2, 10)
    ]
    draw_panels(arguments.out, "teapot", panels)
