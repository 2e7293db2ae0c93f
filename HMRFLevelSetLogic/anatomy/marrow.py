"""Makes solid bones of their cortex. Lengths are millimetres, and levels are Hounsfield units.

A cortex parts marrow from what is not bone. So a cavity is marrow where open tissue lies behind its walls, and it is a
disc, a joint or the spinal canal where more bone does. One least cut weighs that against the cavity's openings, so
gaps in a cortex cost only their area. Plain closing would fill every cavity, and filling holes would leak at one gap.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..voxels.grid import Region
from .cortex import Limits, local_noise, local_peak, reach_of, surface_level
from .joints import joint_depths
from .morphology import along, blurred, close, dilate, erode, face_range, touching
from .sites import Sites, least_cut

F = np.float32
_HULL = 12.0  # the radius of a ball that fits no vertebra, but rolls round the aorta's side of it
_GAP = 8.0  # that of a ball that passes no gap in a cortex, but enters an orbit
_WIDEST_MARROW = 24.0  # that of a femur's end; the skull's cavity is wider
_THICKEST = 8.0  # cortex
_BACKING = 4.0  # a wall thicker than this has a bone of its own behind it
# What filling a cavity gains for each mm² of its boundary, where an opening costs 1.
_EXPOSED = 0.5  # a wall with open tissue behind it. At 1, the hollow side of any plate would be filled
_UNBROKEN = 300  # a cortex brighter than this has hardly any gaps, so its gain falls: its openings are foramina
_BACKED = -0.15  # a wall with bone behind it
_SPONGY = 0.5  # spongy bone, with no wall between
_FAINT_RIDGE = 20  # a ridge of this height, too faint to pass for cortex, halves the cost of an opening
_AVERAGING = 1.5  # of the levels by which a tissue is known
_EVEN_RADIUS = 3.0  # fluid and blood are even over this distance, and marrow is not
_WATERY = (10, 55)  # fluid, cord and brain. Marrow passes through lower levels on its way from fat to bone
_WIDEST_FLUID = 6.0  # a cavity that holds a ball of even fluid with this radius is a sinus or the skull's
_BLOOD_RANGE = 25
_FLUID = -0.25  # the gain for each mm³ of fluid
_BRIGHT = 0.3  # and of what is clearly bone, but under half of a denser one beside it
_JOINT = -2.0  # and of a joint space, times its depth
_JOINT_WALL = 0.75  # of its peak is where a joint's wall ends, since the blur of both walls adds up between them


def solid_bones(
    cortex: np.ndarray, smooth: np.ndarray, gas: np.ndarray, spacing: np.ndarray, limits: Limits
) -> np.ndarray:
    sites = Sites(smooth, spacing)
    levels = blurred(smooth[sites.at], _AVERAGING / sites.step)
    low, high = face_range(levels, reach_of(sites.step, _EVEN_RADIUS))
    # Plaques make a hull round an artery too.
    blood = (low > limits.spongy) & (levels < limits.organs) & (high - low < _BLOOD_RANGE)
    blood = dilate(blood, 2 * _EVEN_RADIUS, sites.step)
    fluid = (low > _WATERY[0]) & (high < _WATERY[1])

    peak = local_peak(smooth * cortex, spacing)
    over_half = smooth > surface_level(peak)
    wall = cortex | over_half & (peak > 0) & (smooth > int(limits.faint))
    hull = close(sites.near(cortex), _HULL, sites.step) & ~blood
    bright = erode(smooth > int(limits.spongy))  # all round, as noise and the blur of an edge are not
    bone = wall | sites.around(hull) & over_half & bright

    solid, air = bone[sites.at], gas[sites.at]
    outside = (_open_space(sites.near(bone), fluid, sites.step) | air) & ~solid
    joints = joint_depths(smooth, sites, hull & ~outside & ~solid, spacing, limits.spongy)
    bone &= ~sites.around(joints > 0) | (smooth > F(_JOINT_WALL) * peak)
    wall, solid = wall & bone, bone[sites.at]
    noise = local_noise(smooth, gas, spacing, sites.places)
    crests = smooth * (over_half | wall | (peak < 2 * _UNBROKEN))  # the blur of a dense wall is no ridge of its own
    links = [_Links.of(sites, axis, wall, crests, smooth[sites.at], noise) for axis in range(3)]
    del peak, over_half, wall, crests
    # A ball leaves out the corners. A wall of a sinus has gas behind it, and no marrow in front.
    tissue = _widened(_widened(outside & ~air, links, solid | air), links, solid | air)
    gains = _gains(links, sites.step, solid, outside, tissue)
    gains[fluid] += _FLUID * sites.step.prod()
    gains[bright[sites.at] & (smooth[sites.at] > limits.clear)] += _BRIGHT * sites.step.prod()
    gains += F(_JOINT * sites.step.prod()) * joints
    marrow = _best(gains, links, ~solid & ~outside)
    bone |= sites.claimed(marrow, ~marrow & ~solid, ~bone & ~gas)
    return bone | ~touching(~bone, sites.voxels(outside)) & ~gas


class _Links(NamedTuple):
    """What lies between each site and the next along one axis."""

    ends: tuple[Region, Region]
    wall: np.ndarray  # its area
    faintness: np.ndarray  # of that wall, from 0 to 1
    opening: np.ndarray  # its area, which counts for less over a ridge

    @classmethod
    def of(
        cls, sites: Sites, axis: int, wall: np.ndarray, crests: np.ndarray, levels: np.ndarray, noise: np.ndarray
    ) -> _Links:
        area, blocked = F(sites.step.prod() / sites.step[axis]), sites.highest_between(wall, axis)
        crests = sites.highest_between(crests, axis)
        link, levels = np.arange(crests.shape[axis]), np.maximum(levels, 0)  # muscle in fat is no ridge
        sides = np.maximum(levels.take(link - 1, axis, mode="clip"), levels.take(link + 2, axis, mode="clip"))
        ridge = np.maximum(crests - sides - noise.take(link, axis), 0) / F(_FAINT_RIDGE)
        return cls(
            (along(axis, None, -1), along(axis, 1, None)),
            area * blocked,
            F(_UNBROKEN) / np.maximum(crests, _UNBROKEN),
            area * ~blocked / (1 + ridge * ridge),
        )


def _open_space(walls: np.ndarray, fluid: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Where a ball rolls from any space too wide for marrow."""
    centres = ~dilate(walls, _GAP, step)
    parts, count = ndimage.label(centres)

    def holding(numbers: np.ndarray) -> np.ndarray:
        return np.bincount(numbers.ravel(), minlength=count + 1) > 0

    half = np.s_[::2, ::2, ::2]
    wide = holding(parts[half][erode(centres[half], _WIDEST_MARROW - _GAP, 2 * step)])
    wide |= holding(parts[erode(fluid, _WIDEST_FLUID, step)])
    # What surrounds the bones of a small crop is not wide, but it meets most of the array's six faces.
    wide |= sum(holding(parts.take(end, axis)) for axis in range(3) for end in (0, -1)) > 3
    return dilate(wide[parts] & centres, _GAP, step)


