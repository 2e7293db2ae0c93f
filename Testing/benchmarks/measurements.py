"""How true the measurements are: tissue fractions, gauges beside ISO-50, pores, and the time that each output takes.

python -m Testing.benchmarks.measurements [--data FOLDER] [--only ROWS]
"""

from __future__ import annotations

import tempfile
from argparse import Namespace
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from vtkmodules.vtkFiltersCore import vtkDecimatePro

from HMRFLevelSetLogic import (
    Morphometry,
    Result,
    Settings,
    evaluate,
    find_pores,
    preview_png,
    report_html,
    segment,
    surface,
    write_points,
    write_surface,
)
from HMRFLevelSetLogic.phantoms import Distance, ball, box, intersection, plate, rod, scanned, union, without

from . import cases
from .common import chosen_rows, parser, print_table, timed
from .iso50 import crossings, iso50
from .peer_environment import add_options, ask_peers, described

SIZES = (2, 3, 4, 6, 10, 20, 40)  # diameters and thicknesses, in voxels
PLACES = ((34.3, 92.6), (98.2, 38.7), (86.6, 50.1), (72.4, 66.8), (52.7, 88.2), (88.1, 86.4), (44.5, 44.2))
AIR, MATERIAL = 20, 200
PART = Settings.preset("industrial-ct", classes=2)


class Gauge(NamedTuple):
    """One part with a feature of each size. It is judged inside `judged`, away from the features' ends."""

    name: str
    shape: tuple[int, int, int]
    part: Distance
    features: list[Distance]
    judged: Distance


def gauges() -> Iterator[Gauge]:
    # Nothing is centred on a voxel or aligned with the grid.
    balls = [ball((31.2 + 0.17 * k, *PLACES[k]), size / 2) for k, size in enumerate(SIZES)]
    yield Gauge("spheres", (64, 128, 128), union(*balls), balls, box((32, 64, 64), (64, 128, 128)))

    bores = [rod((32, *place), (1, 0.04, 0.07), size / 2) for place, size in zip(PLACES, SIZES, strict=True)]
    disc = intersection(rod((0, 63.7, 63.2), (1, 0, 0), 58), plate((31.7, 0, 0), (1, 0, 0), 50))
    yield Gauge("bores", (64, 128, 128), without(disc, *bores), bores, box((32, 64, 64), (40, 128, 128)))

    middles = (100.3, 62.6, 89.2, 74.7, 114.4, 137.8, 33.1)
    walls = [plate((32, 48, x), (0.05, 0.08, 1), size) for x, size in zip(middles, SIZES, strict=True)]
    cut = intersection(union(*walls), box((31.7, 47.6, 80), (50, 80, 200)))
    yield Gauge("walls", (64, 96, 160), cut, walls, box((32, 48, 80), (40, 70, 200)))


def deviations(points: np.ndarray, gauge: Gauge) -> list[np.ndarray]:
    """For each feature, the signed distances of the surface points within two voxels of it."""
    points = points[gauge.judged(*points.T) < 0]
    distances = (feature(*points.T) for feature in gauge.features)
    return [each[np.abs(each) < 2] for each in distances]


def size_error(distances: np.ndarray) -> float | None:
    return round(2 * float(distances.mean()), 3) + 0.0 if len(distances) else None


def rms(distances: list[np.ndarray]) -> float:
    return round(float(np.sqrt(np.mean(np.concatenate(distances) ** 2))), 3)


def gauge_rows(arguments: Namespace) -> None:
    def ours(scan: np.ndarray, gauge: Gauge, **changes: float) -> list[np.ndarray]:
        return deviations(surface(segment(scan, settings=PART.replace(**changes)), 2).vertices[:, ::-1], gauge)

    rows, smoothing = [], []
    for (noise, cupping), gauge in product(((0.02, 0.1), (0.02, 0.35), (0.1, 0.1)), gauges()):
        scan = scanned(gauge.shape, [gauge.part], (AIR, MATERIAL), noise=noise, cupping=cupping).scan
        case = (f"{noise:.0%}, {cupping:.0%}", gauge.name)
        found = ours(scan, gauge)
        peers = {blur: deviations(crossings(iso50(scan, blur)), gauge) for blur in (0, 0.4, 0.6, 0.8, 1)}
        blur = min(peers, key=lambda each: rms(peers[each]))
        for method, each in (("HMRFLevelSet", found), (f"ISO-50, smoothed by {blur}", peers[blur])):
            rows.append(
                (*case, method, rms(each), rms(each[-2:]), *("lost" if e is None else e for e in map(size_error, each)))
            )
        pairs = zip(SIZES, map(size_error, found), map(size_error, ours(scan, gauge, length_weight=0)), strict=True)
        smoothing.append((*case, *("lost" if None in (a, b) else round(a - b, 3) for size, a, b in pairs if size >= 6)))
    first = ("Noise, cupping", "Gauge")
    print_table(
        (*first, "Method", "RMS", "RMS, 20 and 40", *map(str, SIZES)),
        rows,
        "Surface error, and error of each size, in voxels",
    )
    print_table((*first, *(str(size) for size in SIZES if size >= 6)), smoothing, "What smoothing adds to each size")


