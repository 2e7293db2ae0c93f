"""What the benchmarks share: the real scans, timing and Markdown tables. It needs only NumPy, SciPy and SimpleITK."""

from __future__ import annotations

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

COMMAND = (sys.executable, "-c", "import sys; from HMRFLevelSetLogic.cli.main import main; sys.exit(main())")
BRAINWEB = {
    "BrainWeb 3%/20%": "brainweb_t1_pn3_rf20.nii.gz",
    "BrainWeb 9%/40% (derived)": "brainweb_t1_pn9_rf40_derived.nii.gz",
}
_Value = TypeVar("_Value")


class Case(NamedTuple):
    name: str
    scan: np.ndarray
    truth: np.ndarray
    spacing: tuple[float, ...]
    mask: np.ndarray

    def mislabelled(self, labels: np.ndarray) -> float:
        """Per cent of the mask."""
        return 100 * float(np.mean(labels[self.mask] != self.truth[self.mask]))


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("--data", type=Path, metavar="FOLDER", help="the real scans; phantoms stand in without it")
    return options


def chosen_rows(options: argparse.ArgumentParser, only: str | None, rows: list[str]) -> list[str]:
    chosen = [name.strip() for name in only.lower().split(",")] if only else rows
    if unknown := set(chosen) - set(rows):
        options.error(f"there is no row {', '.join(sorted(unknown))}; choose from {','.join(rows)}")
    return chosen


def load(folder: Path, name: str) -> tuple[np.ndarray, tuple[float, ...]]:
    """A scan and its spacing, both z, y, x. A name without a suffix means .nii.gz."""
    image = sitk.ReadImage(str(Path(folder, name if "." in name else f"{name}.nii.gz")))
    return sitk.GetArrayFromImage(image), image.GetSpacing()[::-1]


def brainweb(folder: Path, name: str) -> Case:
    """A 1 mm BrainWeb scan, by file name or key of `BRAINWEB`, inside the true brain. Glial matter counts as grey."""
    scan, spacing = load(folder, BRAINWEB.get(name, name))
    tissues = load(folder, "brainweb_truth_crisp")[0]
    truth = np.where(tissues == 8, 2, tissues * (tissues <= 3)).astype(np.uint8)
    return Case(name, scan, truth, spacing, truth > 0)


def save(path: Path, array: np.ndarray, spacing: Sequence[float]) -> Path:
    image = sitk.GetImageFromArray(array.astype(np.uint8) if array.dtype == bool else array)
    image.SetSpacing(tuple(spacing)[::-1])
    sitk.WriteImage(image, str(path))
    return path


def timed(
    call: Callable[[], _Value], repeats: int = 1, clock: Callable[[], float] = time.perf_counter
) -> tuple[float, _Value]:
    """The shortest time in seconds, and what the call returned."""
    times = []
    for _ in range(repeats):
        start = clock()
        value = call()
        times.append(clock() - start)
    return min(times), value


def gaussian_pass(volume: np.ndarray, repeats: int = 3, clock: Callable[[], float] = time.perf_counter) -> float:
    """The unit of speed: seconds for `scipy.ndimage.gaussian_filter(volume, 1)`."""
    return timed(lambda: ndimage.gaussian_filter(volume, 1), repeats, clock)[0]


# A child's peak memory starts from its parent's, so a small process starts the command and reports on it.
_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def run_command(words: Iterable[object], repeats: int = 1) -> tuple[float, int]:
    """The shortest time of a whole process in seconds, and its peak resident memory in bytes. Linux and macOS."""
    command, runs = [str(word) for word in words], []
    for _ in range(repeats):
        done = subprocess.run([sys.executable, "-S", "-c", _METER, *command], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
        seconds, peak = done.stdout.split()
        runs.append((float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024)))
    return min(runs)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """Prints each row as it arrives, with numbers to three significant digits."""
    print(f"\n### {title}\n" if title else "")
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header), flush=True)
    for row in rows:
        print("| " + " | ".join(map(_cell, row)) + " |", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if abs(value) >= 999.5 else f"{value:.3g}"
    return "" if value is None else str(value)
