"""Choudhry and Kapoor's experiments. Their picture is not published, so `phantoms.shapes` stands in.

Its rivals are played by their closest counterparts on our own level set; these are not reproductions.
"""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Callable

import numpy as np
from scipy import ndimage

from HMRFLevelSetLogic import Result, Settings, phantoms, segment
from HMRFLevelSetLogic.settings import PARAMETERS

from .cases import brains
from .common import print_table
from .papers_figures import Panel, draw_curves, draw_panels

COMPARED = {
    "`lic`": {"method": "lic"},  # for C. Li et al. 2011
    "Local fuzzy clustering": {"method": "fuzzy", "length_weight": 0, "band_width": 0},  # for Cui et al. 2013
    "Additive field": {"method": "lic", "bias": "additive"},  # for Chen et al. 2009
    "Fuzzy c-means start": {"method": "lic", "start": "fuzzy-c-means"},  # for B. N. Li et al. 2011
    "`fuzzy`": {"method": "fuzzy"},
    "`chan-vese`": {"method": "chan-vese"},
    "`hmrf`": {"method": "hmrf"},
    "`two-stage`": {},
}
# The variance of the noise, and the accuracy that Table 1 gives for the paper's own method.
PUBLISHED = {0.0: 99.85, 0.02: 98.23, 0.04: 96.28, 0.06: 94.76, 0.08: 93.42, 0.1: 92.38}
STARTS = {"inside": (66, 188), "across": (66, 148), "outside": (128, 128)}  # centres of squares, y and x
DRAWS = 2  # of each noise

_CLEAN = phantoms.shapes(0)
Noise = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def _gaussian(variance: float) -> Noise:
    return lambda clean, random: clean + random.normal(0, variance**0.5, clean.shape)


def _blurred(clean: np.ndarray, random: np.random.Generator) -> np.ndarray:
    grain = ndimage.gaussian_filter(random.normal(size=clean.shape), 1)
    return clean + grain * (0.02**0.5 / grain.std())


NOISES: dict[str, Noise] = {
    "Gaussian": _gaussian(0.06),
    "Salt and pepper": lambda clean, random: np.where(
        random.random(clean.shape) < 0.3, random.integers(2, size=clean.shape), clean
    ),
    "Poisson": lambda clean, random: random.poisson(8 * clean) / 8,
    "Speckle": lambda clean, random: clean * (1 + random.uniform(-0.8, 0.8, clean.shape)),
    "Blurred": _blurred,
}


def _pictures(noise: Noise) -> list[np.ndarray]:
    return [noise(_CLEAN.scan, np.random.default_rng(seed)).astype(np.float32) for seed in range(DRAWS)]


def _run(picture: np.ndarray, changes: dict) -> Result:
    return segment(picture, settings=Settings(classes=2, **changes))


def _labels(pictures: list[np.ndarray], changes: dict) -> np.ndarray:
    return np.array([_run(picture, changes).labels for picture in pictures])


def _accuracy(labels: np.ndarray) -> float:
    """Equation 60 in per cent, of one draw or several."""
    return 100 * float(np.mean(labels == _CLEAN.truth))


def _per_cent(values: list[float]) -> list[str]:
    return [f"{value:.2f}" for value in values]


def table_rows(arguments: argparse.Namespace) -> None:
    pictures = {variance: _pictures(_gaussian(variance))[: DRAWS if variance else 1] for variance in PUBLISHED}
    table = {
        name: [_accuracy(_labels(each, changes)) for each in pictures.values()] for name, changes in COMPARED.items()
    }
    table["Choudhry and Kapoor, on their own picture"] = list(PUBLISHED.values())
    rows = [(name, *_per_cent(values)) for name, values in table.items()]
    print_table(("Method", *(f"{each:g}" for each in PUBLISHED)), rows, "B, table 1: accuracy in %, by noise variance")
    curves = {name: (list(PUBLISHED), values) for name, values in table.items()}
    draw_curves(arguments.out, "table", curves, "o", xlabel="Variance of the noise", ylabel="Accuracy, %")
    picture = pictures[0.02][0]
    panels = [Panel(name, picture, _run(picture, changes).labels) for name, changes in COMPARED.items()]
    draw_panels(arguments.out, "shapes", [panels[:4], panels[4:]])


