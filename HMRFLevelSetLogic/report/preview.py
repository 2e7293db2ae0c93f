"""Pictures of a result: slices filled with their classes beside the plain scan, labellings compared, and the field."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from ..files.placing import upright
from ..voxels.grid import Grid, Region
from ..voxels.slabs import Computed
from .sheet import COLORS, GREYS, Panel, sheet_png

if TYPE_CHECKING:
    from ..result import Result, TissueClass

Read = Callable[[Region], np.ndarray]
_WIDTH, _LONE_WIDTH = 256, 400  # pixels across one of many panels, and one of a few
_TALLEST = 1.5  # a panel's height, over its width
_SHARES = (1 / 6, 1 / 2, 5 / 6)  # of the object lie before each of the slices along an axis
_SURVEY = 48  # samples along each axis, in which the object is sought
_CT_WINDOW = (-400.0, 700.0)  # Hounsfield units; it keeps fat, soft tissue and bone apart
_OPACITY = 0.6
_HEADROOM = 1.15  # of the window, so that the brightest class is not burnt out
# For the planes across z, y and x of an upright volume: the name, the directions at the top and at the left, and
# whether the rows are flipped to put the head at the top.
_VIEWS = (("Axial", "AR", 1), ("Coronal", "SR", -1), ("Sagittal", "SA", -1))
_FIELD_COLORS = ((0.13, 0.4, 0.75), (0.96, 0.96, 0.96), (0.78, 0.15, 0.15))


class Plane(NamedTuple):
    """One slice, as a radiologist would hang it."""

    grid: Grid
    axis: int  # of the upright volume
    region: Region  # of the same; it skips voxels that the picture has no room for, so that any size is quick
    size: tuple[int, int]  # pixels across and down
    caption: str
    letters: str

    def cut(self, read: Read) -> np.ndarray:
        values = upright(Computed(self.grid.shape, read), self.grid)[0][self.region]
        return values.squeeze(self.axis)[:: _VIEWS[self.axis][2]]

    def resized(self, values: np.ndarray, smooth: bool = True) -> np.ndarray:
        resampling = Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST
        return np.asarray(Image.fromarray(np.ascontiguousarray(values, np.uint8)).resize(self.size, resampling))


def preview_png(result: Result) -> bytes:
    """Three slices along each axis, each plain and filled with its classes, and a legend. A picture has one slice."""
    rows = _planes(result, _SHARES, _WIDTH * (len(_SHARES) if 1 in result.grid.shape else 1))
    scans = [[plane.cut(result.scan_in) for plane in row] for row in rows]
    labels = [[plane.cut(result.labels_in) for plane in row] for row in rows]
    window = _window(result, sum(scans, []), sum(labels, []))
    fills, colors, solid = _fills(result.classes)
    panels: list[list[Panel]] = []
    for row in zip(rows, scans, labels, strict=True):
        panels.append([])
        for plane, scan, classes in zip(*row, strict=True):
            grey = _grey(plane, scan, window)
            filled = fills[_fine_labels(result, plane, classes), grey]
            panels[-1] += [Panel(plane.caption, grey, plane.letters), Panel("", filled)]
    legend = [(_legend_name(each), int(solid[each.label])) for each in result.classes]
    codes = ", ".join(dict.fromkeys(flag.code for flag in result.warnings))
    return sheet_png(panels, colors, legend, codes and f"Warnings: {codes}")


def comparison_png(result: Result, labellings: Mapping[str, np.ndarray]) -> bytes:
    """One plane of the scan, then the same plane of each labelling in the classes' colours, under its caption."""
    plane = _planes(result, [1 / 2], _LONE_WIDTH)[0][0]
    scan, (_, colors, solid) = plane.cut(result.scan_in), _fills(result.classes)
    panels = [Panel("Scan", _grey(plane, scan, _window(result, [scan], [plane.cut(result.labels_in)])))]
    for caption, volume in labellings.items():
        labels = plane.cut(np.reshape(volume, result.grid.shape).__getitem__)
        panels.append(Panel(caption, solid[plane.resized(labels, smooth=False)]))
    return sheet_png([panels], colors)


