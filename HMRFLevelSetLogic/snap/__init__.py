"""Moves a rough region's boundary on to the scan's edges."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..errors import InputError
from ..prepare.scan import checked_scan
from ..voxels.blocks import bounds, running
from ..voxels.grid import Grid, marked
from ..voxels.lattice import Lattice
from .edges import find_edges
from .front import moved
from .profiles import CONTEXT, pooled_profiles
from .surface import Surface

__all__ = ["snap"]

MAX_REACH = 50  # of the finest voxels. Memory grows with it, and a normal tells little about what lies further off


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

    What lies on each side is learned locally, so it may change along the boundary. Where no edge stands out from the
    noise, the boundary stays. Raises `InputError` for an empty region, or a distance shorter than a voxel.
    """
    scan, shape = checked_scan(image, spacing, mask=region)
    if scan.mask is None or not (held := bounds(drawn := marked(scan.mask[...]))) or drawn.all():
        raise InputError("the region is empty or fills the image, so it has no boundary to snap")
    lengths = np.array(scan.grid.spacing)[np.isfinite(scan.spacing)]
    if not lengths.min() * 0.999 <= distance < math.inf:
        raise InputError(f"the distance must be at least one voxel, {lengths.min():.3g}, not {distance:g}")
    reach = min(distance / lengths.min(), MAX_REACH) * 1.001  # in the finest voxels, with room for rounding
    margins = (int(reach / step) + CONTEXT + 1 for step in scan.spacing)
    box = tuple(slice(max(part.start - more, 0), part.stop + more) for part, more in zip(held, margins, strict=True))
    values = np.asarray(scan.channels[0][box])
    with running(threads, progress=progress, cancel=cancel) as runner:
        runner.progress(0.0, "Snapping")
        lattice = Lattice(np.isfinite(values), scan.spacing)
        if surface := Surface.of(drawn[box], lattice, reach, runner):
            values = lattice.flatten(values)
            edges = find_edges(pooled_profiles(values, surface, runner), surface)
            runner.progress(0.7)
            drawn[box] = lattice.unflatten(moved(values, surface, edges, runner))
        runner.progress(1.0)
    return drawn.reshape(shape)