def precision_recall(score: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Equations 61 and 62 at every threshold on the score, from the highest down."""
    rank = np.unique(-score.ravel(), return_inverse=True)[1]
    hits, chosen = np.bincount(rank, truth.ravel()).cumsum(), np.bincount(rank).cumsum()
    return hits / chosen, hits / hits[-1]


def curve_rows(arguments: argparse.Namespace) -> None:
    pictures = _pictures(_gaussian(0.02))
    truth = np.array([_CLEAN.truth == 2] * DRAWS)
    curves, rows = {}, []
    for name, changes in COMPARED.items():
        level = np.array([_run(picture, changes).level_set(2) for picture in pictures])
        precision, recall = precision_recall(level, truth)
        curves[name], hits = (recall, precision), np.sum(truth & (level > 0))
        area = np.diff(recall, prepend=0) @ precision
        rows.append((name, *_per_cent([100 * hits / np.sum(level > 0), 100 * hits / truth.sum(), 100 * area])))
    header = ("Method", "Precision, %", "Recall, %", "Average precision, %")
    print_table(header, rows, "B, figure 10: thresholds on the level set, at a noise variance of 0.02")
    limits = {"xlim": (0.9, 1.001), "ylim": (0.9, 1.001)}
    draw_curves(arguments.out, "curves", curves, xlabel="Recall", ylabel="Precision", **limits)


def brain_rows(arguments: argparse.Namespace) -> None:
    *_, case = brains(arguments.data)
    z, rows = len(case.scan) // 2, []
    scan, mask = (case.scan * case.mask)[z, ::-1], case.mask[z, ::-1]
    deep_white = ndimage.minimum_filter(case.truth == 3, 5)
    outlines, fields = [Panel("Truth", scan, case.truth[z, ::-1])], [Panel("Scan", scan)]
    for name, changes in COMPARED.items():
        settings = Settings.preset("brain-t1", **changes)
        result = segment(case.scan, case.spacing, settings=settings, mask=case.mask)
        flat = segment(case.scan[z], case.spacing[1:], settings=settings, mask=case.mask[z])
        # The noise is averaged out first, or it would hide what is left of the shading.
        white = ndimage.uniform_filter(result.corrected, 5)[deep_white]
        in_plane = case._replace(truth=case.truth[z], mask=case.mask[z]).mislabelled(flat.labels)
        rows.append((name, case.mislabelled(result.labels), in_plane, 100 * white.std() / white.mean()))
        outlines.append(Panel(name, scan, result.labels[z, ::-1]))
        field = np.ones(scan.shape) if result.bias is None else result.bias[z, ::-1]
        limits = None if result.settings.bias == "additive" else (0.75, 1.25)
        fields.append(
            Panel("Field" if result.bias is not None else "No field", np.where(mask, field, np.nan), None, limits)
        )
    header = ("Method", "Mislabelled, %", "Middle slice alone, %", "Spread of corrected white matter, %")
    print_table(header, rows, f"B, figures 5 to 7: {case.name}")
    draw_panels(arguments.out, "brain", [outlines[:5], fields[:5], outlines[5:], fields[5:]])


def start_rows(arguments: argparse.Namespace) -> None:
    picture, starts = _pictures(_gaussian(0.02))[0], []
    for y, x in STARTS.values():
        starts.append(np.ones(picture.shape, np.uint8))
        starts[-1][y - 10 : y + 10, x - 10 : x + 10] = 2
    rows, panels = [], [[Panel(f"Start {where}", picture, start)] for where, start in zip(STARTS, starts, strict=True)]
    for method in PARAMETERS["start"].methods:
        ends = [
            segment(picture, start=start, settings=Settings(method=method, band_width=0)).labels for start in starts
        ]
        apart = max(np.mean(a != b) for a, b in itertools.combinations(ends, 2))
        rows.append((f"`{method}`", *_per_cent([*map(_accuracy, ends), 100 * apart])))
        for line, end in zip(panels, ends, strict=True):
            line.append(Panel(method, picture, end))
    header = ("Method", *map(str.capitalize, STARTS), "Ends differ by, at most")
    print_table(header, rows, "B, figure 3: accuracy in % from three starts, evolving the whole picture")
    draw_panels(arguments.out, "starts", panels)


def filter_rows(arguments: argparse.Namespace) -> None:
    filters = {kind: {"spatial_filter": kind} for kind in PARAMETERS["spatial_filter"].choices}
    filters = {name: {"method": "fuzzy"} | each for name, each in (filters | {"none": {"spatial_power": 0}}).items()}
    pictures = {name: _pictures(noise) for name, noise in NOISES.items()}

    others = {name: COMPARED[name] for name in ("`lic`", "`two-stage`")}
    unsmoothed = {name: each | {"length_weight": 0} for name, each in filters.items()}
    for figure, title, columns in (
        ("filters", "at its defaults, beside two other methods", filters | others),
        ("filters-no-length", "without the length term", unsmoothed),
    ):
        rows, panels = [], []
        for noise, drawn in pictures.items():
            found = {name: _labels(drawn, each) for name, each in columns.items()}
            rows.append((noise, *_per_cent([_accuracy(labels) for labels in found.values()])))
            panels.append([Panel(f"{noise}, {name}", drawn[0], labels[0]) for name, labels in found.items()])
        print_table(("Noise", *columns), rows, f"B, section 3.6: accuracy in % by spatial filter, `fuzzy` {title}")
        draw_panels(arguments.out, figure, panels)
