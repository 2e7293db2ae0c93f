"""Puts an MRI of any type, scale and offset on one scale."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..voxels.grid import Voxels
from .coarse import sample_of


class Intensities(NamedTuple):
    background: float  # the constant around the subject; NaN when there is none
    dark: float  # no signal
    bright: float  # the brightest tissue

    @classmethod
    def of(cls, sample: np.ndarray) -> Intensities:
        """From a regular 3D sample of the scan."""
        sample = sample.astype(float)
        faces = [sample.take((0, -1), axis).ravel() for axis in range(3) if sample.shape[axis] > 8]
        values, counts = np.unique(np.concatenate(faces or [sample.ravel()]), return_counts=True)
        background = values[counts.argmax()] if counts.max() > 0.3 * counts.sum() else np.nan
        subject = sample[np.isfinite(sample) & (sample != background)]
        dark, bright = np.quantile(subject, (0.005, 0.99)) if subject.size else (0, 0)
        # Without air in view, the darkest voxel may be well above the level of no signal.
        dark = next((level for level in (background, 0) if 0 <= dark - level <= bright - dark), dark)
        return cls(float(background), float(dark), float(bright if bright > dark else dark + abs(dark) + 1))

    @classmethod
    def of_scan(cls, scan: Voxels) -> Intensities:
        return cls.of(sample_of(scan, 64)[0])

    def present(self, values: np.ndarray) -> np.ndarray:
        return np.isfinite(values) & (values != self.background)

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """0 for no signal and for the background, and 1 for the brightest tissue."""
        scaled = values.astype(np.result_type(values.dtype, np.float32))
        with np.errstate(over="ignore"):  # outliers, which are clipped
            scaled -= self.dark
            scaled /= self.bright - self.dark
        np.clip(scaled, 0, 2, out=scaled)
        scaled[~self.present(values)] = 0
        return scaled