def field_png(result: Result, field: Read) -> bytes:
    """The bias field on the preview's middle planes: blue where it darkens the scan, red where it brightens it."""
    planes = [row[0] for row in _planes(result, [1 / 2], _LONE_WIDTH)]
    neutral = 0 if result.settings.bias == "additive" else 1
    offsets = [plane.cut(_without_steps(field, result.grid.shape)) - np.float32(neutral) for plane in planes]
    inside = [plane.cut(result.labels_in) > 0 for plane in planes]
    reach = max(float(np.abs(each[where]).max(initial=0.01)) for each, where in zip(offsets, inside, strict=True))
    stops, indices = (-reach, 0, reach), (GREYS, GREYS + COLORS // 2, 255)
    ramp = np.column_stack([np.interp(range(GREYS, 256), indices, part) for part in np.transpose(_FIELD_COLORS)])
    panels = []
    for plane, offset, where in zip(planes, offsets, inside, strict=True):
        shade = plane.resized(np.interp(np.where(where, offset, 0), stops, indices))
        panels.append(Panel(plane.caption, np.where(plane.resized(where, smooth=False), shade, 0)))
    return sheet_png([panels], ramp, [(f"{neutral + stop:.3g}", at) for stop, at in zip(stops, indices, strict=True)])


def _without_steps(read: Read, shape: tuple[int, ...]) -> Read:
    """For what is computed on whole boxes only. It is asked for one slice's part at a time."""

    def stepped(region: Region) -> np.ndarray:
        depths, (rows, columns) = range(shape[0])[region[0]], region[1:]
        box = slice(rows.start, rows.stop), slice(columns.start, columns.stop)
        return np.stack([read((slice(z, z + 1), *box))[0, :: rows.step, :: columns.step].copy() for z in depths])

    return stepped


def _planes(result: Result, shares: Sequence[float], width: int) -> list[list[Plane]]:
    """For each axis, the slices that have these shares of the object before them."""
    labels, grid = upright(Computed(result.grid.shape, result.labels_in), result.grid)
    to_stored = np.linalg.solve(result.grid.index_to_lps, grid.index_to_lps).round().astype(int)[2::-1]
    placed = (result.grid.origin, result.grid.direction) != (Grid.origin, Grid.direction)
    rows = []
    for axis, indices in enumerate(_indices(labels.__getitem__, grid.shape, shares)):
        if 1 in grid.shape and axis != grid.shape.index(1):
            continue
        down, across = np.delete(np.multiply(grid.shape, grid.spacing), axis)
        scale = width / max(across, down / _TALLEST)
        size = max(1, round(across * scale)), max(1, round(down * scale))
        steps = [max(1, n // pixels) for n, pixels in zip(np.delete(grid.shape, axis), size[::-1], strict=True)]
        within = [slice(step // 2, None, step) for step in map(int, steps)]
        name, letters, _ = _VIEWS[axis]
        stored = int(abs(to_stored[:, 2 - axis]).argmax())
        row = []
        for index in indices:
            number = to_stored[stored, 2 - axis] * index + to_stored[stored, 3]
            where = f"{'zyx'[stored]} = {number}" if grid.shape[axis] > 1 else ""
            region = (*within[:axis], slice(index, index + 1), *within[axis:])
            row.append(
                Plane(result.grid, axis, region, size, f"{name}  {where}" if placed else where, letters * placed)
            )
        rows.append(row)
    return rows


def _indices(labels: Read, shape: tuple[int, ...], shares: Sequence[float]) -> list[list[int]]:
    """The object is what is segmented, less the class that fills the corners. Without one, it is the whole scan."""
    steps = [-(-size // _SURVEY) for size in shape]
    sample = labels(tuple(slice(step // 2, None, step) for step in steps))
    background = np.bincount(sample[:, [0, 0, -1, -1], [0, -1, 0, -1]].ravel()).argmax()
    found = (sample != background) & (sample > 0)
    found |= not found.any()
    counts = (np.cumsum(found.sum(axis=others)) for others in ((1, 2), (0, 2), (0, 1)))
    return [
        sorted({step // 2 + step * int(np.searchsorted(count, share * count[-1])) for share in shares})
        for count, step in zip(counts, steps, strict=True)
    ]


def _window(result: Result, scans: Sequence[np.ndarray], labels: Sequence[np.ndarray]) -> tuple[float, float]:
    """It reaches below the classes, since what they missed must show, but not down to the padding."""
    if result.settings.anatomy == "ct-body":
        return _CT_WINDOW
    values, classes = (np.concatenate([each.ravel()[::7] for each in planes]) for planes in (scans, labels))
    inside = values[np.isfinite(values) & (classes > 0)].astype(float)
    values = values[np.isfinite(values)].astype(float)
    if not len(inside):
        inside = values if len(values) else np.zeros(1)
    low, high = np.quantile(inside, (0.005, 0.995))
    if len(above_padding := values[values > values.min(initial=np.inf)]):
        low = min(low, np.quantile(above_padding, 0.02))
    if high == low:
        low, high = values.min(initial=low), values.max(initial=high)
    return float(low), float(low + _HEADROOM * (high - low or 1))


def _grey(plane: Plane, scan: np.ndarray, window: tuple[float, float]) -> np.ndarray:
    low, high = window
    shade = np.nan_to_num((scan.astype(float).clip(low, high) - low) * (255 / (high - low)))
    return plane.resized(shade) // (256 // GREYS)


def _fine_labels(result: Result, plane: Plane, labels: np.ndarray) -> np.ndarray:
    """Labels at the picture's resolution. Where a voxel takes several pixels, boundaries lie as in the level set."""
    if max(np.divide(plane.size[::-1], labels.shape)) < 2:
        return plane.resized(labels, smooth=False)
    depth = plane.cut(result.depth_in)
    depth = np.where(depth > 0, depth, 255)  # outside the mask
    present = np.flatnonzero(np.bincount(labels.ravel()))
    fine = plane.resized(labels, smooth=False).copy()
    deepest = np.zeros_like(fine)
    for label in present:
        inside = plane.resized(np.where(labels == label, depth, 0))
        fine[inside > deepest] = label
        np.maximum(deepest, inside, out=deepest)
    return fine


def _fills(classes: Sequence[TissueClass]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The palette's index for each label over each grey, its colours, and its index for each label by itself."""
    shades = min(GREYS, COLORS // max(len(classes), 1) - 1)
    # What is in no class is dimmed, or bone that was missed would look like the ivory of bone that was found.
    fills, solid = np.tile(np.arange(GREYS, dtype=np.uint8) // 2, (256, 1)), np.zeros(256, np.uint8)
    colors: list[Sequence[float]] = []
    for each in classes:
        solid[each.label] = GREYS + len(colors)
        fills[each.label] = GREYS + len(colors) + 1 + np.arange(GREYS) * shades // GREYS
        beneath = (np.arange(shades)[:, None] + 0.5) / shades
        colors += [each.color, *(_OPACITY * np.array(each.color) + (1 - _OPACITY) * beneath)]
    return fills, np.reshape(colors, (-1, 3)), solid


def _legend_name(tissue: TissueClass) -> str:
    return tissue.name if tissue.name == f"class {tissue.label}" else f"{tissue.label} {tissue.name}"
