"""Guesses the kind of scan from a small sample of it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ..voxels.grid import Voxels
from .coarse import block_means, block_sizes, life_size, sample_of
from .head import find_head
from .intensities import Intensities
from .morphology import dilate, erode


def looks_hounsfield(values: np.ndarray) -> bool:
    """Whether a sample of intensities is a CT of a body: a peak around water, with gas or fat where each belongs."""
    values = np.asarray(values, np.float64).ravel()
    values = values[np.isfinite(values) & (values > -1100)]  # anything lower is padding

    def density(low: float, high: float) -> float:
        return np.count_nonzero((values >= low) & (values < high)) / (high - low)

    tissue, valley = density(-150, 100), density(-600, -250)
    if 250 * tissue < 0.01 * values.size or tissue <= 2 * max(valley, density(250, 600)):
        return False
    gas = density(-1050, -750)
    if gas > 1.5 * valley and 300 * gas > 0.002 * values.size:
        return True
    # A crop without gas: fat and soft tissue lie either side of a dip.
    return min(density(-120, -80), density(20, 80)) > max(density(-50, -20), 2 * density(-250, -170), 0.05 * tissue)


def suggest_preset(array: Voxels, spacing: Sequence[float]) -> str:
    """The name of the preset that most likely suits a 2D or 3D scan; `general` when in doubt."""
    sample, strides = sample_of(array, 128)
    if looks_hounsfield(sample.ravel()[::7]):
        return "ct-body"
    if sample.ndim != 3 or min(sample.shape) < 8:
        return "general"
    intensities = Intensities.of(sample[::2, ::2, ::2])
    scaled, voxel = intensities.scaled(sample), life_size(array.shape, spacing)
    blocks = np.maximum(block_sizes(voxel * strides, 3), np.array(sample.shape) // 96)
    if contrast := _brain_contrast(block_means(scaled, blocks), voxel * strides * blocks):
        return f"brain-{contrast}"
    return "industrial-ct" if voxel.max() < 1.5 * voxel.min() and _is_part_in_air(scaled) else "general"


def _brain_contrast(image: np.ndarray, step: np.ndarray) -> str | None:
    head = find_head(image, step, passes=1)
    if head is None or head.doubt:
        return None
    # Sulci take CSF everywhere, whereas a part's dark or bright material lies in a few places.
    inner = erode(head.envelope, 6, step)
    if not inner.any():
        return None
    wetness = image / head.levels.gain * (-1 if head.contrast == "t1" else 1)
    noise = np.median(np.abs(np.diff(wetness, append=0, axis=int(step.argmin())))[inner])
    if noise > 0.9 * np.std(wetness[inner]):
        return None
    fluid = inner & (wetness > np.quantile(wetness[inner], 0.93))
    return head.contrast if np.mean(dilate(fluid, 10, step)[inner]) > 0.6 else None


def _is_part_in_air(scaled: np.ndarray) -> bool:
    """Air on most sides, around thin walls or a few even materials."""
    smooth = ndimage.uniform_filter(scaled, 2)
    faces = np.concatenate([smooth.take((0, -1), axis).ravel() for axis in range(3)])
    air, top = np.median(faces), np.quantile(smooth[::2, ::2, ::2], 0.995)
    material = smooth > air + 0.25 * (top - air)
    if not material.any() or np.mean(np.abs(faces - air) < 0.15 * (top - air)) < 0.7:
        return False
    inner = smooth[erode(material, 2, np.ones(3))]
    if inner.size < 0.15 * material.sum():
        return True
    counts = np.histogram(inner, 16, (air, air + 1.2 * (top - air)))[0]
    return bool(np.sort(counts)[-4:].sum() > 0.75 * inner.size)
