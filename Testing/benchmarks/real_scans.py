"""The materials that the defaults find in real scans, how steady they are, and a picture beside Otsu's thresholds.

python -m Testing.benchmarks.real_scans --data FOLDER [--only SCANS] [--pictures FOLDER]

"Flipped" also reverses the order of the axes, and "trimmed" takes three voxels from the start of each. Both give the
largest change in any class's volume, in per cent, where the two scans overlap. A picture's rows are three slices, and
its columns the scan, our labels, and a Gaussian with as many classes by Otsu's thresholds.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image
from scipy import ndimage

from HMRFLevelSetLogic import Result, Settings, segment

from .common import chosen_rows, load, parser, print_table, timed

PARTS = (
    "battery_microct",
    "fibres_microct",
    "weave_microct",
    "snow_microct",
    "tooth_microct",
    "teapot_ct",
    "engine_ct",
)
BODIES = ("abdomen_ct_3mm", "chest_ct.nrrd", "knee_ct", "hip_ct")
TRIMMED = np.s_[3:, 3:, 3:]
COLOURS = np.uint8(
    [(0, 0, 0), (30, 40, 70), (240, 200, 60), (210, 80, 70), (90, 200, 120), (240, 240, 240), (150, 90, 220)]
)
TILE = 320


def change(labels: np.ndarray, others: np.ndarray) -> float | str:
    volumes, other_volumes = (np.bincount(each.ravel())[1:] for each in (labels, others))
    if len(volumes) != len(other_volumes):
        return f"{len(other_volumes)} classes"
    return 100 * float(np.max(np.abs(other_volumes - volumes) / np.maximum(volumes, 1)))


def picture(scan: np.ndarray, spacing: tuple[float, ...], result: Result) -> Image.Image:
    smooth, inside = ndimage.gaussian_filter(scan.astype(np.float32), 0.7), result.labels > 0
    otsu = sitk.OtsuMultipleThresholdsImageFilter()
    otsu.SetNumberOfThresholds(len(result.classes) - 1)
    otsu.SetNumberOfHistogramBins(64)
    otsu.Execute(sitk.GetImageFromArray(smooth[inside][None]))
    rival, window = (
        (np.digitize(smooth, otsu.GetThresholds()) + 1) * inside,
        np.quantile(smooth[inside], (0.002, 0.998)),
    )
    sheet = Image.new("RGB", (3 * TILE, 3 * TILE))
    for axis in range(3):
        grey, *labels = (each.take(scan.shape[axis] // 2, axis) for each in (scan, result.labels, rival))
        extent = (np.delete(spacing, axis) * grey.shape)[::-1]
        tiles = [np.uint8(np.interp(grey, window, (0, 255))), *(COLOURS.take(each, 0, mode="wrap") for each in labels)]
        for column, tile in enumerate(tiles):
            shown = Image.fromarray(tile).resize(np.int32(TILE * extent / extent.max()).tolist(), Image.NEAREST)
            sheet.paste(shown, (TILE * column, TILE * axis))
    return sheet


def rows(data: Path, names: list[str], pictures: Path | None) -> Iterator[tuple]:
    for name in names:
        (scan, spacing), preset = load(data, name), "industrial-ct" if name in PARTS else "general"
        run = partial(segment, settings=Settings.preset(preset))
        seconds, result = timed(partial(run, scan, spacing))
        if pictures:
            picture(scan, spacing, result).save(pictures / f"{Path(name).stem}.png")
        flipped = change(result.labels, run(np.flip(scan).T, spacing[::-1]).labels)
        trimmed = change(result.labels[TRIMMED], run(scan[TRIMMED], spacing).labels)
        flags = ", ".join(flag.code for flag in result.warnings)
        yield name, preset, len(result.classes), flags, seconds, flipped, trimmed


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", metavar="SCANS", help="names, with commas between them")
    options.add_argument("--pictures", type=Path, metavar="FOLDER")
    given = options.parse_args()
    if not given.data:
        options.error("this benchmark needs --data")
    scans = rows(given.data, chosen_rows(options, given.only, [*PARTS, *BODIES]), given.pictures)
    print_table(("Scan", "Preset", "Classes", "Flags", "Seconds", "Flipped", "Trimmed"), scans)
