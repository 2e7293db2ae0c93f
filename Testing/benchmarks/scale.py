"""Large volumes and cohorts through the whole command: peak memory, time per voxel, seams, and the gain from cores.

The default size needs about 8 GB of memory and 8 GB of disk. Linux only, for `taskset`.
"""

from __future__ import annotations

import json
import os
import tempfile
from pathlib import Path

import numpy as np

from HMRFLevelSetLogic import phantoms
from HMRFLevelSetLogic.files.read import read_volume
from HMRFLevelSetLogic.files.write import write_volume
from HMRFLevelSetLogic.voxels.grid import Grid, Region
from HMRFLevelSetLogic.voxels.machine import parse_bytes
from HMRFLevelSetLogic.voxels.slabs import Computed

from .common import COMMAND, brainweb, load, parser, print_table, run_command, save

PART = ("--preset", "industrial-ct", "--classes", 2, "--save", "labels", "--overwrite")


def write_castings(path: Path, size: int) -> Path:
    """A cube of copies of the casting, so that any size has as much boundary in a voxel, with shading and noise."""
    clean = phantoms.casting(noise=0).scan
    clean = (clean - clean.min()) / np.ptp(clean)

    def compute(region: Region) -> np.ndarray:
        z, y, x = np.ogrid[region]
        part = clean[z % clean.shape[0], y % clean.shape[1], x % clean.shape[2]]
        shading = 0.9 + 0.4 * ((y / size - 0.5) ** 2 + (x / size - 0.5) ** 2)
        noise = np.random.default_rng([region[0].start, region[1].start]).standard_normal(part.shape, np.float32)
        return np.clip(6000 + 20000 * part * shading + 1600 * noise, 0, 65535)

    grid = Grid((size,) * 3)
    write_volume(path, Computed(grid.shape, compute, np.dtype(np.uint16)), grid, compress=False, threads=2)
    return path


def _processor_seconds() -> float:
    """Of all the commands so far."""
    return os.times().children_user + os.times().children_system


def large_volumes(folder: Path, size: int, memory: str) -> None:
    rows, speeds, labels = [], {}, {}
    for edge, limit in ((round(size / 10 ** (1 / 3)), None), (size, None), (size, memory)):
        scan, out = folder / f"{edge}.nrrd", folder / f"{edge}-{limit}"
        if not scan.exists():
            write_castings(scan, edge)
        options = (*PART, "--memory", limit) if limit else PART
        before = _processor_seconds()
        seconds, peak = run_command([*COMMAND, "segment", scan, "-o", out, *options])
        used = _processor_seconds() - before
        streamed = json.loads((out / "run.json").read_text(encoding="utf-8"))["streamed"]
        if limit and not streamed:
            raise SystemExit(f"{size}³ voxels fit in {memory}, so nothing was streamed. Lower --memory")
        speeds[edge, limit], labels[limit] = used / edge**3, out / "labels.seg.nrrd"
        rows.append(
            [f"{edge}³", f"--memory {limit}" if limit else "in memory", seconds, used, 1e9 * used / edge**3, peak / 1e9]
        )
    print_table(["Voxels", "Run", "Seconds", "CPU s", "CPU ns a voxel", "Peak, GB"], rows, "Large volumes")

    small, whole, limited = speeds.values()
    ours, theirs = (read_volume(path)[0] for path in labels.values())
    differences = sum(np.count_nonzero(a != b) for a, b in zip(ours, theirs, strict=True))
    print_table(
        ["Measure", "Result"],
        [
            ["Peak over the limit", peak / parse_bytes(memory)],
            ["CPU time streamed, over that in memory", limited / whole],
            ["CPU time per voxel after tenfold growth", whole / small],
            ["Labels that differ, at block faces or elsewhere", differences],
        ],
    )


def cohort(folder: Path, count: int, data: Path | None) -> None:
    if data:
        scan, spacing = load(data, "brainweb_t1_pn3_rf20")
        scan = scan * brainweb(data, "BrainWeb 3%/20%").mask
    else:
        brain = phantoms.brain(shape=(181, 217, 181))
        scan, spacing = brain.scan, brain.spacing
    (folder / "brains").mkdir()
    for index in range(count):
        noise = np.random.default_rng(index).normal(0, 0.01 * scan.max(), scan.shape)
        save(folder / "brains" / f"{index}.nii.gz", np.int16(np.maximum(scan + noise, 1) * (scan > 0)), spacing)
    cores, seconds = sorted(os.sched_getaffinity(0)), []
    for used in (cores[:1], cores[:2]):
        batch = ("batch", folder / "brains", "-o", folder / f"cohort{len(seconds)}", "--preset", "brain-t1")
        seconds.append(run_command(["taskset", "-c", ",".join(map(str, used)), *COMMAND, *batch])[0])
    rows = [[n, each, each / count, seconds[0] / each] for n, each in enumerate(seconds, 1)]
    print_table(["Cores", "Seconds", "Seconds a scan", "Speed-up"], rows, f"{count} brains of 1 mm")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--size", type=int, default=1024, help="edge of the large volume; 0 skips it")
    options.add_argument("--memory", default="2GB")
    options.add_argument("--scans", type=int, default=20, help="brains in the cohort; 0 skips it")
    given = options.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if given.size:
            large_volumes(Path(folder), given.size, given.memory)
        if given.scans:
            cohort(Path(folder), given.scans, given.data)


if __name__ == "__main__":
    main()
