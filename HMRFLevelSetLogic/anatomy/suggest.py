"""Guesses the kind of scan from a small sample of it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ..grid import Voxels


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
    steps = [-(-n // 64) for n in array.shape]
    sample = np.asarray(array[tuple(slice(None, None, step) for step in steps)], np.float64)
    if looks_hounsfield(sample):
        return "ct-body"
    finite = np.isfinite(sample)
    if sample.ndim != 3 or min(sample.shape) < 8 or not finite.any():
        return "general"
    low, high = np.quantile(sample[finite], (0.05, 0.98))
    depth = ndimage.distance_transform_edt(
        np.pad(ndimage.binary_fill_holes(sample > low + 0.1 * (high - low)), 1), np.multiply(steps, spacing)
    )[1:-1, 1:-1, 1:-1]
    if not 35 < depth.max() < 120:
        return "general"
    dark, middle, bright = np.nanquantile(sample[depth > 0.4 * depth.max()], (0.05, 0.5, 0.95))
    return "brain-t1" if middle - dark > bright - middle else "brain-t2"
