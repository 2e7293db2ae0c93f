"""The Slicer scene logic beside the API, and how long the application stands still. Needs the test extra."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk

from HMRFLevelSetLogic import Settings, phantoms

from ..slicer_tests.slicer_host import Host
from .cases import engine, large_ct
from .common import parser, print_table, timed

MODULE = Path(__file__).resolve().parents[2] / "HMRFLevelSet"


def scans(data: Path | None, large: bool) -> Iterator[tuple[str, np.ndarray, Any, Settings]]:
    small = phantoms.scanned((64, 64, 64), [phantoms.ball((32, 32, 32), 20)], (20, 100), noise=0.1, shading=0.2)
    yield "64³ phantom", small.scan, small.spacing, Settings(classes=2)
    yield *engine(data), Settings.preset("industrial-ct")
    if large:
        yield *large_ct(data), Settings.preset("ct-body")


def in_background(start: Callable[[], Any]) -> tuple[float, float, Any]:
    """The seconds until the task is over, the longest stretch for which the main thread was busy, and the result."""
    begun = time.perf_counter()
    longest, task = timed(start)
    while task.running:
        longest = max(longest, timed(slicer.app.processEvents)[0])
        time.sleep(0.01)
    return time.perf_counter() - begun, longest, task.wait()


def cancelling(host: Host, task: Any) -> float:
    """From Cancel in mid-run until the process and its files are gone."""
    host.wait_until(lambda: task.stage or not task.running)
    return timed(lambda: (task.cancel(), host.wait_until(lambda: not any(host.temporary.iterdir()))))[0]


def snapping(host: Host, volume: Any, segmentation: Any) -> tuple[float, float]:
    """Snap to image on the brightest class."""
    editor = host.open_segment_editor()
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(volume)
    editor.setCurrentSegmentID(segmentation.GetSegmentation().GetSegmentIDs()[-1])
    effect = editor._activate("Snap to image")
    return in_background(lambda: (effect.onApply(), effect.task)[1])[:2]


def measure(host: Host, name: str, scan: np.ndarray, spacing: Any, settings: Settings) -> list[object]:
    slicer.mrmlScene.Clear()
    logic = sys.modules["HMRFLevelSet"].HMRFLevelSetLogic()
    volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "scan")
    volume.SetSpacing(*spacing[::-1])
    slicer.util.updateVolumeFromArray(volume, scan)
    if scan.size < 1e6:
        logic.run(volume, settings)  # imports the engine
    blocking, first = timed(lambda: logic.run(volume, settings))
    background, pause, second = in_background(lambda: logic.start(volume, settings))
    # The API's own time within each run, so that a change in the machine's load between runs does not count.
    api = [sum(outputs.record["timings"].values()) for outputs in (first, second)]
    snap = snapping(host, volume, first.segmentation)
    cancel = cancelling(host, logic.start(volume, settings))
    return [name, api[0], blocking / api[0], background / api[1], pause, cancel, *snap]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--quick", action="store_true", help="leave out the 512 × 512 × 300 CT")
    arguments = options.parse_args()
    vtk.vtkOutputWindow.GetInstance().SetDisplayModeToNever()  # the CLI runner logs every run
    header = [
        "Scan",
        "API, s",
        "`run` / API",
        "Apply / API",
        "Longest pause, s",
        "Cancel, s",
        "Snap, s",
        "Its longest pause, s",
    ]
    with Host() as host:
        host.load_folder(MODULE)
        rows = (measure(host, *each) for each in scans(arguments.data, not arguments.quick))
        print_table(header, rows, "The scene logic beside the API")


if __name__ == "__main__":
    main()
