"""Objects with their outlines, and simulated users, who paint them knowing only roughly where they end."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage

from HMRFLevelSetLogic import phantoms

from .common import load

OBJECT, BACKGROUND = 1, 2
Painter = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]


def objects(data: Path | None) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """Name, scan, spacing and outline: from `objects/NAME` and `objects/NAME_outline`, or else phantoms."""
    if data:
        for file in sorted(Path(data, "objects").glob("*_outline.nii.gz")):
            name = file.name.removesuffix("_outline.nii.gz")
            scan, spacing = load(file.parent, name)
            yield name, scan, np.array(spacing), load(file.parent, file.name)[0] > 0
        return
    lobes = phantoms.union(phantoms.ball((32, 30, 26), 12), phantoms.ball((30, 36, 40), 9))
    for noise in (0.2, 0.6, 1.2):
        lump = phantoms.scanned((64,) * 3, [lobes], (40, 100), noise=noise, blur=0.8)
        yield f"lump, {noise:.0%} noise", lump.scan, np.ones(3), lump.truth == 2


def overlap_error(found: np.ndarray, truth: np.ndarray) -> float:
    """1 - Dice."""
    return np.count_nonzero(found != truth) / (np.count_nonzero(found) + np.count_nonzero(truth))


def deepest(region: np.ndarray, spacing: np.ndarray) -> tuple[tuple[int, ...], float]:
    """The voxel furthest inside the region, and how far that is."""
    (box,) = ndimage.find_objects(region.astype(np.uint8))
    depths = ndimage.distance_transform_edt(np.pad(region[box], 1), spacing)
    voxel = np.unravel_index(depths.argmax(), depths.shape)
    return tuple(int(index) - 1 + part.start for index, part in zip(voxel, box, strict=True)), float(depths.max())


def _stroke(section: np.ndarray, spacing: np.ndarray, share: float) -> np.ndarray:
    """The middle `share` of the longest chord through the section's deepest pixel, three pixels wide."""
    centre = np.array(deepest(section, spacing)[0])
    steps = np.arange(-max(section.shape), max(section.shape) + 0.1, 0.5) * spacing.min()
    chords = []
    for angle in np.linspace(0, np.pi, 18, endpoint=False):
        path = np.rint(centre + np.outer(steps, [np.sin(angle), np.cos(angle)]) / spacing).astype(int)
        runs = ndimage.label(ndimage.map_coordinates(section, path.T, order=0))[0]
        chords.append(path[runs == runs[len(runs) // 2]])
    chord = max(chords, key=len)
    spared = int(len(chord) * (1 - share) / 2)
    stroke = np.zeros_like(section)
    stroke[tuple(chord[spared : len(chord) - spared].T)] = True
    return stroke | ndimage.binary_dilation(stroke) & ndimage.binary_erosion(section)


def _ring(section: np.ndarray, spacing: np.ndarray, gap: float, arcs: int, rng: np.random.Generator) -> np.ndarray:
    """About `gap` radii from the section. With `arcs`, only that many open pieces of it, each a sixth of a turn."""
    y, x = ((np.indices(section.shape).T - ndimage.center_of_mass(section)) * spacing).T
    turn = np.arctan2(y, x) + rng.uniform(0, 2 * np.pi)
    radius = np.sqrt(section.sum() * spacing.prod() / np.pi)
    wanted = 2 * spacing.min() + gap * radius * (1 + 0.5 * np.cos(rng.integers(1, 4) * turn))
    within = ndimage.binary_fill_holes(ndimage.distance_transform_edt(~section, spacing) < wanted)
    ring = ndimage.binary_dilation(within, iterations=2) & ~within
    return ring & (turn % (2 * np.pi / arcs) < np.pi / 3) if arcs else ring


def _painter(axes: tuple[int, ...], share: float, gaps: tuple[float, float] | None, arcs: int = 0) -> Painter:
    def paint(truth: np.ndarray, spacing: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        seeds, middle = np.zeros(truth.shape, np.uint8), deepest(truth, spacing)[0]
        gap = rng.uniform(*gaps) if gaps else None
        for axis in axes:
            section, plane = (np.moveaxis(each, axis, 0)[middle[axis]] for each in (truth, seeds))
            plane[_stroke(section, np.delete(spacing, axis), share)] = OBJECT
            if gap:
                plane[_ring(section, np.delete(spacing, axis), gap, arcs, rng)] = BACKGROUND
        return seeds

    return paint


def _on_three_slices(truth: np.ndarray, spacing: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As people paint while they scroll: near each end, and in the middle."""
    seeds = np.zeros(truth.shape, np.uint8)
    for z in np.quantile(np.flatnonzero(truth.any(axis=(1, 2))), [0.15, 0.5, 0.85], method="nearest"):
        seeds[z][_stroke(truth[z], spacing[1:], 0.6)] = OBJECT
        seeds[z][_ring(truth[z], spacing[1:], rng.uniform(0.2, 0.6), 0, rng)] = BACKGROUND
    return seeds


PAINTERS = {
    "rings on three planes": _painter((0, 1, 2), 0.6, (0.1, 0.5)),
    "wide rings on three planes": _painter((0, 1, 2), 0.6, (0.7, 1.2)),
    "open scribbles on three planes": _painter((0, 1, 2), 0.6, (0.2, 0.9), arcs=2),
    "rings on three parallel slices": _on_three_slices,
    "a ring on one plane": _painter((0,), 0.6, (0.1, 0.5)),
    "one scribble beside a stroke": _painter((0,), 0.7, (0.2, 0.6), arcs=1),
    "one stroke": _painter((0,), 0.85, None),
}


def corrected(seeds: np.ndarray, found: np.ndarray, truth: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The strokes and one more, on the axial slice through the deepest error."""
    wrong = {label: each for label, each in ((OBJECT, truth & ~found), (BACKGROUND, found & ~truth)) if each.any()}
    seeds = seeds.copy()
    if wrong:
        (voxel, _), label = max(
            ((deepest(each, spacing), label) for label, each in wrong.items()), key=lambda e: e[0][1]
        )
        seeds[voxel[0]][_stroke(wrong[label][voxel[0]], spacing[1:], 0.6)] = label
    return seeds
