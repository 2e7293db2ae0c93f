"""How much of a spoilt region's error snapping removes. The target is three quarters."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

from HMRFLevelSetLogic.snap import snap

from .cases import castings, chest
from .common import parser, print_table, timed

TARGET = 75  # per cent of the wrong voxels


def spoilt(truth: np.ndarray, voxels: int) -> dict[str, np.ndarray]:
    return {
        "eroded": ndimage.binary_erosion(truth, iterations=voxels),
        "dilated": ndimage.binary_dilation(truth, iterations=voxels),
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
        yield name, voxels, distance, *removed, "met" if min(removed) >= TARGET else "MISSED", max(times)


def snap_rows(arguments: argparse.Namespace) -> None:
    header = ("Scan", "Spoilt by, voxels", "Distance, mm", "Eroded", "Dilated", "Shifted", f"{TARGET}%", "Seconds")
    print_table(header, _rows(arguments.data), "Snapping: % of the wrong voxels removed")


if __name__ == "__main__":
    snap_rows(parser(__doc__).parse_args())
