"""Snaps a rough region to the scan's edges: the numerics of the Segment Editor effect."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage

from .engine.pipeline import segment
from .errors import Cancelled, InputError
from .prepare.scan import checked_scan, marked
from .settings import Settings
from .voxels.blocks import whole, widened
from .voxels.grid import Grid

_COLLAR = 3.5  # voxels beyond the distance, which show what lies on each side
_ROUNDS = 4


def snap(
    image: np.ndarray,
    spacing: Sequence[float] | Grid | None,
    region: np.ndarray,
    distance: float,
    *,
    threads: int | None = None,
    progress: Callable[[float, str], None] | None = None,
    cancel: Callable[[], bool] | None = None,
) -> np.ndarray:
    """The region with its boundary moved on to the image's edge, by at most `distance` in the spacing's unit.

    What lies on each side is learned locally, so it may change along the boundary. Where the image shows no edge, the
    boundary stays. Raises `InputError` for an empty region, or a distance shorter than a voxel.
    """
    scan, shape = checked_scan(image, spacing, mask=region)
    assert scan.mask is not None
    lengths, drawn = np.array(scan.grid.spacing), marked(scan.mask[...])
    finest = lengths[np.isfinite(scan.spacing)].min()
    if not finest * 0.999 <= distance < math.inf:
        raise InputError(f"the distance must be at least one voxel, {finest:.3g}, not {distance:g}")
    if not drawn.any() or drawn.all():
        raise InputError("the region is empty or fills the image, so it has no boundary to snap")

    def report(done: float) -> None:
        if cancel and cancel():
            raise Cancelled
        if progress:
            progress(done, "Snapping")

    reach = distance + _COLLAR * max(finest, lengths[np.isfinite(scan.spacing)].max() / 2)
    box = widened(ndimage.find_objects(drawn.view(np.uint8))[0], math.ceil(reach / finest), whole(drawn.shape))
    inside, values = drawn[box], scan.channels[0][box].astype(np.float32)
    apart = _squared_distance(~inside, lengths, reach, lambda: report(0.1)) * inside
    apart += _squared_distance(inside, lengths, reach, lambda: report(0.2)) * ~inside
    shell = (apart <= reach**2) & np.isfinite(values)
    free = shell & (apart <= 1.001 * distance**2)
    del apart
    if not free.any() or inside[shell].all():
        return drawn.reshape(shape)
    position = _between_sides(values, inside, shell, free, lengths / (distance / 2 + 4 * finest), report)
    found = segment(
        position,
        scan.grid.spacing,
        # Its field takes up what the local levels missed.
        settings=Settings.preset("industrial-ct", means=(0, 1), bias="multiplicative"),
        mask=shell,
        threads=threads,
        progress=lambda done, stage: report(0.5 + 0.4 * done),
    )
    snapped = np.where(free, found.labels == 2, inside)
    # A look-alike that merely lies nearby is not part of the region.
    pieces, count = ndimage.label(snapped)
    touched = np.zeros(count + 1, bool)
    touched[pieces[snapped & inside]] = True
    drawn[box] = touched[pieces]
    report(1.0)
    return drawn.reshape(shape)


def _squared_distance(targets: np.ndarray, lengths: np.ndarray, reach: float, poll: Callable[[], None]) -> np.ndarray:
    """To the nearest target; exact up to `reach`, and larger than that beyond. Quicker than a full transform."""
    squared = ~targets * np.float32(4 * reach**2)
    for axis, length in enumerate(lengths):
        source, squared = np.moveaxis(squared, axis, 0), squared.copy()
        result = np.moveaxis(squared, axis, 0)
        for shift in range(1, min(int(reach / length) + 1, len(source))):
            moved = source + np.float32((shift * length) ** 2)
            np.minimum(result[shift:], moved[:-shift], out=result[shift:])
            np.minimum(result[:-shift], moved[shift:], out=result[:-shift])
            poll()
    return squared


def _between_sides(
    values: np.ndarray,
    inside: np.ndarray,
    shell: np.ndarray,
    free: np.ndarray,
    pitch: np.ndarray,
    report: Callable[[float], None],
) -> np.ndarray:
    """The image in the shell, scaled so that the local outside is 0 and the local inside 1.

    The two levels are local clustering's (paper A, equation 18) with a field for each side. `pitch` is a voxel's size
    in kernel widths.
    """
    values = np.nan_to_num(values, copy=False, posinf=0, neginf=0)
    at = np.nonzero(shell)
    raw, drawn, movable = values[at], inside[at], free[at]
    smooth = ndimage.gaussian_filter(values, 0.7 * pitch.min() / pitch, truncate=2.5)
    slope = sum(np.square(np.gradient(smooth, axis=axis)[at]) for axis, n in enumerate(smooth.shape) if n > 1)
    typical, smooth = np.median(smooth[inside][:: np.count_nonzero(inside) // 100_000 + 1]), smooth[at]
    noise = np.median(np.abs(raw - smooth)) * 1.5
    cell = np.maximum((0.7 / pitch).astype(int), 1)
    coarse = tuple(-(-np.array(values.shape) // cell))
    cells = np.ravel_multi_index([index // size for index, size in zip(at, cell, strict=True)], coarse)

    def local_mean(weights: np.ndarray) -> np.ndarray:
        sums = [np.bincount(cells, each, math.prod(coarse)).astype(np.float32) for each in (weights * smooth, weights)]
        total, weight = (ndimage.gaussian_filter(each.reshape(coarse), 1 / (pitch * cell), truncate=3) for each in sums)
        overall = sums[0].sum() / (sums[1].sum() + 1e-30)
        return ((total + 1e-6 * overall) / (weight + 1e-6)).ravel()[cells]

    # The region is one thing, but its surroundings may hold more of the same, such as the air outside a lung's chest.
    unlike = np.abs(smooth - typical)
    alike = 1 / (1 + np.minimum(unlike / (0.4 * np.quantile(unlike[~drawn], 0.7) + 1e-30), 100) ** 4)
    labels, weights = drawn, np.ones_like(alike)
    for done in range(_ROUNDS):
        report(0.3 + 0.05 * done)
        low = local_mean(weights * ~labels * (1.001 - alike))
        step = local_mean(weights * labels * (0.001 + alike)) - low
        step[step == 0] = 1e-20
        position = np.clip((smooth - low) / step, -1, 2)
        labels = np.where(movable, position > 0.5, drawn)
        # Mixed voxels, and what belongs to the other side, would draw the two levels together.
        weights = np.clip((position - 0.5) * np.where(labels, 2, -2), 0.1, 1) ** 4
        weights /= np.square(1 + np.minimum(slope / (np.square(0.04 * step) + 0.1 * noise**2 + 1e-30), 100))
    has_edge = np.abs(step) > max(1.2 * noise, 0.2 * np.quantile(np.abs(step), 0.9), 1e-6 * np.abs(raw).max())
    scaled = np.zeros(values.shape, np.float32)
    scaled[at] = np.where(has_edge, np.clip((raw - low) / step, -1, 2), drawn)
    return scaled
