"""What the scan holds under each value of a label volume: painted seeds, or labels to start from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..voxels.blocks import Runner, scattered, split
from ..voxels.grid import Region, Voxels
from .scan import Scan
from .survey import Survey

_MOST_IN_A_BLOCK = 500


class Marks(NamedTuple):
    """Some of the usable voxels that carry one value."""

    voxels: np.ndarray  # z, y, x × points
    values: np.ndarray  # channels × points
    weights: np.ndarray  # how many voxels each point stands for

    @property
    def average(self) -> np.ndarray:
        return np.average(self.values, axis=1, weights=self.weights)


def read_marks(survey: Survey, volume: Voxels, name: str, runner: Runner, with_zero: bool) -> dict[int, Marks]:
    """The marks of each value in `volume`, in rising order. `name` is what an error calls the volume."""
    pieces: dict[int, list[Marks]] = {}
    tasks = [(survey.scan, volume, name, block.core, with_zero) for block in split(survey.box)]
    for found in runner.map(_marks_in, tasks):
        for value, marks in found.items():
            pieces.setdefault(value, []).append(marks)
    return {
        value: Marks(*(np.concatenate(each, axis=-1) for each in zip(*pieces[value], strict=True)))
        for value in sorted(pieces)
    }


def read_labels(volume: Voxels, region: Region, name: str) -> np.ndarray:
    stored = volume[region]
    with np.errstate(invalid="ignore"):
        labels = stored.astype(np.uint8)
    if not np.array_equal(labels, stored):
        raise InputError(f"{name} must hold whole numbers from 0 to 255")
    return labels


def _marks_in(scan: Scan, volume: Voxels, name: str, region: Region, with_zero: bool) -> dict[int, Marks]:
    labels = read_labels(volume, region, name)
    if not with_zero and not labels.any():
        return {}
    values, usable = scan.read(region)
    found = {}
    for value in np.flatnonzero(np.bincount(labels[usable])).tolist():
        if value or with_zero:
            every = np.flatnonzero(usable & (labels == value))
            some = np.unravel_index(every[scattered(len(every), _MOST_IN_A_BLOCK)], labels.shape)
            voxels = np.array(some) + [[part.start] for part in region]
            weights = np.full(len(some[0]), len(every) / len(some[0]))
            found[value] = Marks(voxels, values[:, some[0], some[1], some[2]], weights)
    return found