def pore_rows(arguments: Namespace) -> None:
    block = box((47.3, 47.8, 47.5), (84, 84, 84), rounding=8)
    random = np.random.default_rng(2)
    centres = np.array(list(product((23, 48, 72), repeat=3))) + random.uniform(-3, 3, (27, 3))

    def row(name: str, radii: np.ndarray, noise: float) -> tuple:
        pores = [ball(centre, radius) for centre, radius in zip(centres.tolist(), radii.tolist(), strict=False)]
        part = without(block, *pores) if pores else block
        scan = scanned((96,) * 3, [part], (AIR, MATERIAL), noise=noise, cupping=0.1).scan
        found = find_pores(segment(scan, settings=PART))
        places = np.reshape([(each.z_mm, each.y_mm, each.x_mm) for each in found.pores], (-1, 3))
        hits = sum(bool((pore(*places.T) < 0).any()) for pore in pores)
        error = round(100 * (found.pore_volume_mm3 / np.sum(4 / 3 * np.pi * radii**3) - 1), 1) if pores else None
        return name, f"{noise:.0%}", len(pores), hits, len(found.pores) - hits, error

    parts = {
        "radii 2 to 5": random.permutation(np.linspace(2, 5, 27)),
        "radius 2": np.full(27, 2.0),
        "solid": np.ones(0),
    }
    rows = (row(*part, noise) for part, noise in product(parts.items(), (0.02, 0.1, 0.2)))
    print_table(("Part", "Noise", "Pores", "Found", "False", "Total volume error, %"), rows, "Pores")


def fraction_rows(arguments: Namespace) -> None:
    case, true = cases.fuzzy_brain(arguments.data)
    result = segment(case.scan, case.spacing, settings=Settings.preset("brain-t1"), mask=case.mask)

    def rows() -> Iterator[tuple]:
        for name, read in (("fractions", result.fraction), ("posteriors", result.probability)):
            errors = cases.fraction_errors(np.stack([read(label) for label in (1, 2, 3)]), true, case.mask)
            yield f"HMRFLevelSet, {name}", *errors, "defaults"
        for peer in ask_peers("fractions", arguments):
            yield f"{peer['peer']}, posteriors", *peer["errors"], described(peer["settings"])

    header = ("Method", "RMS error", "CSF volume, %", "Grey, %", "White, %", "Settings")
    print_table(header, rows(), f"Tissue fractions: {case.name}")


def speed_rows(arguments: Namespace) -> None:
    name, scan, spacing = cases.engine(arguments.data)
    unit, result = timed(lambda: segment(scan, spacing, settings=PART), 3)
    thresholded = (iso50(scan, 0) > 0) + np.uint8(1)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def surfaces(result: Result, suffix: str) -> list[bool]:
            return [write_surface(folder / f"surface{suffix}", result, each.label) for each in result.classes]

        outputs = {
            "surfaces of both classes, PLY": lambda: surfaces(result, ".ply"),
            "surfaces of both classes, STL": lambda: surfaces(result, ".stl"),
            "points of the part": lambda: write_points(folder / "points.ply", result, 2),
            "pores": lambda: find_pores(result),
            "morphometry of the part": lambda: Morphometry(result).measures(2),
            "scores against a threshold": lambda: evaluate(result.labels, thresholded, spacing),
            "preview": lambda: preview_png(result),
            "report": lambda: report_html(result),
        }
        times = {"segmenting": unit} | {output: timed(make, 3)[0] for output, make in outputs.items()}
    rows = [(output, seconds, seconds / unit) for output, seconds in times.items()]
    print_table(("Step", "Seconds", "Over segmenting"), rows, f"Time: {name}")

    full = surface(result, 2)

    def decimated(voxels: float) -> tuple:
        seconds, mesh = timed(lambda: surface(result, 2, tolerance=voxels * min(spacing), threads=1))
        peer = vtkDecimatePro()
        peer.SetInputData(full.to_vtk())
        peer.SetTargetReduction(1 - len(mesh.triangles) / len(full.triangles))
        peer.PreserveTopologyOn()
        return voxels, len(mesh.triangles), seconds, timed(peer.Update)[0] / seconds

    header = ("Tolerance, voxels", "Triangles", "Seconds, one core", "vtkDecimatePro to that count, over ours")
    print_table(header, map(decimated, (0.1, 0.25, 0.5)), f"Decimation: {name}, {len(full.triangles):,} triangles")


ROWS = {"fractions": fraction_rows, "gauges": gauge_rows, "pores": pore_rows, "speed": speed_rows}


def main() -> None:
    options = parser(__doc__)
    add_options(options, list(ROWS))
    arguments = options.parse_args()
    for name in chosen_rows(options, arguments.only, list(ROWS)):
        ROWS[name](arguments)


if __name__ == "__main__":
    main()
