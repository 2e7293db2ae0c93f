"""Which nodes show a class's own level, and how many levels there are."""

from __future__ import annotations

import numpy as np

from ..prepare.sample import Sample, patch_offsets

_BINS, _RANGE = 512, (-0.5, 1.5)
_DIP = 0.6  # two peaks are distinct when the histogram falls to this share of the lower one between them


def levelness(sample: Sample, noise: float, contrast: float = 1.0) -> np.ndarray:
    """Near 1 on a plateau and on the crest of a thin wall, and near 0 on an edge."""
    offsets = patch_offsets(sample.nodes.spacing)
    allowed = np.float32(12 * noise**2 / len(offsets) + (0.08 * contrast) ** 2)
    return sample.trust / np.square(1 + sample.slope.sum(axis=0) / allowed)


def stillness(values: np.ndarray, sample: Sample, noise: float, contrast: float = 0.4) -> np.ndarray:
    """A far stricter `levelness`: near 1 only where the slope is no more than noise, in the patch and between nodes,
    and at the top of an object too small for a plateau.

    `values` are the patches' means without their shading.
    """
    lattice = sample.lattice
    around = lattice.around(lattice.flatten(sample.on_grid(values)), np.flatnonzero(lattice.usable))
    strides = np.array([sample.nodes.indices[axis].step for axis in lattice.axes], np.float32)
    between = np.einsum("a,can->n", (2 * strides) ** -2, np.square(around[:, ::2] - around[:, 1::2]))
    variance = noise**2 * len(values) / len(patch_offsets(sample.nodes.spacing))  # of a patch's mean
    weights = sample.trust
    for slope, of_noise in ((sample.slope.sum(axis=0), 1.5 * len(strides)), (between, np.sum(strides**-2) / 2)):
        # The median too, since correlated noise has far more slope than its roughness tells.
        usual = max(float(np.median(slope[:: len(slope) // 5000 + 1])), variance * float(of_noise))
        weights = weights / (1 + np.square(np.minimum(slope / np.float32(3 * usual + (0.05 * contrast) ** 2), 1e3)))
    summit = (values[:, None] > around).all(axis=1) | (values[:, None] < around).all(axis=1)
    return np.maximum(weights, sample.trust * summit.any(axis=0))


def count_peaks(values: np.ndarray, sample: Sample, noise: float) -> int:
    """The number of distinct peaks among the still nodes, in the channel that shows most."""
    weights = stillness(values, sample, noise)
    finest = max(noise / np.sqrt(len(patch_offsets(sample.nodes.spacing))) / 2, 0.008) * _BINS / np.ptp(_RANGE)
    counts = [1]
    for channel in values:
        histogram, squares = (np.histogram(channel, _BINS, _RANGE, weights=each)[0] for each in (weights, weights**2))
        for width in (finest, 2 * finest, 4 * finest):  # a small class shows only under a wide kernel
            kernel = np.exp(-0.5 * (np.arange(-120, 121) / width) ** 2)
            density, variance = np.convolve(histogram, kernel, "same"), np.convolve(squares, kernel**2, "same")
            # A flat face puts many nodes of its blurred edge at one level, but none of them weighs much.
            solid = np.convolve(squares, kernel, "same") > 0.2 * density
            counts.append(sum(solid[peak] for peak in _distinct_peaks(density, variance, width)))
    return int(max(counts))


def _distinct_peaks(density: np.ndarray, variance: np.ndarray, width: float) -> list[int]:
    """A peak must rise well above the dip towards every higher one, and by more than chance."""
    peaks = np.flatnonzero((density[1:-1] > density[:-2]) & (density[1:-1] >= density[2:])) + 1
    kept: list[int] = []
    for peak in sorted(peaks.tolist(), key=lambda peak: -density[peak]):
        height = density[peak]
        dip, apart = max(
            ((density[min(peak, other) : max(peak, other)].min(), abs(peak - other)) for other in kept),
            default=(0, _BINS),
        )
        # A small peak must stand nearly alone: flat faces and uneven material raise many that do not. So must one
        # that is close to another, as haze is to air.
        close = apart < _BINS / (16 if height > 20 else 8)
        allowed = 0.03 if close else _DIP * min(max(100 * width * height / density.sum(), 0.15), 1)
        if dip < allowed * height and height - dip > 2 * max(np.sqrt(variance[peak]), 0.25):
            kept.append(peak)
    return kept
