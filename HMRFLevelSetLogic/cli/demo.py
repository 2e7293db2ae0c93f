"""`hmrf-levelset demo`."""

from __future__ import annotations

import time
from argparse import Namespace

import numpy as np

from .. import phantoms
from ..engine.pipeline import segment
from ..errors import InputError
from ..files.staging import whole_file
from ..report.preview import comparison_png
from ..settings import Settings
from .terminal import print_table, progress_bar


def run(arguments: Namespace) -> int:
    phantom = phantoms.demo()
    started = time.perf_counter()
    with progress_bar() as progress:
        result = segment(phantom.scan, phantom.spacing, settings=Settings(classes=phantom.classes), progress=progress)
    seconds = time.perf_counter() - started
    labellings = {"Best plain threshold": best_thresholding(phantom.scan, phantom.truth), "HMRFLevelSet": result.labels}
    errors = {name: 100 * float(np.mean(labels != phantom.truth)) for name, labels in labellings.items()}
    picture = arguments.output
    if picture.suffix.lower() != ".png":  # a folder, as with the other commands
        picture /= "hmrf-levelset-demo.png"
    drawn = comparison_png(result, {f"{name}: {errors[name]:.2f}% wrong": each for name, each in labellings.items()})
    with whole_file(picture) as temporary:
        if picture.exists() and not arguments.overwrite and picture.read_bytes() != drawn:
            raise InputError(f"{picture} exists. Choose another name with -o, or add --overwrite to replace it")
        picture.parent.mkdir(parents=True, exist_ok=True)
        temporary.write_bytes(drawn)
    size = " × ".join(map(str, phantom.scan.shape[::-1]))
    print(f"Segmented a shaded, noisy phantom of {size} voxels in {seconds:.1f} s.")
    print_table(["method", "% of voxels wrong"], ([name, round(error, 2)] for name, error in errors.items()))
    print(f"The picture is {picture}.")
    return 0


def best_thresholding(scan: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The thresholds that make the fewest errors, found with the truth in hand by dynamic programming."""
    edges = np.histogram_bin_edges(scan, 256)
    hits = np.array([np.histogram(scan[truth == label], edges)[0] for label in range(1, truth.max() + 1)])
    best = np.zeros_like(hits)  # the most voxels right up to this bin, if the bin gets this class
    for index in range(hits.shape[1]):
        best[:, index] = hits[:, index] + np.maximum.accumulate(best[:, index - 1])
    classes = [len(hits) - 1]
    for column in best.T[::-1]:
        classes.append(int(column[: classes[-1] + 1].argmax()))
    return (1 + np.array(classes[:0:-1], np.uint8))[np.digitize(scan, edges[1:-1])]
