"""The preset industrial-ct beside ISO-50 and Otsu's threshold, on real CT that we made coarser, noisier and cupped.

python -m Testing.benchmarks.real_parts --data FOLDER [--only SCANS]

No truth is known, so each method's reference is its own result on the scan as it was. Ours is also scored against
ISO-50's reference. The figure is the volume on the wrong side of the surface, in per cent of the material. "Usual"
rivals follow a Gaussian of 0.6 voxel. "Best" ones have the Gaussian, and N4 or not, chosen with the reference in hand.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from HMRFLevelSetLogic import Settings, segment

from .common import chosen_rows, load, parser, print_table
from .iso50 import iso50

PART = Settings.preset("industrial-ct", classes=2)
SCANS = {"snow_microct": ..., "fibres_microct": ..., "weave_microct": ..., "engine_ct": np.s_[:112, 16:232, 52:212]}
# Voxels binned along each axis; white noise as a share of the contrast; how much darker the material is in the middle.
FAULTS = {
    "binned by 2": (2, 0.0, 0.0),
    "binned, 10% noise": (2, 0.1, 0.0),
    "binned, 10% noise, 30% cupping": (2, 0.1, 0.3),
    "20% noise": (1, 0.2, 0.0),
}
USUAL, GAUSSIANS = 0.6, (0.0, 0.4, 0.6, 0.8, 1.1)


def otsu(scan: np.ndarray, smoothing: float) -> np.ndarray:
    smooth, threshold = ndimage.gaussian_filter(scan, smoothing), sitk.OtsuThresholdImageFilter()
    threshold.SetNumberOfHistogramBins(512)
    threshold.Execute(sitk.GetImageFromArray(smooth))
    return smooth - threshold.GetThreshold()


def n4(scan: np.ndarray) -> np.ndarray:
    """The field is fitted to the material, without its blurred edge."""
    material = ndimage.binary_erosion(iso50(scan, 1) > 0).view(np.uint8)
    images = [sitk.GetImageFromArray(each) for each in (np.maximum(scan, scan.max() / 100), material)]
    fit = sitk.N4BiasFieldCorrectionImageFilter()
    fit.SetMaximumNumberOfIterations([20, 20])
    fit.Execute(*(sitk.Shrink(each, [max(min(scan.shape) // 25, 1)] * 3) for each in images))
    return scan / np.exp(sitk.GetArrayFromImage(fit.GetLogBiasFieldAsImage(images[0])))


def spoilt(scan: np.ndarray, contrast: float, binning: int, noise: float, cupping: float) -> np.ndarray:
    """Air must be at 0."""
    scan = scan.reshape([size for n in scan.shape for size in (n // binning, binning)]).mean(axis=(1, 3, 5))
    y, x = np.ix_(*(np.linspace(-1, 1, n) for n in scan.shape[1:]))
    scan = scan * (1 - cupping * (1 - (y**2 + x**2) / 2))
    return np.float32(scan + np.random.default_rng(0).normal(0, noise * contrast, scan.shape))


def misplaced(level: np.ndarray, reference: np.ndarray) -> float:
    """The level is positive in the material, and linear between its voxels, as its surface would be."""
    for axis, (coarse, fine) in enumerate(zip(level.shape, reference.shape, strict=True)):
        if coarse < fine:
            places = ((np.arange(fine, dtype=np.float32) + 0.5) * coarse / fine - 0.5).clip(0, coarse - 1)
            below, above = (level.take(each(places).astype(int), axis) for each in (np.floor, np.ceil))
            level = below + (above - below) * (places % 1).reshape(-1, *[1] * (2 - axis))
    return 100 * np.count_nonzero((level > 0) != reference) / np.count_nonzero(reference)


def rows(data: Path, name: str, ours: Callable[[np.ndarray], np.ndarray]) -> Iterator[tuple]:
    scan = load(data, name)[0][SCANS[name]].astype(np.float32)
    own, references = ours(scan) > 0, {rival: rival(scan, USUAL) > 0 for rival in (iso50, otsu)}
    air, material = (np.median(scan[references[iso50] == side]) for side in (False, True))
    for fault, amounts in FAULTS.items():
        worse = spoilt(scan - air, material - air, *amounts)
        level, corrected, cells = ours(worse + air), n4(worse), []
        for rival, reference in references.items():
            plain, even = ([misplaced(rival(each, sd), reference) for sd in GAUSSIANS] for each in (worse, corrected))
            cells += [plain[GAUSSIANS.index(USUAL)], min(plain + even)]
        yield name, fault, misplaced(level, own), *cells, misplaced(level, references[iso50])


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", metavar="SCANS", help=f"some of {','.join(SCANS)}")
    options.add_argument("--threads", type=int)
    given = options.parse_args()
    if not given.data:
        options.error("this benchmark needs --data")

    def level_set(scan: np.ndarray) -> np.ndarray:
        return segment(scan, settings=PART, threads=given.threads).level_set(2)

    print_table(
        ("Scan", "Made", "Ours", "ISO-50: usual", "Best", "Otsu: usual", "Best", "Ours, against ISO-50's reference"),
        (row for name in chosen_rows(options, given.only, list(SCANS)) for row in rows(given.data, name, level_set)),
    )
