"""The distinct peaks of a histogram."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

RESOLUTION = 45  # kernel widths in the contrast; peaks part at about four
_KERNELS_IN_A_GAP = 8  # two peaks are compared under a kernel this much narrower than their distance
_BINS_IN_A_KERNEL = 2
DIP = 0.6  # two peaks are distinct when the density falls to this share of the lower one between them
_SIGNIFICANT = 2.0  # standard errors
_ALIKE = 5  # voxels whose patches share most of their noise


class Density:
    """The histogram of the flat places, times their share of all places at that level, under kernels of every width.

    The edges between two materials fill the valley between their peaks. But few of those voxels are flat, whereas noise
    leaves the same share flat at every level. Far from the middle, the axis is logarithmic.
    """

    def __init__(
        self,
        values: np.ndarray,
        weights: np.ndarray,
        flat: np.ndarray,
        voxels: np.ndarray,
        middle: float,
        contrast: float,
    ) -> None:
        """Each point stands for so many `voxels`, of which `weights` count, and of those `flat` are on no edge."""
        self._middle, self._linear = middle, 2 * contrast
        self._bins = 2 * RESOLUTION * _BINS_IN_A_KERNEL  # in the linear range
        warped = self._warped(values)
        self._first = int(np.floor(warped.min())) - 2
        bins = np.rint(warped).astype(int) - self._first
        squares = flat**2 / (weights + 1e-30) * np.maximum(voxels, _ALIKE)
        self._sums = np.array([np.bincount(bins, each, bins.max() + 3) for each in (flat, weights, squares)])
        self._smoothed: dict[float, tuple[np.ndarray, ...]] = {}

    def _warped(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh((values - self._middle) / self._linear) * self._bins

    def _under(self, width: float) -> tuple[np.ndarray, ...]:
        """The density, and the histogram of the flat places with its variance."""
        width = max(round(2 ** (round(4 * np.log2(max(width, 1))) / 4), 1), _BINS_IN_A_KERNEL)
        if width not in self._smoothed:
            flat, every = ndimage.gaussian_filter1d(self._sums[:2], width, mode="constant")
            squares = ndimage.gaussian_filter1d(self._sums[2], width / 2**0.5, mode="constant")
            self._smoothed[width] = flat**2 / (every + 1e-30), flat, every, squares / (2 * np.pi**0.5 * width)
        return self._smoothed[width]

    def _evidence(self, low: int, high: int) -> float:
        """By how many standard errors the valley between two bins is deeper than `DIP`.

        The counts are compared by their roots, whose variance is the same for few as for many (Anscombe 1948).
        """
        density, flat, every, variance = self._under((high - low) / _KERNELS_IN_A_GAP)
        peak, valley = min(low, high, key=density.__getitem__), low + int(density[low : high + 1].argmin())
        # What the valley would hold, as a share of the peak's flat places, if it were just that deep.
        ratio = np.sqrt(DIP * max(every[valley] / every[peak], DIP))
        unit = (variance[peak] + variance[valley]) / (flat[peak] + flat[valley] + 1e-30)
        return float(2 * (np.sqrt(ratio * flat[peak]) - np.sqrt(flat[valley])) / np.sqrt(unit * (1 + ratio) + 1e-30))

    def peaks(self) -> np.ndarray:
        """Starts from every maximum, and lets the lower of the least distinct two go until all are distinct."""
        finest = self._under(0)[0]
        peaks = (np.flatnonzero((finest[1:-1] > finest[:-2]) & (finest[1:-1] >= finest[2:])) + 1).tolist()
        evidence = list(map(self._evidence, peaks, peaks[1:]))
        while evidence and evidence[weakest := int(np.argmin(evidence))] < _SIGNIFICANT:
            pair = peaks[weakest : weakest + 2]
            density = self._under((pair[1] - pair[0]) / _KERNELS_IN_A_GAP)[0]
            peaks.remove(min(pair, key=density.__getitem__))
            near = peaks[max(weakest - 1, 0) : weakest + 2]
            evidence[max(weakest - 1, 0) : weakest + 2] = map(self._evidence, near, near[1:])
        centres = np.array([_centre(finest, peak, peaks) for peak in peaks])
        return self._middle + self._linear * np.sinh((centres + self._first) / self._bins)


def _centre(density: np.ndarray, peak: int, peaks: list[int]) -> float:
    """Of the peak's top. Its highest bin is largely chance, and all that follows from it would be."""
    bins = np.arange(len(density))
    own = np.abs(bins - np.array(peaks)[:, None]).argmin(axis=0) == peaks.index(peak)
    tops = ndimage.label(own & (density > DIP * density[peak]))[0]
    return float(np.average(bins, weights=(tops == tops[peak]) * (density - DIP * density[peak])))
