"""Which strokes of one label mark the same object."""

from __future__ import annotations

import numpy as np
from scipy import ndimage, spatial
from scipy.sparse.csgraph import connected_components

from ..errors import InputError

MAX_STROKES = 1000  # separate ones, the background's aside; more are a noisy mask, not a painting
_POINTS = 500  # stand for all the strokes, so that every pair of them can be compared
_DAB_REACH = 10  # voxels within which strokes mark one object, however short they are
# A corridor's greatest length and least radius, over its ends' distance from the other labels. Rings on three planes
# leave a radius of at most sin 35° = 0.58, so they close an object off.
_CORRIDOR_LENGTH, _CORRIDOR_RADIUS = 8, 0.65
_LABELLED_CELLS = 1_000_000  # bounds the time to tell strokes apart


class Links:
    """Two strokes mark one object if balls round them, free of other labels, meet.

    With a background, strokes further apart may have a free corridor between them. They may then mark one vessel or
    two lesions, and only the scan can tell. `corridors` is pairs of strokes, and `lines` is corridors × points × 3.
    `own` is voxel indices; `foreign` and `lines` are in the spacing's unit.
    """

    def __init__(
        self, own: np.ndarray, foreign: np.ndarray, lengths: np.ndarray, finest: float, has_background: bool
    ) -> None:
        self._stroke = stroke = stroke_numbers(own)
        count = stroke.max() + 1
        if count > MAX_STROKES:
            raise InputError(
                f"a label has {count} separate strokes, and the limit is {MAX_STROKES}; paint a few strokes, "
                "or use snap to improve a finished mask"
            )
        pieces = np.split(own[np.argsort(stroke, kind="stable")], np.cumsum(np.bincount(stroke))[:-1])
        pieces = [thinned(piece, max(_POINTS // count, 2)) * lengths for piece in pieces]
        places, sizes = np.concatenate(pieces), [len(piece) for piece in pieces]
        others, owner = spatial.KDTree(foreign), np.repeat(np.arange(count), sizes)
        clear = others.query(places)[0]
        reaches = [np.linalg.norm(np.ptp(piece, axis=0)) + _DAB_REACH * finest for piece in pieces]
        free = np.minimum(np.repeat(reaches, sizes), clear)
        one, other = np.nonzero(spatial.distance.cdist(places, places) < free + free[:, None])
        self._meet = np.zeros((count, count), bool)
        self._meet[owner[one], owner[other]] = True

        deepest = np.lexsort((clear, owner))[np.cumsum(sizes) - 1]
        ends, clear, group = places[deepest], clear[deepest], connected_components(self._meet, directed=False)[1]
        near = spatial.distance.cdist(ends, ends) < _CORRIDOR_LENGTH * (clear + clear[:, None]) / 2
        pairs = np.argwhere(near & (group < group[:, None]) & has_background)
        lines = np.linspace(ends[pairs[:, 0]], ends[pairs[:, 1]], 4 * _CORRIDOR_LENGTH, axis=1)
        wide = others.query(lines)[0].min(axis=1) > _CORRIDOR_RADIUS * clear[pairs].min(axis=1)
        self.corridors, self.lines = pairs[wide], lines[wide]

    def groups(self, taken: np.ndarray | bool) -> np.ndarray:
        """The object of each voxel, from 0, if these corridors join their strokes."""
        meet = self._meet.copy()
        meet[tuple(self.corridors.T)] = taken
        return connected_components(meet, directed=False)[1][self._stroke]


def like_strokes(lines: np.ndarray, own: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Whether the middle half of each line of intensities is more like the object's strokes than the background's."""
    quarter, usual = lines.shape[1] // 4, np.median(own)
    middles, inside, outside = (
        np.median(np.abs(each - usual), axis=-1) for each in (lines[:, quarter:-quarter], own, around)
    )
    return middles <= (inside + outside) / 2


def stroke_numbers(voxels: np.ndarray) -> np.ndarray:
    """The connected stroke of each voxel, from 0. In a large box, strokes that nearly touch count as one."""
    cells = voxels - voxels.min(axis=0)
    cells //= int(np.cbrt(np.prod(cells.max(axis=0) + 1) / _LABELLED_CELLS)) + 1
    painted = np.zeros(cells.max(axis=0) + 1, bool)
    painted[tuple(cells.T)] = True
    return ndimage.label(painted, np.ones((3, 3, 3)))[0][tuple(cells.T)] - 1


def thinned(points: np.ndarray, most: int) -> np.ndarray:
    return points[:: len(points) // (most + 1) + 1]
