"""Finds cortical bone in a part of a CT. Lengths are millimetres, and levels are Hounsfield units.

Intensity alone cannot: a thin cortex is dimmer than a vessel with contrast agent. But the vessel is a plateau or a
tube, and the cortex is a ridge that goes on in two directions.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .hounsfield import MUSCLE
from .morphology import blurred, box_maximum, dilate, erode, face_range, touching

F = np.float32
_SMOOTHING = 0.5  # about the scanner's own blur; more would erase thin walls
_REACH = 1.5  # from the crest of a thin cortex to its foot
_FLOOR = -150  # gas is raised to this, just under fat, or smoothing would erase the thin walls beside it
_DENSEST = 1500  # enamel and metal count as this, or the bone beside them would fall under their half
_SHARE_OF_PEAK = (0.55, 0.42)
_RINGING, _OVERSHOOT = 2.5, 250  # sharp kernels brighten the edge of gas this far, and up to this level
_KIDNEY = 190  # from here up, enhanced cortex of a kidney and small arteries have steps as high as a faint ridge
_LEAST_SURE = 0.02  # of a bone; a kidney has less in its stones
_BRIGHTEST_BLOOD = 600
_POOL, _POOL_RADIUS = 1000.0, 4.0  # the least volume of an enhanced organ's even middle; a rib has no such middle
_WALL_WITHIN = 12.0  # how far spongy bone lies from its cortex


class Limits(NamedTuple):
    """What counts as bone in one scan. Noise raises each of them locally."""

    faint: float = 95  # the dimmest cortex, just above tendon and cartilage
    ridge: float = 25  # how far it stands above its sides
    spongy: float = 125  # above any disc
    clear: float = 300  # above every tissue that has no contrast agent
    organs: float = MUSCLE  # the brightest soft tissue, with its contrast agent

    @classmethod
    def of(cls, sensitivity: float, organs: float) -> Limits:
        """The ends of the sensitivity's range double and halve each limit's distance from soft tissue."""
        usual, scale = cls(), 2 ** (1 - 2 * sensitivity)
        faint, spongy, clear = (MUSCLE + scale * (level - MUSCLE) for level in (usual.faint, usual.spongy, usual.clear))
        return cls(faint, scale * usual.ridge, spongy, clear, organs)


def find_enhancement(cells: np.ndarray, step: np.ndarray) -> tuple[float, np.ndarray]:
    """A level just above the brightest pool of contrast agent, and the cells in and around the bright pools.

    A pool is an even place. Unlike spongy bone, it has a part with nothing brighter nearby.
    """
    values = np.nan_to_num(cells)
    low, high = face_range(values, np.maximum(1, np.round(_POOL_RADIUS / step)).astype(int))
    walled = box_maximum(values, np.round(_WALL_WITHIN / step).astype(int)) > 1.2 * values + MUSCLE
    even = (low > MUSCLE) & (values < _BRIGHTEST_BLOOD) & (high - low < 0.15 * (values + 100))
    levels, enough = values[even & ~walled], int(_POOL / step.prod()) + 1
    if len(levels) < enough:
        return MUSCLE, np.zeros(cells.shape, bool)
    pools = touching(even & (values > Limits().spongy), ~walled, corners=True)
    return float(1.15 * np.sort(levels)[-enough] + 20), dilate(pools, 2 * _POOL_RADIUS, step)


def smoothed(units: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    return blurred(np.fmax(units, F(_FLOOR)), _SMOOTHING / spacing).astype(np.int16)


def reach_of(spacing: np.ndarray) -> np.ndarray:
    return np.maximum(1, np.round(_REACH / spacing)).astype(int)


def local_peak(smooth: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The highest level within reach. The next of thick slices counts for less, as it may show another bone."""
    thick = spacing > 2 * max(spacing.min(), 1)
    peak = box_maximum(np.minimum(smooth, np.int16(_DENSEST)), np.where(thick, 0, reach_of(spacing)))
    return np.maximum(peak, box_maximum(peak, thick.astype(int)) * 3 // 5) if thick.any() else peak


def surface_level(peak: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Half-way from soft tissue to the cortex.

    Blur leaves a peak a tenth under the cortex's own level. Voxels far larger than it is thick take a lower share,
    since a surface that errs inwards there leaves the marrow bare.
    """
    return F(np.interp(np.cbrt(spacing.prod()), (1, 3), _SHARE_OF_PEAK)) * peak + F(0.5 * MUSCLE)


def find_cortex(
    smooth: np.ndarray,
    gas: np.ndarray,
    inside: np.ndarray,
    deep: np.ndarray,
    pools: np.ndarray,
    spacing: np.ndarray,
    limits: Limits,
) -> np.ndarray:
    """Hysteresis: faint sheets `inside` the patient count where they join sure bone that lies `deep` in it."""
    smooth, deep, pools = (np.ascontiguousarray(each) for each in (smooth, deep, pools))
    at = np.flatnonzero((smooth > int(limits.faint)) & inside)
    places = np.unravel_index(at, smooth.shape)
    level, noise = smooth.take(at), _local_noise(smooth, gas, spacing, places)
    # Cortex on spongy bone is partly a step. So is the edge of an organ, and where one may be no step counts.
    enhanced = level < limits.organs + noise
    vessel = enhanced & (pools.take(at) | (level > limits.clear))
    slope_weight = np.where(vessel | enhanced & (level > _KIDNEY), F(1), F(0.5))
    sheet = _sheet_height(smooth, places, reach_of(spacing), slope_weight)
    over_half = level > surface_level(local_peak(smooth, spacing).take(at), spacing)
    # A smooth kernel or a resampling leaves a cortex twice as wide.
    if np.any((wider := reach_of(spacing / 2)) > reach_of(spacing)):
        tried = np.flatnonzero(over_half & ~vessel & (sheet < 2 * (limits.ridge + noise)))
        wide = _sheet_height(smooth, tuple(index[tried] for index in places), wider, np.ones(1, F))
        sheet[tried] = np.maximum(sheet[tried], wide)
    clear, least_height = level > limits.clear + 2 * noise, limits.ridge + noise
    dense = clear & (level > limits.organs + 2 * noise) & over_half
    least_level = np.where(dilate(gas, _RINGING, spacing).take(at), _OVERSHOOT, 0).clip(limits.faint + noise)
    likely = dense | (sheet > least_height) & (level > least_level)
    sure = (dense | clear & (sheet > 2 * least_height)) & deep.take(at)
    cortex = np.zeros(smooth.shape, bool)
    cortex.put(at, likely)
    pieces = ndimage.label(cortex, np.ones((3, 3, 3)))[0].take(at[likely])
    cortex.put(at[likely], (np.bincount(pieces, sure[likely]) > _LEAST_SURE * np.bincount(pieces))[pieces])
    return cortex


def _local_noise(
    smooth: np.ndarray, gas: np.ndarray, spacing: np.ndarray, places: tuple[np.ndarray, ...]
) -> np.ndarray:
    """The usual height of a ridge in the soft tissue within 12 mm. A geometric mean is hardly moved by edges."""
    axis = int(np.where(np.array(smooth.shape) > 2, spacing, np.inf).argmin())
    strides = np.maximum(1, np.round(2 * _REACH / spacing)).astype(int)
    strides[axis] = reach_of(spacing)[axis]
    sample = tuple(slice(None, None, n) for n in strides)
    values = smooth[sample].astype(F)
    plain = erode((np.abs(values) < -_FLOOR) & ~gas[sample], 1, np.ones(3))
    heights = np.log(np.abs(ndimage.correlate1d(values, [-0.5, 1, -0.5], axis)) + F(0.5)) * plain
    window = np.round(25 / (spacing * strides)).astype(int) | 1
    total, share = (ndimage.uniform_filter(each.astype(F), window) for each in (heights, plain))
    # Where there is no soft tissue nearby, the mean of all of it stands in.
    mean = (total + F(0.02 * heights.sum() / max(plain.sum(), 1))) / (share + F(0.02))
    return F(1.5) * np.exp(mean[tuple(index // n for index, n in zip(places, strides, strict=True))])


def _sheet_height(
    smooth: np.ndarray, places: tuple[np.ndarray, ...], reach: np.ndarray, slope_weight: np.ndarray
) -> np.ndarray:
    """The Hessian's strongest downward bend, less the slope, which a step has, and less a tube's second bend."""
    # Without fat, muscle and skin are no ridges.
    padded = np.pad(np.maximum(smooth, np.int16(MUSCLE / 2)), [(n, n) for n in reach], "edge")
    steps = reach * padded.strides // padded.itemsize
    index = np.ravel_multi_index(places, padded.shape) + steps.sum()

    def beside(step: int) -> np.ndarray:
        return padded.take(index + step)

    centre, sides = beside(0), [(beside(step), beside(-step)) for step in steps]
    a, b, c = (centre - F(0.5) * (ahead + behind) for ahead, behind in sides)
    slope = np.sqrt(sum(np.square(F(0.5) * (ahead - behind)) for ahead, behind in sides))
    d, e, f = (
        F(0.125) * (beside(s - t) + beside(t - s) - beside(s + t) - beside(-s - t))
        for s, t in (steps[[0, 1]], steps[[0, 2]], steps[[1, 2]])
    )
    first, second = largest_eigenvalues(a, b, c, d, e, f)
    return first - slope_weight * slope - F(0.4) * np.maximum(second, 0)


def largest_eigenvalues(*entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first two of each matrix [[a, d, e], [d, b, f], [e, f, c]], in trigonometric form."""
    a, b, c, d, e, f = entries
    mean = (a + b + c) / 3
    a, b, c = a - mean, b - mean, c - mean
    spread = np.sqrt((a * a + b * b + c * c + 2 * (d * d + e * e + f * f)) / 6) + F(1e-6)
    determinant = a * (b * c - f * f) - d * (d * c - f * e) + e * (d * f - b * e)
    angle = np.arccos(np.clip(determinant / (2 * spread * spread * spread), -1, 1)) / 3
    return mean + 2 * spread * np.cos(angle), mean + 2 * spread * np.cos(angle - F(2 * np.pi / 3))
