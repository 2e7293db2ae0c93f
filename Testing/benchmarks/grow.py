"""`grow` beside Slicer's GrowCut filter, on the same strokes by simulated users. Needs the test extra."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import slicer
import vtk
from scipy import ndimage
from vtk.util import numpy_support

from HMRFLevelSetLogic import phantoms
from HMRFLevelSetLogic.grow import grow

from .common import load, parser, print_table
from .painters import BACKGROUND, OBJECT, PAINTERS, corrected, objects, overlap_error

CORRECTED = "rings, then three corrections"
GROUPS = {"liver, spleen, kidneys, gallbladder": (5, 1, 2, 3, 4), "three vertebrae": (29, 30, 31)}
Method = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def ours(scan: np.ndarray, spacing: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    return grow(scan, spacing, seeds, threads=1)


def grow_cut(scan: np.ndarray, spacing: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """As Grow from seeds runs it: in the strokes' box widened by a fifth, and by at least three voxels."""
    (tight,) = ndimage.find_objects((seeds > 0).view(np.uint8))
    margins = [max(3, (part.stop - part.start) // 5) for part in tight]
    box = tuple(slice(max(part.start - by, 0), part.stop + by) for part, by in zip(tight, margins, strict=True))

    def image(values: np.ndarray) -> vtk.vtkImageData:
        data = vtk.vtkImageData()
        data.SetDimensions(values.shape[::-1])
        data.SetSpacing(*spacing[::-1])
        data.GetPointData().SetScalars(numpy_support.numpy_to_vtk(values.ravel(), deep=True))
        return data

    cutter = slicer.vtkImageGrowCutSegment()
    cutter.SetIntensityVolume(image(scan[box]))
    cutter.SetSeedLabelVolume(image(seeds[box].astype(np.int16)))
    cutter.Update()
    labels = np.zeros_like(seeds)
    labels[box] = numpy_support.vtk_to_numpy(cutter.GetOutput().GetPointData().GetScalars()).reshape(seeds[box].shape)
    return labels


def _smoothed(region: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The 3 mm median that users apply after Grow from seeds."""
    return ndimage.uniform_filter(region.astype(np.float32), np.rint((3 / spacing + 1) / 2).astype(int) * 2 - 1) > 0.5


def _errors(method: Method, scan: np.ndarray, spacing: np.ndarray, truth: np.ndarray, seeds: dict) -> dict[str, float]:
    def found(strokes: np.ndarray) -> np.ndarray:
        region = method(scan, spacing, strokes) == OBJECT
        return region if method is ours else _smoothed(region, spacing)

    regions = {way: found(each) for way, each in seeds.items() if method is ours or BACKGROUND in each}
    strokes, region = next(iter(seeds.values())), next(iter(regions.values()))
    for _ in range(3):
        strokes = corrected(strokes, region, truth, spacing)
        region = found(strokes)
    return {way: overlap_error(each, truth) for way, each in (regions | {CORRECTED: region}).items()}


def _one_object(data: Path | None) -> Iterator[tuple]:
    results = {}
    for number, (name, scan, spacing, truth) in enumerate(objects(data)):
        seeds = {way: paint(truth, spacing, np.random.default_rng(100 + number)) for way, paint in PAINTERS.items()}
        results[name] = [_errors(method, scan, spacing, truth, seeds) for method in (ours, grow_cut)]
    for way in (*PAINTERS, CORRECTED):
        pairs = {name: (own[way], rival.get(way, np.nan)) for name, (own, rival) in results.items()}
        lost = ", ".join(f"{name} ({own:.2f}, {rival:.2f})" for name, (own, rival) in pairs.items() if own > rival)
        own, rival = np.mean(list(pairs.values()), axis=0)
        yield way, own, None if np.isnan(rival) else rival, lost


def _several_objects(data: Path) -> Iterator[tuple]:
    """Each object has its own strokes on three planes, and the rings round all of them are the background."""
    (scan, spacing), truth = load(data, "abdomen_ct_3mm"), load(data, "abdomen_ct_3mm_autolabels")[0]
    lengths, paint = np.array(spacing), next(iter(PAINTERS.values()))
    for name, labels in GROUPS.items():
        seeds = np.zeros(scan.shape, np.uint8)
        for label in labels:
            strokes = paint(truth == label, lengths, np.random.default_rng(label))
            seeds[(strokes == BACKGROUND) & ~ndimage.binary_dilation(np.isin(truth, labels), iterations=2)] = 255
            seeds[strokes == OBJECT] = label
        results = [method(scan, lengths, seeds) for method in (ours, grow_cut)]
        yield name, *(np.mean([overlap_error(each == n, truth == n) for n in labels]) for each in results)


def _times() -> Iterator[tuple]:
    for radius in (12, 24, 40):
        side = 3 * radius
        ball = phantoms.scanned((side,) * 3, [phantoms.ball((side / 2,) * 3, radius)], (40, 100), noise=0.25, blur=0.8)
        offsets = np.ogrid[(slice(-side // 2, side // 2),) * 3]
        distance, seeds = np.sqrt(sum(each**2 for each in offsets)), np.zeros((side,) * 3, np.uint8)
        planes = (offsets[0] == 0) | (offsets[1] == 0) | (offsets[2] == 0)
        seeds[planes & (distance < radius / 3)], seeds[planes & (abs(distance - 1.3 * radius) < 1)] = OBJECT, BACKGROUND
        seconds = []
        for method in (ours, grow_cut):
            start = time.process_time()
            method(ball.scan, np.ones(3), seeds)
            seconds.append(time.process_time() - start)
        yield 2 * radius, *seconds, seconds[0] / seconds[1]


def main(arguments: argparse.Namespace) -> None:
    header = ("Strokes", "`grow`", "GrowCut, smoothed", "Where `grow` loses")
    print_table(header, _one_object(arguments.data), "One object: mean 1 - Dice")
    if arguments.data:
        print_table(("Objects", "`grow`", "GrowCut"), _several_objects(arguments.data), "Several: mean 1 - Dice")
    print_table(("Diameter, voxels", "`grow`", "GrowCut", "Ratio"), _times(), "A ball: CPU seconds on one thread")


if __name__ == "__main__":
    main(parser(__doc__).parse_args())
