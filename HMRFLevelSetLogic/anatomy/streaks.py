"""Dims the streaks that metal casts in a CT. Lengths are millimetres, and levels are Hounsfield units.

Streaks lie in the axial planes that cut the metal. Bright ones look like bone, but they come with dark ones, and no
tissue is darker than fat. So the dark streaks measure the bright.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from .hounsfield import GAS, MUSCLE
from .morphology import box_maximum, dilate, touching

F = np.float32
METAL = 2500  # above all bone. Enamel may reach it, but casts no dark streaks
STREAK_LENGTH = 60.0  # of those that are as bright as bone
_DARK = -150  # under fat, with its noise
_BLUR = 2.5  # the edge of gas passes through the dark levels
_WINDOW = 20.0  # holds a dark streak and the bright ones beside it
_HEIGHT = 4.0  # of the brightest streaks, over the root mean square of the dark ones
_TALL = 12.0  # more than a crown


def without_streaks(
    smooth: np.ndarray, units: np.ndarray, metal: np.ndarray, spacing: np.ndarray, axial: int
) -> np.ndarray:
    """The smoothed levels, less what streaks may have added. `axial` is the axis about which the scanner turned."""
    in_plane = np.arange(3) != axial
    near = ndimage.maximum_filter(metal, np.where(in_plane, 2 * (STREAK_LENGTH / spacing).astype(int) + 1, 3))
    gas = dilate(touching(units < GAS, ~near), _BLUR, spacing)  # unlike a streak, it goes on beyond those planes
    squares = np.square(np.fmax(_DARK - units, 0)) * (near & ~gas)
    for _ in range(2):
        squares = ndimage.uniform_filter(squares, np.where(in_plane, (_WINDOW / spacing).astype(int) | 1, 1))
    heights = F(_HEIGHT) * np.sqrt(np.maximum(squares, 0)) * near
    # What goes on through the planes, as the ramus and the spine do, keeps its level.
    line = np.where(in_plane, 0, np.ceil(_TALL / 2 / spacing).astype(int))
    tall = box_maximum(-box_maximum(-smooth, line), line)
    return np.minimum(smooth, np.maximum(smooth - heights, np.maximum(tall, F(MUSCLE))))
