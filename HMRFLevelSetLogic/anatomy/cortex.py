"""Finds cortical bone in a part of a CT. Lengths are millimetres, and levels are Hounsfield units.

Intensity alone cannot: a thin cortex is dimmer than a vessel with contrast agent. But the vessel is a plateau or a
tube, and the cortex is a ridge that goes on in two directions.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .hounsfield import MUSCLE
from .morphology import blurred, box_maximum, dilate, erode

F = np.float32
_DENSEST = 1500  # enamel and metal count as this, or the bone beside them would fall under their half
_SMOOTHING = 0.5  # about the scanner's own blur; more would erase thin walls
_REACH = 1.5  # from the crest of a thin cortex to its foot
_REACH_IN_EDGE = 0.8  # that, over the width of an edge, where a smooth kernel or a resampling has widened both
_FLOOR = -150  # gas is raised to this, just under fat, or smoothing would erase the thin walls beside it
_SURFACE = 0.56  # of a peak: half of the cortex's own level, which blur has lowered
_RINGING, _OVERSHOOT = 2.5, 250  # sharp kernels brighten the edge of gas this far, and up to this level
_NO_FAT = MUSCLE / 2  # without fat, muscle and skin are no ridges
_STEP = 0.5  # of its slope counts against a ridge, and no more, since cortex on spongy bone is partly a step
_TUBE = 0.4  # of its second bend does, and no more, since a rib is partly a tube
_KIDNEY = 190  # from here up, enhanced cortex of a kidney and small arteries have steps as high as a faint ridge
_LEAST_SURE = 0.02  # of a bone; a kidney has less in its stones
_LEAST_SURE_IN_ANGIOGRAM = 0.1  # and a small artery, in its bends
_RIDGES, _LEAST_RIDGES = 0.3, 2000  # a share and a volume of ridges that a vein with unmixed agent does not have
_NEIGHBOURHOOD = 9.0  # dense bone brightens the tissue this far round it, by hardening the beam and by scatter
_NOISE_WINDOW = 25.0  # noise doubles from the neck to the shoulders
_NOISE_HEIGHT = 1.5  # times the geometric mean of the ridges of noise is about their standard deviation
_BATCH = 50_000  # voxels whose Hessians stay in the processor's cache


class Limits(NamedTuple):
    """What counts as bone in one scan. Noise raises each of them locally."""

    faint: float = 95  # the dimmest cortex, just above tendon and cartilage
    ridge: float = 25  # how far it stands above its sides
    spongy: float = 125  # above any disc
    clear: float = 300  # above every tissue that has no contrast agent
    organs: float = MUSCLE  # the brightest soft tissue, with its contrast agent
    angiogram: bool = False
    reach: tuple[float, ...] = (_REACH,) * 3  # along each axis, with the scan's blur
    share: float = 0.13  # of the densest bone nearby; a dimmer sheet there is an eyelid, a muscle or cartilage

    @classmethod
    def of(cls, sensitivity: float, organs: float, angiogram: bool, edges: np.ndarray) -> Limits:
        """The ends of the sensitivity's range double and halve each limit's distance from soft tissue."""
        usual, scale = cls(), 2 ** (1 - 2 * sensitivity)
        faint, spongy, clear = (MUSCLE + scale * (level - MUSCLE) for level in (usual.faint, usual.spongy, usual.clear))
        reach = np.clip(_REACH_IN_EDGE * edges, _REACH, 2 * _REACH)
        return cls(
            faint, scale * usual.ridge, spongy, clear, organs, angiogram, tuple(reach.tolist()), scale * usual.share
        )


def smoothed(units: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    return blurred(np.fmax(units, F(_FLOOR)), _SMOOTHING / spacing).astype(np.int16)


def reach_of(spacing: np.ndarray, reach: float | tuple[float, ...] = _REACH) -> np.ndarray:
    return np.maximum(1, np.round(reach / spacing)).astype(int)


def local_peak(smooth: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The highest level within reach, but not in the next of thick slices, where it may be another bone's."""
    thick = spacing > 2 * max(spacing.min(), 1)
    return box_maximum(np.minimum(smooth, np.int16(_DENSEST)), np.where(thick, 0, reach_of(spacing)))


