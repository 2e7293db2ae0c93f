"""Grows objects from a few painted strokes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ..errors import InputError
from ..prepare.scan import checked_scan
from ..voxels.blocks import running
from ..voxels.grid import Grid, Region
from .stages import grown
from .strokes import Strokes

__all__ = ["grow", "stroke_box"]


def stroke_box(
    seeds: np.ndarray,
    spacing: Sequence[float] | Grid | None,
    *,
    corner: Sequence[int] | None = None,
    shape: Sequence[int] | None = None,
) -> Region:
    """The part of the scan that `grow` reads and labels. Growing that part alone gives the same labels.

    If `seeds` is itself a part of the scan, `corner` is the index of its first voxel and `shape` is the scan's.
    """
    # An array of the scan's shape that takes no memory has the shape and spacing checked as `grow` checks them.
    scan, given = checked_scan(np.broadcast_to(False, seeds.shape if shape is None else tuple(shape)), spacing)
    solid = np.asarray(seeds).reshape((1, *seeds.shape)[-3:])
    first = (0, 0, 0) if corner is None else (0, *corner)[-3:]
    box = Strokes(solid, scan.grid.spacing, scan.grid.shape).box(scan.grid.shape, first)
    return (*[slice(0, 1)] * len(given), *box)[-len(given) :]


def grow(
    image: np.ndarray,
    spacing: Sequence[float] | Grid | None,
    seeds: np.ndarray,
    *,
    threads: int | None = None,
    progress: Callable[[float, str], None] | None = None,
    cancel: Callable[[], bool] | None = None,
) -> np.ndarray:
    """Labels in the image's shape, as uint8. `seeds` is 0 where nothing is painted, and strokes keep their values.

    A label that lies round another is the background, and fills the rest of `stroke_box`. All else is 0.
    """
    scan, shape = checked_scan(image, spacing, seeds=seeds)
    if scan.seeds is None:
        raise InputError("there are no strokes; pass them as an array in the image's shape")
    strokes = Strokes(scan.seeds[...], scan.grid.spacing, scan.grid.shape)
    box = strokes.box(scan.grid.shape)
    labels = np.zeros(scan.grid.shape, np.uint8)
    found, values = labels[box], np.asarray(scan.channels[0][box])
    origin = strokes.origin - [part.start for part in box]
    objects = strokes.objects(values, origin)
    found[...] = strokes.background
    best = np.full(found.shape, -np.inf, np.float32)
    with running(threads, progress=progress, cancel=cancel) as runner:
        for count, marked in enumerate(objects):

            def report(done: float, count: int = count) -> None:
                runner.progress((count + done) / len(objects), "Growing")

            region, claims = grown(values, origin, strokes, marked, threads, report)
            found[region][claims > best[region]] = marked.label
            np.maximum(best[region], claims, out=best[region])
    found[tuple((strokes.voxels + origin).T)] = strokes.labels
    return labels.reshape(shape)
