"""How much of a spoilt region's error snapping removes, and how far it moves a right one."""

from __future__ import annotations

import argparse
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

from HMRFLevelSetLogic.snap import snap

from .cases import castings, chest, large_ct
from .common import gaussian_pass, parser, print_table, timed
from .painters import objects, overlap_error


def spoilt(truth: np.ndarray, voxels: int, step: np.ndarray | None = None) -> dict[str, np.ndarray]:
    return {
        "eroded": ndimage.binary_erosion(truth, step, iterations=voxels),
        "dilated": ndimage.binary_dilation(truth, step, iterations=voxels),
        "shifted": ndimage.shift(truth, (0, 0, voxels), order=0),
    }


def _cases(data: Path | None) -> Iterator[tuple]:
    """Name, scan, spacing, truth, voxels by which it is spoilt, and the distance in millimetres."""
    for name, part in castings():
        yield name, part.scan, part.spacing, part.truth == 2, 1, 3.0
    if data:
        scan, spacing, lungs = chest(data)
        yield "chest CT, lungs", scan, spacing, lungs, 2, 2 * max(spacing)


def _rows(data: Path | None) -> Iterator[tuple]:
    for name, scan, spacing, truth, voxels, distance in _cases(data):
        removed, times = [], []
        for rough in spoilt(truth, voxels).values():
            seconds, snapped = timed(partial(snap, scan, spacing, rough, distance))
            removed.append(100 * (1 - np.sum(snapped != truth) / np.sum(rough != truth)))
            times.append(seconds)
        yield name, voxels, distance, *removed, max(times)


def _object_rows(data: Path | None) -> Iterator[tuple]:
    """Each outline is spoilt by two of its finest voxels, within its slices if they are thicker than that."""
    errors = defaultdict(dict)
    for name, scan, spacing, truth in objects(data):
        cross = ndimage.generate_binary_structure(3, 1)
        cross[[0, 2]] &= spacing[0] < 2 * spacing.min()
        for kind, rough in ({"right": truth} | spoilt(truth, 2, cross)).items():
            snapped = snap(scan, spacing, rough, 3 * spacing.min())
            errors[kind][name] = overlap_error(rough, truth), overlap_error(snapped, truth)
    for kind, pairs in errors.items():
        before, after = np.array(list(pairs.values())).T
        yield kind, before.mean(), after.mean(), after.max(), f"{np.sum(after > before)} of {len(pairs)}"


def _bone_row(data: Path | None) -> tuple:
    name, scan, spacing = large_ct(data)
    seconds = timed(partial(snap, scan, spacing, scan > 200, 3 * min(spacing), threads=1))[0]
    return name, seconds, seconds / gaussian_pass(scan, 1)


def snap_rows(arguments: argparse.Namespace) -> None:
    header = ("Scan", "Spoilt by, voxels", "Distance, mm", "Eroded", "Dilated", "Shifted", "Seconds")
    print_table(header, _rows(arguments.data), "Snapping: % of the wrong voxels removed")
    header = ("Outline", "Before", "After", "Worst after", "Made worse")
    print_table(header, _object_rows(arguments.data), "Snapping objects: mean 1 - Dice")
    print_table(("Scan", "Seconds", "Gaussian filters"), [_bone_row(arguments.data)], "Snapping bone, on one thread")


if __name__ == "__main__":
    snap_rows(parser(__doc__).parse_args())
