"""Every feature through the API, the command and the Slicer scene, at one size and at ten times the voxels.

python -m Testing.benchmarks.features [--size N] [--seed N] [--only api,command,scene]

The scan is a random foam round a solid ball, so both sizes have as much boundary in a voxel. Times are processor
seconds, those of child processes included. The scene needs the test extra.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

import HMRFLevelSetLogic as api
from HMRFLevelSetLogic.grow import grow
from HMRFLevelSetLogic.snap import snap

from .common import COMMAND, chosen_rows, parser, print_table, save, timed

Steps = Iterator[tuple[str, Callable[[], object]]]
SETTINGS = api.Settings.preset("industrial-ct")


class Foam(NamedTuple):
    scan: np.ndarray
    truth: np.ndarray  # 1 for void and 2 for material
    rough: np.ndarray  # the material, shifted by a voxel
    seeds: np.ndarray  # a stroke in the ball, and a ring round it


def foam(size: int, seed: int) -> Foam:
    random, shape = np.random.default_rng(seed), (size,) * 3
    z, y, x = (axis - size // 2 for axis in np.ogrid[:size, :size, :size])
    radius, texture = np.sqrt(z * z + y * y + x * x) / size, ndimage.gaussian_filter(random.normal(size=shape), 3)
    solid = (radius < 0.15) | (radius > 0.22) & (texture < 0.7 * texture.std())
    scan = 2000 + 9000 * ndimage.gaussian_filter(np.float32(solid), 0.8) * (1 + 0.2 * y / size)
    seeds = (z == 0) * ((y == 0) * (radius < 0.1) + 2 * (abs(radius - 0.19) * size < 1))
    noisy = np.int16(scan + random.normal(0, 600, shape))
    return Foam(noisy, np.uint8(1 + solid), np.roll(solid, 1, 2), np.uint8(seeds))


def through_api(case: Foam, folder: Path) -> Steps:
    results, path = [], save(folder / "scan.nii.gz", case.scan, (1, 1, 1))
    yield "Read", lambda: api.read_volume(path)
    yield "Segment", lambda: results.append(api.segment(case.scan, settings=SETTINGS))
    result = results[0]
    yield "Write labels", lambda: api.write_labels(folder / "labels.seg.nrrd", result)
    yield "Field and corrected scan", lambda: (result.bias, result.corrected)
    yield "Fractions", lambda: result.fraction(2)
    yield "Probabilities", lambda: result.probability(2)
    yield "Surface", lambda: api.write_surface(folder / "full.stl", result, 2)
    yield "Lighter surface", lambda: api.write_surface(folder / "light.stl", result, 2, tolerance=0.25)
    yield "Points", lambda: api.write_points(folder / "points.ply", result, 2)
    yield "Thickness", lambda: api.Morphometry(result).thickness(2)
    yield "Morphometry", lambda: api.Morphometry(result).measures(2)
    yield "Pores and their labels", lambda: api.find_pores(result).label_map()
    yield "Preview", lambda: api.preview_png(result)
    yield "Report", lambda: api.report_html(result)
    yield "Evaluate", lambda: api.evaluate(result.labels, case.truth, (1, 1, 1))
    yield "Snap", lambda: snap(case.scan, None, case.rough, 3)
    yield "Grow", lambda: grow(case.scan, None, case.seeds)


def through_command(case: Foam, folder: Path) -> Steps:
    scan, truth, rough, seeds = (
        save(folder / f"{name}.nii.gz", each, (1, 1, 1)) for name, each in case._asdict().items()
    )
    part = ("segment", scan, "--preset", "industrial-ct")
    commands = {
        "Segment, labels only": (*part, "-o", folder / "labels", "--save", "labels"),
        "With no options": ("segment", scan, "-o", folder / "default"),
        "With every output": (*part, "-o", folder / "all", "--save", "all"),
        "Evaluate": ("evaluate", folder / "labels" / "labels.nii.gz", truth),
        "Snap": ("snap", scan, "--region", rough, "--distance", 3, "-o", folder / "snap"),
        "Grow": ("grow", scan, "--seeds", seeds, "-o", folder / "grow"),
    }
    for name, words in commands.items():
        yield name, lambda words=words: subprocess.run([*COMMAND, *map(str, words)], check=True, capture_output=True)


def through_scene(case: Foam, folder: Path) -> Steps:
    import slicer
    import vtk

    from ..slicer_tests.slicer_host import Host
    from .scene import MODULE, snapping

    vtk.vtkOutputWindow.GetInstance().SetDisplayModeToNever()  # the CLI runner logs every run
    with Host() as host:
        host.load_folder(MODULE)
        logic, made = sys.modules["HMRFLevelSet"].HMRFLevelSetLogic(), []
        every = list(sys.modules["HMRFLevelSetLib.scene.request"].OUTPUTS)
        volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "scan")
        slicer.util.updateVolumeFromArray(volume, case.scan)
        yield "Apply, segments only", lambda: made.append(logic.start(volume, SETTINGS, outputs=[]).wait())
        yield "With every output", lambda: made.append(logic.start(volume, SETTINGS, outputs=every).wait())
        first, second = (each.segmentation for each in made)
        material = first.GetSegmentation().GetSegmentIDs()[-1:]
        yield "Export a surface", lambda: logic.startExport(first, material, folder / "model.stl").wait()
        yield "Compare", lambda: logic.startComparison(first, second, volume).wait()
        first.GetDisplayNode().SetAllSegmentsVisibility(True)
        yield "Snap", lambda: snapping(host, volume, first)


FRONTS = {"api": through_api, "command": through_command, "scene": through_scene}


def processor_seconds() -> float:
    return time.process_time() + os.times().children_user + os.times().children_system


def seconds_of(front: str, case: Foam) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        return {name: timed(step, clock=processor_seconds)[0] for name, step in FRONTS[front](case, Path(folder))}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--size", type=int, default=100, help="edge of the smaller scan")
    options.add_argument("--seed", type=int, default=0)
    options.add_argument("--only", metavar="ROWS", help=f"some of {','.join(FRONTS)}")
    given = options.parse_args()
    sizes = given.size, round(given.size * 10 ** (1 / 3))
    cases = [foam(size, given.seed) for size in sizes]
    for front in chosen_rows(options, given.only, list(FRONTS)):
        if front == "api":
            seconds_of(front, foam(40, given.seed))  # loads the modules
        small, large = (seconds_of(front, case) for case in cases)
        rows = ((name, small[name], large[name], large[name] / small[name]) for name in small)
        print_table(("Feature", *(f"{size}³, CPU s" for size in sizes), "Growth"), rows, f"Through the {front}")


if __name__ == "__main__":
    main()