def _widened(region: np.ndarray, links: list[_Links], barred: np.ndarray) -> np.ndarray:
    """The region, one site wider where no wall is in the way."""
    wider = region.copy()
    for each in links:
        for own, other in (each.ends, each.ends[::-1]):
            wider[own] |= region[other] & (each.wall == 0)
    return wider & ~barred


def _gains(
    links: list[_Links], step: np.ndarray, solid: np.ndarray, outside: np.ndarray, tissue: np.ndarray
) -> np.ndarray:
    """What each site gains as marrow, from its links to the sites whose class is known."""
    gains = np.zeros(solid.shape, F)
    for each, length in zip(links, step, strict=True):
        for own, other in (each.ends, each.ends[::-1]):
            exposed, backed = tissue.copy(), solid.copy()
            for _ in range(round(_THICKEST / length)):
                exposed[own] |= solid[own] & exposed[other]
            for _ in range(round(_BACKING / length)):
                backed[own] &= backed[other]
            gains[own] += each.wall * np.where(exposed[other], F(_EXPOSED) * each.faintness, F(_BACKED) * backed[other])
            gains[own] += each.opening * (F(_SPONGY) * solid[other] - outside[other])
    return gains


def _best(gains: np.ndarray, links: list[_Links], free: np.ndarray) -> np.ndarray:
    """The free sites whose gains most exceed the openings that they leave."""
    numbers = np.cumsum(free, dtype=np.int32).reshape(free.shape) - 1
    pairs = []
    for each in links:
        both = free[each.ends[0]] & free[each.ends[1]]
        pairs.append((numbers[each.ends[0]][both], numbers[each.ends[1]][both], each.opening[both]))
    chosen = np.zeros_like(free)
    chosen[free] = least_cut(gains[free], *map(np.concatenate, zip(*pairs, strict=True)))
    return chosen
