"""Neighbourhood operations on one block, stored flat so that a neighbour is a fixed offset away."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence

import numpy as np


class Lattice:
    """The usable voxels of a block, inside a frame of unusable ones. Nothing flows to or from an unusable voxel.

    `spacing` is relative to the finest axis, and infinite along an axis that the scan lacks.
    """

    def __init__(self, usable: np.ndarray, spacing: Sequence[float]) -> None:
        self.axes = [axis for axis in range(3) if math.isfinite(spacing[axis])]
        self.spacing = [float(spacing[axis]) for axis in self.axes]
        self.shape = _framed_shape(usable.shape, spacing)
        self.steps = [math.prod(self.shape[axis + 1 :]) for axis in self.axes]
        self._inner = _within_frame(spacing)
        self.unflatten = functools.partial(unflatten, shape=usable.shape, spacing=spacing)
        self.usable = self.flatten(usable)
        self._rates: dict[tuple[int, int], tuple[float, np.ndarray]] = {}  # the last used

    def flatten(self, values: np.ndarray) -> np.ndarray:
        """A flat copy with a frame of zeros. Leading axes are kept."""
        framed = np.zeros((*values.shape[:-3], *self.shape), values.dtype)
        framed[self._inner] = values
        return framed.reshape(*values.shape[:-3], -1)

    def flat_indices(self, voxels: Iterable[np.ndarray]) -> np.ndarray:
        """Of voxels that are given as z, y and x indices."""
        return np.ravel_multi_index([at + (axis in self.axes) for axis, at in enumerate(voxels)], self.shape)

    def blur(self, values: np.ndarray, variances: Iterable[float], stride: float = 0.5) -> np.ndarray:
        """Gaussian blur in place, as steps of diffusion. `variances` are in squared voxels along each of `axes`.

        A step adds a variance of at most `stride`. Above 0.5 it inverts the finest detail; 2/3 is the mean of three.
        """
        buffer = np.empty_like(values)
        for step, variance in zip(self.steps, variances, strict=True):
            # Once the finest detail is gone, steps across two voxels go four times as far.
            fine = variance if variance < 1.6 else 1.0
            for span, part in ((1, fine), (2, (variance - fine) / 4)):
                passes, offset = math.ceil(part / stride - 1e-3), span * step
                flux = buffer[..., offset:]
                for _ in range(passes):
                    np.subtract(values[..., offset:], values[..., :-offset], out=flux)
                    flux *= self._rate(step, span, part / passes / 2)
                    values[..., :-offset] += flux
                    values[..., offset:] -= flux
        return values

    def _rate(self, step: int, span: int, rate: float) -> np.ndarray:
        """The rate of diffusion from each voxel to the one `span` steps on: 0 unless all on the way are usable."""
        if self._rates.get((step, span), (None,))[0] != rate:
            length = len(self.usable) - span * step
            way = functools.reduce(np.logical_and, (self.usable[n * step :][:length] for n in range(span + 1)))
            self._rates[step, span] = rate, way * np.float32(rate)
        return self._rates[step, span][1]

    def isotropic(self, variance: float) -> list[float]:
        """The variances along each axis of a kernel that is round in space."""
        return [variance / spacing**2 for spacing in self.spacing]

    def grow(self, chosen: np.ndarray, layers: int) -> np.ndarray:
        """The chosen voxels, and the usable ones within this many steps across faces."""
        for _ in range(layers):
            grown = chosen.copy()
            for step in self.steps:
                grown[step:] |= chosen[:-step]
                grown[:-step] |= chosen[step:]
            chosen = np.logical_and(grown, self.usable, out=grown)
        return chosen

    def box_maximum(self, values: np.ndarray, radii: Sequence[int]) -> np.ndarray:
        """The largest usable value in a box round each voxel. `values` is uint8, and 0 where unusable."""
        usable = self.usable.view(np.uint8)
        for step, radius in zip(self.steps, radii, strict=True):
            for _ in range(radius):
                grown = values.copy()
                np.maximum(grown[step:], values[:-step], out=grown[step:])
                np.maximum(grown[:-step], values[step:], out=grown[:-step])
                values = np.multiply(grown, usable, out=grown)
        return values

    def box_range(self, labels: np.ndarray, radii: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest label in a box round each usable voxel."""
        return ~self.box_maximum(~labels * self.usable, radii), self.box_maximum(labels, radii)

    def neighbours(self, voxels: np.ndarray) -> np.ndarray:
        """The face neighbours of these voxels: for each axis, the next and then the previous."""
        return voxels + np.array([sign * step for step in self.steps for sign in (1, -1)])[:, None]

    def around(self, values: np.ndarray, voxels: np.ndarray) -> np.ndarray:
        """The values at those neighbours. An unusable one repeats the voxel's own."""
        neighbours = self.neighbours(voxels)
        return pick(values, np.where(pick(self.usable, neighbours), neighbours, voxels))


def _framed_shape(shape: Sequence[int], spacing: Sequence[float]) -> tuple[int, ...]:
    return tuple(n + 2 * math.isfinite(h) for n, h in zip(shape, spacing, strict=True))


def _within_frame(spacing: Sequence[float]) -> tuple:
    return (..., *(slice(1, -1) if math.isfinite(h) else slice(None) for h in spacing))


def unflatten(flat: np.ndarray, shape: Sequence[int], spacing: Sequence[float]) -> np.ndarray:
    """A 3D view, without the frame, of a flat block of this shape. Leading axes are kept."""
    return flat.reshape(*flat.shape[:-1], *_framed_shape(shape, spacing))[_within_frame(spacing)]


def spread(chosen: np.ndarray, radius: int) -> np.ndarray:
    """A boolean volume, dilated by a cube."""
    for axis in range(3):
        source, chosen = np.moveaxis(chosen, axis, 0), chosen.copy()
        result = np.moveaxis(chosen, axis, 0)
        for shift in range(1, radius + 1):
            result[shift:] |= source[:-shift]
            result[:-shift] |= source[shift:]
    return chosen


def pick(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """`values[..., index]`, at twice the speed. Indices must be in range."""
    return values.take(index, axis=-1, mode="wrap")


def separable(values: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Applies one matrix along each of the last three axes."""
    z, y, x = matrices
    if z.shape[0] > z.shape[1]:  # the small array is the one to transpose
        return y @ (z @ values.swapaxes(-2, -3)).swapaxes(-2, -3) @ x.T
    return (z @ (y @ (values @ x.T)).swapaxes(-2, -3)).swapaxes(-2, -3)
