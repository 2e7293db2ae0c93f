"""Makes solid bones of their cortex. Lengths are millimetres, and levels are Hounsfield units.

Spongy bone is what is bright between the cortices. Marrow is a cavity with few openings, whereas a disc or a joint is
open all round, and a sinus holds gas. Plain closing would fill them all.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ..voxels.blocks import split, whole
from .cortex import Limits, local_peak, surface_level
from .morphology import blurred, box_maximum, close, dilate, erode, face_range, grow, nearness

_SITES_APART = 1.85  # about; a marrow cavity is several times as wide
_HULL = 12.0  # a ball that fits no vertebra, but rolls round the aorta's side of it
_GAPS = (1.7, 3.2, 4.6, 7.0, 0.0)  # radii that close the gaps in a cortex; the last finds what the others have sealed
_WIDEST_MARROW, _WIDEST_FLUID = 24.0, 11.0  # radii: a femur's end against the skull's cavity; a sinus full of fluid
_JOINT, _STOUT = 3.0, 4.0  # radii that no joint reaches, and hardly any disc
_OPENING, _OPENING_PER_MM = 0.25, 0.12  # of marrow, over its ball's area; larger voxels lose more of a thin cortex
_STRICTER = 0.2  # times that, for a cavity that looks like the spinal canal, a joint or an artery
_WATERY = (-30, 75)  # fluid, cord and brain, with their noise
_LINED = 0.65  # the share of bone in what lies around the spinal canal
_PORE, _PORE_SHARE = 1.5, 0.55  # within this distance, a pore has more bone around it than this, and a joint has less
_EVEN = 25  # the range of levels, from site to site, in blood
_PORE_OPENING = 0.3


class _Sites:
    """Some of the voxels. They are counted from the brightest one, so that a flip or a trim picks the same."""

    def __init__(self, smooth: np.ndarray, spacing: np.ndarray) -> None:
        self._shape, self._strides = smooth.shape, np.maximum(1, np.round(_SITES_APART / spacing).astype(int))
        anchor = np.unravel_index(smooth.argmax(), smooth.shape)
        self.at = tuple(slice(index % n, None, n) for index, n in zip(anchor, self._strides, strict=True))
        self.step = spacing * self._strides

    def near(self, mask: np.ndarray) -> np.ndarray:
        """The sites whose cells hold some of the mask."""
        return np.ascontiguousarray(box_maximum(mask, self._strides // 2)[self.at])

    def around(self, sites: np.ndarray) -> np.ndarray:
        """The voxels between these sites and their neighbours."""
        mask = np.zeros(self._shape, bool)
        mask[self.at] = sites
        return box_maximum(mask, self._strides - 1)


def solid_bones(
    cortex: np.ndarray, smooth: np.ndarray, gas: np.ndarray, spacing: np.ndarray, limits: Limits
) -> np.ndarray:
    sites = _Sites(smooth, spacing)
    levels = blurred(smooth[sites.at], 1 / sites.step)
    # Plaques make a hull round an artery too, but blood is even and spongy bone is not.
    low, high = face_range(levels, np.ceil(_STOUT / 1.3 / sites.step).astype(int))
    blood = dilate((low > limits.spongy) & (levels < limits.organs) & (high - low < _EVEN), 1.5 * _STOUT, sites.step)
    bone = _with_spongy_bone(cortex, smooth, blood, sites, spacing, limits)
    # A wall that runs between the sites takes the nearest ones.
    solid = bone[sites.at] | sites.near(bone & ~sites.around(bone[sites.at]))
    touched, marrow = sites.near(bone), np.zeros_like(solid)
    opening = _OPENING + _OPENING_PER_MM * np.cbrt(spacing.prod())
    for radius in (each for each in _GAPS if not 0 < each < sites.step.min()):
        # A ball that fits no joint can be given thicker walls, which cover the specks missing from a cortex.
        wall = solid | touched if radius > _JOINT else solid
        marrow |= _marrow(wall, levels, gas[sites.at], blood, sites.step, radius, opening)
        solid = solid | marrow | wall & box_maximum(marrow, (1, 1, 1))

    # The sites are too far apart to see the slits beside the marrow, the pores and the narrowest joints.
    slits = ~(sites.around(~(touched | marrow)) | bone | gas)
    bone |= grow(sites.around(marrow) & slits, slits, _SITES_APART, spacing)
    bone |= _pores(slits & ~bone, bone, spacing)
    slits &= ~bone
    parts, count = ndimage.label(slits)
    return bone | _enclosed(parts, slits, bone, np.full(count + 1, _PORE_OPENING), np.ones(count + 1, bool), spacing)


def _pores(slits: np.ndarray, bone: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    for block in split(whole(bone.shape)):  # which stay in the processor's cache
        if slits[block.core].any():
            slits[block.core] &= blurred(bone[block.outer], np.maximum(_PORE / spacing, 0.7))[block.inner] > _PORE_SHARE
    return slits


def _with_spongy_bone(
    cortex: np.ndarray, smooth: np.ndarray, blood: np.ndarray, sites: _Sites, spacing: np.ndarray, limits: Limits
) -> np.ndarray:
    """The cortex to half its height, and what is bright in its hull, but for its blur and for specks of noise."""
    peak = local_peak(smooth * cortex, spacing)
    over_half, bright = smooth > surface_level(peak, spacing), smooth > int(limits.spongy)
    spongy = erode(bright, 1.7, np.minimum(spacing, 1.7)) | over_half & erode(bright, 1.3, spacing)
    hull = sites.around(close(sites.near(cortex), _HULL, sites.step) & ~blood)
    return cortex | over_half & (peak > 0) & (smooth > int(limits.faint)) | spongy & hull


def _marrow(
    wall: np.ndarray,
    levels: np.ndarray,
    gas: np.ndarray,
    blood: np.ndarray,
    step: np.ndarray,
    radius: float,
    opening: float,
) -> np.ndarray:
    """The marrow among the cavities that a ball of this radius cannot leave."""
    core = ~dilate(wall, radius, step) if radius else ~wall
    parts, count = ndimage.label(core)

    def counted(where: np.ndarray) -> np.ndarray:
        return np.bincount(parts[where], minlength=count + 1)

    def holds_ball(size: float) -> np.ndarray:
        half = np.s_[::2, ::2, ::2]
        return _holding(parts[half][erode(core[half], size - radius, 2 * step)], count)

    # Marrow is a mix of fat and bone. Brain, cord and fluid are even, and cartilage is thin and has no fat.
    size, middle = counted(core), erode(core, max(_STOUT - radius, 0.1), step)
    stout = counted(middle)
    even = counted(middle & (levels > _WATERY[0]) & (levels < _WATERY[1])) > 0.75 * stout
    fluid = even & (counted(middle & (levels < 15)) < 0.4 * stout)
    cartilage = (stout < 0.05 * size) & (counted(core & (levels < 0)) < 0.05 * size)
    possible = (counted(core & gas) < 0.02 * size) & ~holds_ball(_WIDEST_MARROW) & ~(fluid & holds_ball(_WIDEST_FLUID))
    # What surrounds the bones of a small crop has no opening either, but it meets most of the array's faces.
    possible &= sum(_holding(parts.take(end, axis), count) for axis in range(3) for end in (0, -1)) < 4
    if not (found := possible.take(parts)).any():
        return found
    reach = 1.3 * radius + 0.9 * step.min()  # a little further than the ball, into the corners
    region = (nearness(found, reach, step) < nearness(core & ~found, reach, step)) & ~wall
    # The canal lies within bones, whereas a bone's own marrow has only a thin wall around it.
    window = np.round(2 * _HULL / step).astype(int) | 1
    bone, rest = (ndimage.uniform_filter(each.astype(np.float32), window)[found] for each in (wall, ~region))
    lined = np.bincount(parts[found], bone - _LINED * rest, count + 1) > 0
    strict = cartilage | even & (lined | (radius > _STOUT + 1))
    strict |= counted(core & blood) > 0.5 * size
    return _enclosed(parts * found, region, wall, opening * np.where(strict, _STRICTER, 1), ~strict, step)


def _holding(numbers: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(numbers.ravel(), minlength=count + 1) > 0


def _enclosed(
    parts: np.ndarray, region: np.ndarray, wall: np.ndarray, allowed: np.ndarray, seals: np.ndarray, step: np.ndarray
) -> np.ndarray:
    """Spreads the numbered parts over the region, and keeps those whose openings are as small as is `allowed`.

    Openings are measured against the area of a ball of the part's volume. Against the part's own wall, a wide and
    thin joint would pass for closed. The array's edge is no opening, and nor is a kept part that `seals`. The
    spinal canal is a chain of parts that would otherwise seal each other.
    """
    names = np.pad(parts, 1, constant_values=-1)
    names[1:-1, 1:-1, 1:-1][wall] = -1
    nodes = np.flatnonzero(np.pad(region, 1))
    sides = np.array([[sign * stride // names.itemsize] for stride in names.strides for sign in (1, -1)])
    waiting = nodes[names.take(nodes) == 0]
    while (reached := (claims := names.take(waiting + sides).max(axis=0, initial=0)) > 0).any():
        names.put(waiting[reached], claims[reached])
        waiting = waiting[~reached]
    owners, beside = names.take(nodes), names.take(nodes + sides)
    side, node = np.nonzero((beside != owners) & (beside >= 0))
    own, other, area = owners[node], beside[side, node], np.repeat(step.prod() / step, 2)[side]
    volume = np.bincount(owners, minlength=len(allowed)) * step.prod()
    most = allowed * 1.5 * np.cbrt(36 * np.pi * volume**2)  # the faces of voxels are 1.5 times a smooth area
    kept = np.arange(len(allowed)) > 0
    while (leaking := kept & (np.bincount(own, area * ~(kept & seals)[other], len(allowed)) > most)).any():
        kept &= ~leaking
    found = np.zeros(region.shape, bool)
    found[region] = kept[owners]
    return found
