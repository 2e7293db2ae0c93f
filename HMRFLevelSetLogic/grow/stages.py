"""One object's two stages: its labelling on cells, and then its boundary at full resolution."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..errors import InputError
from ..snap import snap
from ..voxels.grid import Region
from .cells import Cells
from .hmrf import Labelling, label_cells
from .shell import Shell
from .strokes import MarkedObject, Strokes, clipped

# Shares of a boundary that lie on edges. Noise alone reaches the first, and a faint object the second. Under the third
# the strokes may have been too short, and over the fourth an object is closed all round.
_CHANCE, _FAINT, _OPEN, _CLOSED = 0.5, 0.55, 0.8, 0.85
_SMOOTHING = 0.9  # cells, which takes the steps out of their boundary
_LEVEL = 0.45  # below a half, because smoothing shrinks what is convex
_SNAP_VOXELS, _SNAP_CELLS = 3.0, 1.5  # how far the second stage may move the boundary: the larger of these


class _Trial(NamedTuple):
    region: Region
    first: np.ndarray  # the region's first voxel, as the strokes count
    cells: Cells
    labelling: Labelling


def grown(
    values: np.ndarray,
    origin: np.ndarray,
    strokes: Strokes,
    marked: MarkedObject,
    threads: int | None,
    report: Callable[[float], None],
) -> tuple[Region, np.ndarray]:
    """The object's box in `values`, and there how strongly it claims each voxel: -∞ outside it.

    The strokes' indices count from `origin`.
    """
    painted = values[tuple((marked.voxels + origin).T)].astype(float)
    if not np.isfinite(painted).any():
        raise InputError(f"a stroke of label {marked.label} lies where the scan has no values; paint inside the scan")
    usual = float(np.median(painted[np.isfinite(painted)]))
    others = strokes.voxels[strokes.foreign(marked.label)]

    def tried(shell: Shell) -> _Trial:
        report(0.0)
        region = clipped(marked.corners(shell, strokes.lengths) + origin, values.shape)
        first, cells = np.array([part.start for part in region]) - origin, Cells(values[region].shape, strokes.lengths)
        image, missing = _cell_means(values[region], usual, cells)
        own, foreign = cells.holding(marked.voxels - first), cells.holding(others - first)
        own = (own > 0) & (own >= np.minimum(foreign, own.max()))  # the majority, but never no cell at all
        corner = (first - 0.5) * strokes.lengths
        labelling = label_cells(image, own, ~own & ((foreign > 0) | missing), cells, shell, corner)
        return _Trial(region, first, cells, labelling)

    region, first, cells, labelling = _chosen(map(tried, marked.shells))
    values = values[region]
    smooth = ndimage.gaussian_filter(labelling.inside.astype(np.float32), _SMOOTHING * cells.finest / cells.pitch)
    inside = cells.at_voxels(smooth) > _LEVEL
    if inside.any() and not inside.all():
        distance, lengths = max(_SNAP_VOXELS * strokes.finest, _SNAP_CELLS * cells.finest), strokes.lengths.tolist()
        snapped = snap(values, lengths, inside, distance, threads=threads, progress=lambda at, _: report((1 + at) / 2))
        spared = _near_crossed_strokes(
            inside, snapped, marked.voxels - first, others - first, distance / strokes.lengths
        )
        inside = np.where(spared, inside, snapped)
    report(1.0)
    return region, np.where(inside & np.isfinite(values), cells.at_voxels(labelling.claims), -np.inf)


def _chosen(trials: Iterator[_Trial]) -> _Trial:
    """Of ever larger objects. One without edges yields to any with some, and an open one to the next if closed."""
    best = next(trials)
    while (support := best.labelling.support) < _OPEN and (larger := next(trials, None)):
        if larger.labelling.support > (_FAINT if support < _CHANCE else _CLOSED):
            best = larger
        elif support >= _CHANCE:
            break
    return best


def _cell_means(values: np.ndarray, usual: float, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """The means less the usual value, and the cells that hold no value."""
    centred = np.subtract(values, usual, dtype=np.float32 if values.dtype.itemsize <= 4 else float)
    if (known := np.isfinite(centred)).all():
        return cells.means(centred), np.zeros(cells.shape, bool)
    shares = cells.means(known)
    return cells.means(np.where(known, centred, 0)) / np.maximum(shares, 1e-6), shares < 1e-6


def _near_crossed_strokes(
    before: np.ndarray, after: np.ndarray, own: np.ndarray, others: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    """Within `reach` voxels of a stroke that the boundary moved across. There the user overrules the edge."""
    near = np.zeros(before.shape, bool)
    for voxels, wanted in ((own, True), (others, False)):
        at = tuple(voxels[((voxels >= 0) & (voxels < before.shape)).all(axis=1)].T)
        near[at] = (before[at] == wanted) & (after[at] != wanted)
    if near.any():
        crossed = np.argwhere(near)
        box = clipped(np.array([crossed.min(axis=0) - reach, crossed.max(axis=0) + reach + 1], int), near.shape)
        near[box] = ndimage.maximum_filter(near[box], 2 * reach.astype(int) + 1)
    return near
