"""Our defaults beside ANTs, DIPY, scikit-image and ISO-50, on the same inputs and cores.

python -m Testing.benchmarks.peers [--data FOLDER] [--only ROWS] [--search]

For accuracy, each peer has the best settings that --search found for that very scan. For speed, it has its defaults.
Our times are the shortest of three runs, or of fewer once they pass 20 s. The slow peers run once.
Phantom brains have no searched settings stored.
"""

from __future__ import annotations

import compileall
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from HMRFLevelSetLogic import Settings, phantoms, segment
from HMRFLevelSetLogic.voxels.machine import available_cores

from . import cases, peer_methods
from .common import COMMAND, chosen_rows, gaussian_pass, parser, print_table, run_command, save, timed
from .peer_environment import ROOT, add_options, ask_peers, described, peer_python

BRAIN, PART = Settings.preset("brain-t1"), Settings.preset("industrial-ct", classes=2)
REPEATS = 3


class Row(NamedTuple):
    measure: str
    ours: object
    peer: object
    ratio: float


def faster(measure: str, ours: float, peer: float) -> Row:
    return Row(f"{measure}, times faster", f"{ours:.2f} s", f"{peer:.1f} s", peer / ours)


def segment_command(scan: Path, *options: object) -> tuple[float, int]:
    """The shortest of our whole-command times, and that run's peak memory."""
    runs = []
    while len(runs) < REPEATS and sum(seconds for seconds, _ in runs) < 20:
        with tempfile.TemporaryDirectory() as folder:
            runs.append(run_command([*COMMAND, "segment", scan, "-o", Path(folder, "out"), *options]))
    return min(runs)


def brain_api(arguments: Namespace, scratch: Path) -> Iterator[Row]:
    case = cases.whole_brain(arguments.data)
    ours = timed(lambda: segment(case.scan, case.spacing, settings=BRAIN, mask=case.mask), REPEATS)[0]
    peer = ask_peers("brain_speed", arguments)[0]["seconds"]
    yield faster(f"{case.name} through the API, against N4 + Atropos", ours, peer)


def brain_command(arguments: Namespace, scratch: Path) -> Iterator[Row]:
    case = cases.whole_brain(arguments.data)
    scan, mask = (save(scratch / f"{name}.nii.gz", getattr(case, name), case.spacing) for name in ("scan", "mask"))
    ours = segment_command(scan, "--preset", "brain-t1", "--mask", mask)[0]
    peer = run_command([peer_python(arguments.peer_python), peer_methods.__file__, scan, mask, scratch])[0]
    yield faster(f"{case.name} as a whole command, against N4 + Atropos", ours, peer)


def engine_api(arguments: Namespace, scratch: Path) -> Iterator[Row]:
    name, scan, spacing = cases.engine(arguments.data)
    ours = timed(lambda: segment(scan, spacing, settings=PART), REPEATS)[0]
    peer = ask_peers("engine_speed", arguments)[0]["seconds"]
    yield faster(f"{name} through the API, against ten steps of morphological Chan-Vese", ours, peer)


def ct_command(arguments: Namespace, scratch: Path) -> Iterator[Row]:
    name, scan, spacing = cases.large_ct(arguments.data)
    unit = gaussian_pass(scan)
    seconds, peak = segment_command(save(scratch / "ct.nrrd", scan, spacing), "--preset", "ct-body", "--save", "labels")
    measure = f"{name}, whole command, labels only, in Gaussian filters"
    yield Row(measure, f"{seconds:.1f} s", f"{unit:.2f} s", seconds / unit)
    yield Row("its peak memory, bytes a voxel", f"{peak / 1e6:.0f} MB", None, peak / scan.size)


def start_up(arguments: Namespace, scratch: Path) -> Iterator[Row]:
    unit = run_command([sys.executable, "-c", "import numpy, SimpleITK"], 5)[0]
    small = phantoms.shells(size=64, shading=0.2, blur=0.8)
    for name, seconds in (
        ("`--help`", run_command([*COMMAND, "--help"], 5)[0]),
        ("a 64³ volume", segment_command(save(scratch / "small.nrrd", small.scan, small.spacing))[0]),
    ):
        yield Row(f"{name}, in imports of NumPy and SimpleITK", f"{seconds:.2f} s", f"{unit:.2f} s", seconds / unit)


def beside_best(measure: str, ours: float, peers: list[dict], case: str) -> Row:
    best = min((each for each in peers if each["case"] == case), key=lambda each: each["error"])
    peer = f"{best['error']:.3g} ({best['peer']})"
    return Row(f"{case}, {measure}", ours, peer, ours / best["error"])


def print_peers(title: str, peers: list[dict]) -> None:
    rows = []
    for each in peers:
        error = "failed" if each["error"] == 100 else each["error"]  # DIPY labels nothing once a class runs empty
        rows.append((each["case"], each["peer"], error, described(each["settings"])))
    print_table(("Scan", "Peer", "Error", "Settings"), rows, title)


def brain_accuracy(arguments: Namespace, scratch: Path) -> Iterator[Row]:
    peers = ask_peers("brain_accuracy", arguments)
    print_peers("Peers on brains: % mislabelled", peers)
    for case in cases.brains(arguments.data):
        labels = segment(case.scan, case.spacing, settings=BRAIN, mask=case.mask).labels
        yield beside_best("% mislabelled", case.mislabelled(labels), peers, case.name)


def casting_accuracy(arguments: Namespace, scratch: Path) -> Iterator[Row]:
    peers = ask_peers("casting", arguments)
    print_peers("Peers on the casting: mean surface error in voxels", peers)
    for name, part in cases.castings():
        error = cases.surface_error(segment(part.scan, settings=PART).level_set(2), part)
        yield beside_best("surface error in voxels", error, peers, name)


TIMING = (brain_api, brain_command, engine_api, ct_command, start_up)
ROWS = {row.__name__.replace("_", "-"): (row,) for row in (*TIMING, brain_accuracy, casting_accuracy)}
GROUPS = {"timing": TIMING, "accuracy": (brain_accuracy, casting_accuracy)}


def main() -> None:
    options = parser(__doc__)
    add_options(options, [*GROUPS, *ROWS])
    arguments = options.parse_args()
    compileall.compile_dir(ROOT / "HMRFLevelSetLogic", quiet=1)  # as pip does, for us and for the peers
    rows = []
    for name in chosen_rows(options, arguments.only or ",".join(GROUPS), [*GROUPS, *ROWS]):
        for measure in (GROUPS | ROWS)[name]:
            print(f"Measuring {measure.__name__}", file=sys.stderr, flush=True)
            with tempfile.TemporaryDirectory() as scratch:
                rows += measure(arguments, Path(scratch))
    header = ("Measure", "HMRFLevelSet", "Peer", "Ratio")
    print_table(header, rows, f"On {available_cores()} cores")


if __name__ == "__main__":
    main()
