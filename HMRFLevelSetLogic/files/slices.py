"""Puts parallel slices on a regular grid, also when they are tilted or unevenly spaced."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..result import Flag
from .source import grid_of_matrix, spans_space

ROUNDING = 0.1  # voxels by which a slice may miss its place on a regular grid
SAME_HEIGHT = 1e-3  # pixels within which two slices are at one place


class SliceStack:
    """`positions` are the slices' first pixels, in order along the normal; `orientation` holds the x and y axes."""

    def __init__(
        self,
        path: Path,
        positions: np.ndarray,
        orientation: np.ndarray,
        pixel_size: tuple[float, ...],
        plane_shape: tuple[int, int],
        lone_step: float,
    ) -> None:
        matrix = np.eye(4)
        matrix[:3] = np.column_stack([*(orientation.T * pixel_size[::-1]).T, np.cross(*orientation), positions[0]])
        if not spans_space(matrix[:3, :3]):
            raise InputError(f"{path} has an impossible orientation in its header. Export it again")
        x, y, self._heights = np.linalg.solve(matrix[:3, :3], (positions - positions[0]).T)
        self._shifts = np.column_stack([y, x])
        steps, count = np.diff(self._heights), len(positions)
        self._step = steps.mean() if count > 1 else lone_step
        tilted = np.abs(self._shifts).max() > ROUNDING
        uneven = np.abs(self._heights / self._step - np.arange(count)).max() > ROUNDING
        self.regular = not (tilted or uneven)
        self.notes: tuple[str, ...] = ()
        self.warnings: tuple[Flag, ...] = ()
        if uneven:
            # Fine enough for the thinner slices, without following one odd step.
            self._step = float(np.quantile(steps, 0.25, method="lower"))
            count = round(self._heights[-1] / self._step) + 1
            self.warnings = _gaps(steps)
        if tilted:
            corner = np.floor(self._shifts.min(0) + ROUNDING)
            self._shifts -= corner
            plane_shape = tuple((plane_shape + np.ceil(self._shifts.max(0) - ROUNDING)).astype(int).tolist())
            matrix[:3, 3] += matrix[:3, :2] @ corner[::-1]
        else:
            self._shifts[:] = 0
        if not self.regular:
            tilt = np.degrees(np.arctan2(np.hypot(y[-1] * pixel_size[0], x[-1] * pixel_size[1]), self._heights[-1]))
            faults = [f"tilted by {tilt:.1f}°"] * int(tilted)
            faults += [f"{steps.min():.3g} to {steps.max():.3g} mm apart"] * int(uneven)
            self.notes = (
                f"The slices are {' and '.join(faults)}, so they were resampled to a regular grid "
                f"with steps of {self._step:.3g} mm.",
            )
        matrix[:3, 2] *= self._step
        self.grid = grid_of_matrix((count, *plane_shape), matrix)[0]

    def planes(self, slices: Iterator[np.ndarray], smooth: bool = True) -> Iterator[np.ndarray]:
        """The grid's planes, from the slices in order. NaN marks what no slice covers. Labels are not `smooth`."""
        if self.regular:
            yield from slices
            return
        heights = np.arange(self.grid.shape[0]) * self._step
        places = np.interp(heights, self._heights, np.arange(len(self._heights)))
        places, shifts = (places, self._shifts) if smooth else (np.rint(places), np.rint(self._shifts))
        aligned = map(self._aligned, slices, shifts)
        for index, (lower, upper) in enumerate(pairwise(aligned), 1):
            for place in places[np.maximum(np.ceil(places), 1) == index]:
                yield _blend(lower, upper, float(place - index + 1))

    def _aligned(self, plane: np.ndarray, shift: np.ndarray) -> np.ndarray:
        plane = plane.astype(np.float32)
        for axis, size in enumerate(self.grid.shape[1:]):
            plane = _shifted(plane, shift[axis], size, axis)
        return plane


def _shifted(plane: np.ndarray, shift: float, size: int, axis: int) -> np.ndarray:
    padded = np.pad(plane, [(1, 1) if each == axis else (0, 0) for each in range(2)], constant_values=np.nan)
    below = np.arange(size) + int(np.floor(-shift)) + 1
    return _blend(padded.take(below, axis, mode="clip"), padded.take(below + 1, axis, mode="clip"), float(-shift % 1))


def _blend(first: np.ndarray, second: np.ndarray, weight: float) -> np.ndarray:
    """Linear interpolation, or the nearer value where one of the two is NaN."""
    mixed = first + weight * (second - first)
    return np.where(np.isnan(mixed), first if weight < 0.5 else second, mixed)


def _gaps(steps: np.ndarray) -> tuple[Flag, ...]:
    """A step much longer than those beside it is a lost slice, and not a change of protocol."""
    beside = np.maximum(np.r_[0, steps[:-1]], np.r_[steps[1:], 0])
    if not (gaps := steps[steps > 1.8 * beside]).size:
        return ()
    message = f"Slices seem to be missing: a gap of {gaps.max():.3g} mm was filled by interpolation."
    return (Flag("missing-slices", message),)