def surface_level(peak: np.ndarray) -> np.ndarray:
    return F(_SURFACE) * peak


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
    places = tuple(each.astype(np.int32) for each in np.unravel_index(at, smooth.shape))
    level, noise, pooled = smooth.take(at), local_noise(smooth, gas, spacing, places), pools.take(at)
    # The edge of an organ is a step too, so where one may be, all of the slope counts.
    enhanced = level < limits.organs + noise
    slope_weight = np.where(pooled | enhanced & (level > _KIDNEY), F(1), F(_STEP))
    sheet = sheet_height(np.maximum(smooth, np.int16(_NO_FAT)), places, reach_of(spacing, limits.reach), slope_weight)
    peak = local_peak(smooth, spacing)
    over_half = level > surface_level(peak.take(at))
    faint = np.maximum(limits.faint + noise, F(limits.share) * _densest_nearby(peak, spacing, places))
    del peak, places
    clear, least_height = level > limits.clear + 2 * noise, limits.ridge + noise
    dense = clear & (level > limits.organs + 2 * noise) & over_half
    least_level = np.where((dilate(gas, _RINGING, spacing) | ~deep).take(at), _OVERSHOOT, 0).clip(faint)
    likely = dense | (sheet > least_height) & (level > least_level)
    sure = (dense | clear & (sheet > 2 * least_height)) & deep.take(at)
    cortex = np.zeros(smooth.shape, bool)
    cortex.put(at, likely)
    pieces = ndimage.label(cortex, np.ones((3, 3, 3)))[0].take(at[likely])
    size, sure_size, pooled_size = (np.bincount(pieces, each) for each in (None, sure[likely], pooled[likely]))
    if limits.angiogram:
        # Dense marrow can be as even as blood, and pass for a pool. Its cortex still is mostly ridges.
        ridges = np.bincount(pieces, (sheet > 2 * least_height)[likely])
        walled = ridges > np.maximum(_RIDGES * size, _LEAST_RIDGES / spacing.prod())
        bony = (sure_size > _LEAST_SURE_IN_ANGIOGRAM * size) & (walled | (pooled_size < size / 2))
    else:
        bony = sure_size > _LEAST_SURE * size
    cortex.put(at[likely], bony[pieces])
    return cortex


def _densest_nearby(peak: np.ndarray, spacing: np.ndarray, places: tuple[np.ndarray, ...]) -> np.ndarray:
    """The level of the densest bone in the neighbourhood, which fades out at its edge."""
    strides = reach_of(spacing, 2 * _REACH)  # each peak stands for its reach on either side
    step = spacing * strides
    densest = box_maximum(peak[tuple(slice(None, None, n) for n in strides)], reach_of(step, _NEIGHBOURHOOD))
    densest = blurred(densest, 2 * _REACH / step)
    return densest[tuple(index // n for index, n in zip(places, strides, strict=True))]


def local_noise(smooth: np.ndarray, gas: np.ndarray, spacing: np.ndarray, places: tuple[np.ndarray, ...]) -> np.ndarray:
    """The usual height of a ridge in the soft tissue nearby. A geometric mean is hardly moved by edges."""
    axis = int(np.where(np.array(smooth.shape) > 2, spacing, np.inf).argmin())
    strides = reach_of(spacing / 2)
    strides[axis] = reach_of(spacing)[axis]
    sample = tuple(slice(None, None, n) for n in strides)
    values = smooth[sample].astype(F)
    plain = erode((np.abs(values) < -_FLOOR) & ~gas[sample])
    rounding = F(0.5)  # of whole numbers
    heights = np.log(np.abs(ndimage.correlate1d(values, [-0.5, 1, -0.5], axis)) + rounding) * plain
    window = np.round(_NOISE_WINDOW / (spacing * strides)).astype(int) | 1
    total, share = (ndimage.uniform_filter(each.astype(F), window) for each in (heights, plain))
    # The mean of all soft tissue counts as a row of the window, and so stands in where there is none nearby.
    row = F(window.max() / window.prod())
    mean = (total + row * F(heights.sum() / max(plain.sum(), 1))) / (share + row)
    return F(_NOISE_HEIGHT) * np.exp(mean[tuple(index // n for index, n in zip(places, strides, strict=True))])


def sheet_height(
    values: np.ndarray, places: tuple[np.ndarray, ...], reach: np.ndarray, slope_weight: np.ndarray | float = _STEP
) -> np.ndarray:
    """The Hessian's strongest downward bend, less the slope, which a step has, and less a tube's second bend."""
    padded = np.pad(values, [(n, n) for n in reach], "edge")
    steps = reach * padded.strides // padded.itemsize
    index = np.ravel_multi_index(places, padded.shape) + steps.sum()
    batches = (np.array_split(each, len(index) // _BATCH + 1) for each in np.broadcast_arrays(index, slope_weight))
    return np.concatenate([_bend(padded, steps, *batch) for batch in zip(*batches, strict=True)])


def _bend(padded: np.ndarray, steps: np.ndarray, index: np.ndarray, slope_weight: np.ndarray) -> np.ndarray:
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
    return first - slope_weight * slope - F(_TUBE) * np.maximum(second, 0)


def largest_eigenvalues(*entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first two of each matrix [[a, d, e], [d, b, f], [e, f, c]], in trigonometric form."""
    a, b, c, d, e, f = entries
    mean = (a + b + c) / 3
    a, b, c = a - mean, b - mean, c - mean
    spread = np.sqrt((a * a + b * b + c * c + 2 * (d * d + e * e + f * f)) / 6) + F(1e-6)
    determinant = a * (b * c - f * f) - d * (d * c - f * e) + e * (d * f - b * e)
    angle = np.arccos(np.clip(determinant / (2 * spread * spread * spread), -1, 1)) / 3
    return mean + 2 * spread * np.cos(angle), mean + 2 * spread * np.cos(angle - F(2 * np.pi / 3))
