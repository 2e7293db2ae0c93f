"""Binary morphology with radii in millimetres. Beyond the array's edge there is neither object nor background."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np
from scipy import ndimage

_IN_VOXELS = np.ones(3)
_BALL = 120  # the squared radius in 8-bit steps; twice this still fits


def along(axis: int, start: int | None, stop: int | None) -> tuple[slice, ...]:
    return (slice(None),) * axis + (slice(start, stop),)


def nearness(mask: np.ndarray, radius: float, spacing: np.ndarray) -> np.ndarray:
    """The squared distance to the mask in 8-bit steps, which is separable. It is cut off just beyond the radius."""
    squared = np.logical_not(mask).view(np.uint8) * np.uint8(_BALL + 1)
    for axis, step in enumerate(spacing):
        source = squared.copy()
        for shift in range(1, min(int(radius / step + 1e-6), mask.shape[axis] - 1) + 1):
            moved = source + np.uint8(_BALL * (shift * step / radius) ** 2 + 1e-6)
            ahead, behind = along(axis, shift, None), along(axis, None, -shift)
            np.minimum(squared[ahead], moved[behind], out=squared[ahead])
            np.minimum(squared[behind], moved[ahead], out=squared[behind])
    return squared


def dilate(mask: np.ndarray, radius: float = 1, spacing: np.ndarray = _IN_VOXELS) -> np.ndarray:
    """Dilates by a ball. Without a spacing, the radius is in voxels."""
    return nearness(mask, radius, spacing) <= _BALL


def box_maximum(values: np.ndarray, reach: Iterable[int]) -> np.ndarray:
    """The largest value within `reach` voxels along each axis. For a mask, this is a dilation by a box."""
    for axis, steps in enumerate(reach):
        ahead, behind = along(axis, 1, None), along(axis, None, -1)
        for _ in range(steps):
            source, values = values, values.copy()
            np.maximum(values[ahead], source[behind], out=values[ahead])
            np.maximum(values[behind], source[ahead], out=values[behind])
    return values


def face_range(values: np.ndarray, reach: Iterable[int] = (1, 1, 1)) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest of each voxel and those within `reach` of it along one axis."""
    lines = np.diag(list(reach))
    low, high = (np.maximum.reduce([box_maximum(each, line) for line in lines]) for each in (-values, values))
    return -low, high


def blurred(values: np.ndarray, deviations: Iterable[float]) -> np.ndarray:
    """Nearly a Gaussian, by steps of diffusion. For a voxel or so, that is far quicker than SciPy's filter."""
    values = values.astype(np.float32, order="C")
    flat, buffer = values.ravel(), np.empty(values.size, np.float32)
    for axis, deviation in enumerate(deviations):
        stride = math.prod(values.shape[axis + 1 :])
        flow = buffer[:-stride]
        for _ in range(steps := math.ceil(2 * deviation**2 - 0.1)):
            np.subtract(flat[stride:], flat[:-stride], out=flow)
            buffer.reshape(values.shape)[along(axis, -1, None)] = 0  # nothing flows from one row's end to the next
            flow *= np.float32(deviation**2 / steps / 2)
            flat[:-stride] += flow
            flat[stride:] -= flow
    return values


def erode(mask: np.ndarray, radius: float = 1, spacing: np.ndarray = _IN_VOXELS) -> np.ndarray:
    return ~dilate(~mask, radius, spacing)


def close(mask: np.ndarray, radius: float, spacing: np.ndarray) -> np.ndarray:
    """Bridges gaps narrower than the ball, but not the gap between the object and the array's edge."""
    margins = [min(int(radius / step) + 1, n - 1) for step, n in zip(spacing, mask.shape, strict=True)]
    padded = np.pad(mask, [(m, m) for m in margins], "edge")
    closed = erode(dilate(padded, radius, spacing), radius, spacing)
    return closed[tuple(slice(m, m + n) for m, n in zip(margins, mask.shape, strict=True))]


def grow(mask: np.ndarray, within: np.ndarray, distance: float, spacing: np.ndarray) -> np.ndarray:
    """Spreads from face to face through `within`, for about `distance`."""
    finest = spacing.min()
    for step in range(1, round(distance / finest) + 1):
        spread = mask.copy()
        for axis, size in enumerate(spacing):
            if round(step * finest / size) > round((step - 1) * finest / size):
                ahead, behind = along(axis, 1, None), along(axis, None, -1)
                spread[ahead] |= mask[behind]
                spread[behind] |= mask[ahead]
        mask = mask | (spread & within)
    return mask


def large_parts(mask: np.ndarray, share: float = 1.0) -> np.ndarray:
    """The connected parts with at least this share of the largest one's size."""
    parts, _ = ndimage.label(mask)
    sizes = np.bincount(parts[mask], minlength=1)
    return ((sizes >= share * sizes.max()) & (sizes > 0))[parts]


def touching(mask: np.ndarray, marker: np.ndarray, corners: bool = False) -> np.ndarray:
    """The connected parts that hold some of the marker. Voxels join at their faces, or also at their corners."""
    parts, count = ndimage.label(mask, np.ones((3,) * mask.ndim) if corners else None)
    found = np.zeros(count + 1, bool)
    found[parts[mask & marker]] = True
    return found[parts]


def fill_slices(mask: np.ndarray) -> np.ndarray:
    """Fills what is a hole in any slice along any axis, and so also cavities that are cut open or have a vent."""
    for axis in range(3):
        in_plane = ndimage.generate_binary_structure(3, 1)
        np.moveaxis(in_plane, axis, 0)[::2] = False
        parts, count = ndimage.label(~mask, in_plane)
        enclosed = np.ones(count + 1, bool)
        for other in {0, 1, 2} - {axis}:
            enclosed[parts.take((0, -1), other)] = False
        mask = mask | enclosed[parts]
    return mask


def flood(height: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """A watershed of whole-numbered heights: what `inside` reaches first as the level falls. Height 0 is a wall."""
    padded = np.pad(height.astype(np.uint8), 1)
    heights = padded.ravel()
    owner = np.pad(np.where(inside, np.int8(1), np.int8(2) * outside), 1).ravel()
    steps = [sign * int(np.prod(padded.shape[axis + 1 :])) for axis in range(3) for sign in (1, -1)]
    for level in range(int(heights.max()), 0, -1):
        free = np.flatnonzero((heights >= level) & (owner == 0))
        claims = np.max([owner[free + step] for step in steps], axis=0)
        owner[free] = claims
        front = free[claims > 0]
        while front.size:
            reached = []
            for step in steps:
                ahead = front + step
                ahead = ahead[(owner[ahead] == 0) & (heights[ahead] >= level)]
                owner[ahead] = owner[ahead - step]
                reached.append(ahead)
            front = np.concatenate(reached)
    return owner.reshape(padded.shape)[1:-1, 1:-1, 1:-1] == 1
