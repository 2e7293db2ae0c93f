"""How many classes a histogram shows."""

from __future__ import annotations

import numpy as np

from ..prepare.sample import Sample, patch_offsets

SLOPE = 0.08
_BINS = 256
_DIP = 0.6  # two peaks are distinct when the histogram falls to this share of the lower one between them


def flatness(sample: Sample, noise: float) -> np.ndarray:
    """Near 1 where a patch shows nothing but noise, and near 0 on an edge."""
    allowed = np.float32(2 * noise**2 + 0.02**2)
    return sample.trust / (1 + np.square(sample.structure.mean(axis=0) / allowed))


def levelness(sample: Sample, noise: float, contrast: float = 1.0) -> np.ndarray:
    """Near 1 on a plateau and on the crest of a thin wall, and near 0 on an edge."""
    offsets = patch_offsets(sample.nodes.spacing)
    allowed = np.float32(12 * noise**2 / len(offsets) + (SLOPE * contrast) ** 2)
    return sample.trust / np.square(1 + sample.slope.sum(axis=0) / allowed)


def count_peaks(values: np.ndarray, sample: Sample, noise: float) -> int:
    """The number of distinct peaks among the flat nodes, in the channel that shows most. Edges raise none."""
    weights = flatness(sample, noise) ** 2
    width = max(noise / np.sqrt(len(patch_offsets(sample.nodes.spacing))) / 2, 0.008) * _BINS / 1.2
    kernel = np.exp(-0.5 * (np.arange(-60, 61) / width) ** 2)
    counts = []
    for channel in values:
        histogram = np.histogram(channel, _BINS, (-0.1, 1.1), weights=weights)[0]
        counts.append(len(_distinct_peaks(np.pad(np.convolve(histogram, kernel, "same"), 1))))
    return max(*counts, 1)


def _distinct_peaks(density: np.ndarray) -> list[int]:
    """`density` is in nodes under the kernel, so its square root is its own uncertainty."""
    peaks = np.flatnonzero((density[1:-1] > density[:-2]) & (density[1:-1] >= density[2:])) + 1
    kept: list[int] = []
    for peak in sorted(peaks.tolist(), key=lambda peak: -density[peak]):
        height = density[peak]
        dip = max((density[min(peak, other) : max(peak, other)].min() for other in kept), default=0)
        if dip < _DIP * height and height - dip > 4 * np.sqrt(height):
            kept.append(peak)
    return kept
