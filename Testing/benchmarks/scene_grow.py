"""From a stroke to the next preview of Grow from strokes, worker start-up included. Needs the test extra."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np
import slicer
import vtk

from HMRFLevelSetLogic import phantoms

from ..slicer_tests.slicer_host import Host
from .common import parser, print_table
from .scene import MODULE


def seconds(action: Callable[[], object]) -> np.ndarray:
    """On the clock, of this process's CPU, and of its children's."""

    def now() -> np.ndarray:
        times = os.times()
        return np.array([time.perf_counter(), time.process_time(), times.children_user + times.children_system])

    before = now()
    action()
    return now() - before


def measure(host: Host, shape: tuple[int, int, int], radius: int) -> list[object]:
    from HMRFLevelSetLib.scene.geometry import labelmapOf

    slicer.mrmlScene.Clear()
    side = 4 * radius
    ball = phantoms.scanned((side,) * 3, [phantoms.ball((2 * radius,) * 3, radius)], (40, 100), noise=0.25, blur=0.8)
    volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "scan")
    scan = np.pad(ball.scan.astype(np.int16), [(0, size - side) for size in shape], constant_values=40)
    slicer.util.updateVolumeFromArray(volume, scan)
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.CreateDefaultDisplayNodes()
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    editor = host.open_segment_editor()
    y, x = np.indices((side, side)) - 2 * radius

    def paint(name: str, mask: np.ndarray) -> None:
        editor._paint(name, labelmapOf(mask[None], np.eye(4), (0, 0, 2 * radius)))

    for name in ("object", "around"):
        node.GetSegmentation().AddEmptySegment(name)
    editor.setSegmentationNode(node)
    editor.setSourceVolumeNode(volume)
    paint("around", abs(np.hypot(y, x) - 1.5 * radius) < 1)
    paint("object", (y == 0) & (abs(x) < 0.7 * radius))
    effect = editor._activate("Grow from strokes")
    effect.onPreview()
    effect.task.wait()

    def correct(row: int) -> None:
        last = effect.preview
        paint("object", (y == row) & (abs(x) < 0.5 * radius))
        host.wait_until(lambda: effect.preview is not last)

    times = np.median([seconds(lambda row=row: correct(row)) for row in (2, 4, 6)], axis=0)
    effect.cleanup()
    start_up = seconds(lambda: subprocess.run([sys.executable, "-c", "import scipy.ndimage"], check=True))[2]
    return [" × ".join(map(str, shape[::-1])), 2 * radius, *times, start_up]


def main() -> None:
    parser(__doc__).parse_args()
    vtk.vtkOutputWindow.GetInstance().SetDisplayModeToNever()  # the CLI runner logs every run
    header = ["Scan", "Object, voxels across", "Clock, s", "Slicer's CPU, s", "Worker's CPU, s", "Importing SciPy, s"]
    with Host() as host:
        host.load_folder(MODULE)
        cases = ((96, 96, 96), 20), ((300, 512, 512), 20), ((300, 512, 512), 45)
        print_table(header, (measure(host, *each) for each in cases), "From a stroke to its preview")


if __name__ == "__main__":
    main()
