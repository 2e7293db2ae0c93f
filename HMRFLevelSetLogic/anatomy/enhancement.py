"""Finds contrast agent in the coarse copy of a CT. Lengths are millimetres, and levels are Hounsfield units."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .hounsfield import MUSCLE
from .morphology import blurred, box_maximum, dilate, face_range, grow

_POOL, _POOL_RADIUS = 1000.0, 4.0  # the least volume of an organ's even middle, and its depth; a rib has no such middle
_EVEN = 0.15  # the range of levels in a pool, as a share of its height over fat
_NOISE = 1.4  # or as a multiple of the range in the evenest flesh, where noise makes that larger
_FAT = -100
_BRIGHTEST_BLOOD = 600  # an even place above this is compact bone
_WALL_WITHIN, _WALL = 12.0, 1.2  # spongy bone lies this near to a cortex, which is this many times as bright
_AVERAGING = 2.5  # or the brightest pool's level would be that of its noise
_MARGIN = 1.3  # times a pool's level is above all of its organ
_ENHANCED = 125  # above any tissue without contrast agent
_ARTERIAL, _HEART = 250, 10_000.0  # a scan with this volume of pools so bright is an angiogram
_BOLUS = 80.0  # how far unmixed agent, which is as bright and uneven as bone, lies upstream of a pool


class Enhancement(NamedTuple):
    level: float  # just above the brightest soft tissue
    pools: np.ndarray  # the cells in and around bright blood
    angiogram: bool


def find_enhancement(cells: np.ndarray, step: np.ndarray) -> Enhancement:
    """A pool is an even place. Unlike spongy bone, much of it has nothing brighter nearby."""
    values = np.nan_to_num(cells)
    low, high = face_range(values, np.maximum(1, np.round(_POOL_RADIUS / step)).astype(int))
    ranges = high - low
    flesh = ranges[(low > _FAT / 2) & (high < _ARTERIAL) & (values != 0)]
    noise = _NOISE * np.quantile(flesh, 0.25) if flesh.size else 0
    even = (low > MUSCLE) & (values < _BRIGHTEST_BLOOD) & (ranges < np.maximum(_EVEN * (values - _FAT), noise))
    free = even & (box_maximum(values, np.round(_WALL_WITHIN / step).astype(int)) < _WALL * values + MUSCLE)
    enough = int(_POOL / step.prod()) + 1
    if np.count_nonzero(free) < enough:
        return Enhancement(MUSCLE, np.zeros(cells.shape, bool), False)
    parts, count = ndimage.label(even & (values > _ENHANCED), np.ones((3, 3, 3)))
    pools = (parts > 0) & (np.bincount(parts[free], minlength=count + 1) >= enough)[parts]
    level = float(_MARGIN * np.sort(blurred(values, _AVERAGING / step)[free])[-enough])
    if angiogram := bool(np.count_nonzero(pools & (low > _ARTERIAL)) * step.prod() > _HEART):
        pools = grow(pools, low > _ARTERIAL, _BOLUS, step)
    else:  # an aorta with plaques, beside the spine, is nowhere free, but it is no brighter than the organs it feeds
        size, total = (np.bincount(parts.ravel(), each) for each in (None, values.ravel()))
        pools |= (parts > 0) & ((size >= enough) & (total < level * size))[parts]
    return Enhancement(level, dilate(pools, 2 * _POOL_RADIUS, step), angiogram)
