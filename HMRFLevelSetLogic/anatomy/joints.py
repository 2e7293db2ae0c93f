"""Finds narrow discs and joint spaces. Lengths are millimetres, and levels are Hounsfield units.

A joint space is a dark sheet of cartilage between two walls. The marrow of a flat bone is a dark sheet too, but soft
tissue lies behind its walls, and spongy bone behind a joint's.
"""

from __future__ import annotations

import itertools

import numpy as np

from .morphology import blurred
from .sites import Sites

F = np.float32
_WALLS = (1, 2, 3, 4, 5)  # how far they may be from a point in the joint
_BEHIND = (5, 7, 9)  # through a joint's wall, and beyond the far side of a flat bone
_ALONG = 2.5  # levels are averaged this far along the sheet, which the pores of spongy bone do not survive
_CARTILAGE = 50  # the darkest; fatty marrow, gas and the streaks of metal are darker
_DEPTH = 0.35  # the least, as a share of the lower wall's level
_DENSE = 500  # a brighter wall counts as this, or a tooth or a screw would make a joint of the bone beside it


def joint_depths(
    smooth: np.ndarray, sites: Sites, chosen: np.ndarray, spacing: np.ndarray, spongy: float
) -> np.ndarray:
    """For each site, by how much it is deeper than a joint must be. It is zero elsewhere, and where not `chosen`."""
    levels = np.minimum(smooth, np.int16(_DENSE))
    chosen = chosen & (levels[sites.at] > _CARTILAGE)
    first, second, normal = _sheet_axes(levels, sites, chosen, spacing)
    points = np.array([np.broadcast_to(each, chosen.shape)[chosen] for each in sites.places], F) + F(0.5)
    patch = [points + F(_ALONG) * each for each in (first, -first, 0, second, -second)]

    def mean(distance: float, patch: list[np.ndarray] = patch) -> np.ndarray:
        moved = (tuple((each + F(distance) * normal).astype(np.intp)) for each in patch)
        return np.array([levels.take(np.ravel_multi_index(each, levels.shape, "clip")) for each in moved], F).mean(0)

    level = np.maximum(mean(0, patch[:3]), mean(0, patch[2:]))  # a canal is dark along one axis only
    wall = np.minimum(*(np.max([mean(sign * each) for each in _WALLS], axis=0) for sign in (1, -1)))
    behind = np.min([mean(sign * each) for each in _BEHIND for sign in (1, -1)], axis=0)
    depths = np.zeros(chosen.shape, F)
    depths[chosen] = np.where((level > _CARTILAGE) & (behind > spongy), 1 - F(_DEPTH) - level / np.maximum(wall, 1), 0)
    return np.maximum(depths, 0)


def _sheet_axes(levels: np.ndarray, sites: Sites, chosen: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The structure tensor's eigenvectors, in voxels to the millimetre. The last is the normal of the nearest walls."""
    slopes = []
    for axis, length in enumerate(spacing):
        lines, at = levels[(*sites.at[:axis], slice(None), *sites.at[axis + 1 :])], sites.places[axis].ravel()
        slopes.append((lines.take(at + 1, axis, mode="clip") - lines.take(at - 1, axis, mode="clip")) / F(length))
    tensor = np.zeros((np.count_nonzero(chosen), 3, 3), F)
    for column, row in itertools.combinations_with_replacement(range(3), 2):
        tensor[:, row, column] = blurred(slopes[row] * slopes[column], _ALONG / sites.step)[chosen]
    return (np.linalg.eigh(tensor)[1] / spacing[:, None].astype(F)).T
