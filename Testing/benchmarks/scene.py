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

from HMRFLevelSetLogic import Settings, phantoms, segment

from ..slicer_tests.slicer_host import Host
from .cases import engine
from .common import parser, print_table, timed
from .peers import large_ct

MODULE = Path(__file__).resolve().parents[2] / "HMRFLevelSet"


def scans(data: Path | None, large: bool) -> Iterator[tuple[str, np.ndarray, Any, Settings]]:
    small = phantoms.scanned((64, 64, 64), [phantoms.ball((32, 32, 32), 20)], (20, 100), noise=0.1, shading=0.2)
    yield "64³ phantom", small.scan, small.spacing, Settings(classes=2)
    yield *engine(data), Settings.preset("industrial-ct")
    if large:
        yield *large_ct(data), Settings.preset("ct-body")


def in_background(start: Callable[[], Any]) -> tuple[float, float]:
    """The seconds until the job is over, and the longest stretch for which the main thread was busy."""
    begun = time.perf_counter()
    longest, job = timed(start)
    while job.running:
        longest = max(longest, timed(slicer.app.processEvents)[0])
        time.sleep(0.01)
    job.wait()
    return time.perf_counter() - begun, longest


def cancelling(host: Host, job: Any) -> float:
    """From Cancel in mid-run until the process and its files are gone."""
    host.wait_until(lambda: job.stage or not job.running)
    return timed(lambda: (job.cancel(), host.wait_until(lambda: not any(host.temporary.iterdir()))))[0]


def snapping(host: Host, volume: Any, segmentation: Any) -> tuple[float, float]:
    """Snap to image on the brightest class."""
    editor = host.open_segment_editor()
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(volume)
    editor.setCurrentSegmentID(segmentation.GetSegmentation().GetSegmentIDs()[-1])
    effect = editor._activate("Snap to image")
    return in_background(lambda: (effect.onApply(), effect.job)[1])


def measure(host: Host, name: str, scan: np.ndarray, spacing: Any, settings: Settings) -> list[object]:
    def through_api() -> object:
        result = segment(scan, spacing, settings=settings)
        return result.labels, result.bias is None or result.corrected

    slicer.mrmlScene.Clear()
    logic = sys.modules["HMRFLevelSet"].HMRFLevelSetLogic()
    volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "scan")
    volume.SetSpacing(*spacing[::-1])
    slicer.util.updateVolumeFromArray(volume, scan)
    repeats = 3 if scan.size < 2e7 else 1
    api = timed(through_api, repeats)[0]
    blocking, outputs = timed(lambda: logic.run(volume, settings), repeats)
    background, pause = in_background(lambda: logic.start(volume, settings))
    snap = snapping(host, volume, outputs.segmentation)
    return [name, api, blocking / api, background / api, pause, cancelling(host, logic.start(volume, settings)), *snap]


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
