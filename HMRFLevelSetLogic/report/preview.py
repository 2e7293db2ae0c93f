"""Pictures of a result: three planes with outlines, and labellings side by side."""

from __future__ import annotations

import io
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..voxels import slabs
from ..voxels.grid import Grid, Region

if TYPE_CHECKING:
    from ..result import Result, TissueClass

_SIDE = 400  # pixels along the scan's longest side
_GAP = 10
_LINE = 22
_BACKGROUND, _INK = (18, 18, 20), (232, 232, 232)
_CT_WINDOW = (-400.0, 700.0)  # Hounsfield units; it keeps fat, soft tissue and bone apart
_TINT = 0.16
_TOWARDS = ("RL", "AP", "IS")  # the letters at the low and the high end of each LPS axis


class Plane(NamedTuple):
    """One slice of the grid, and how to turn it for display."""

    regions: list[Region]  # a slab at a time, since a volume on disk may be read in whole slices
    axes: tuple[int, int, int]  # the array's axes in the order: through the plane, downwards, rightwards
    steps: tuple[int, int]  # -1 flips the rows or the columns
    size: tuple[int, int]  # pixels across and down
    caption: str
    letters: str  # the anatomical directions at the top and at the left, where the grid tells them

    def cut(self, read: Callable[[Region], np.ndarray]) -> np.ndarray:
        values = np.concatenate([read(region).copy() for region in self.regions])
        return values.transpose(self.axes)[0, :: self.steps[0], :: self.steps[1]]

    def enlarged(self, values: np.ndarray, smooth: bool = True) -> np.ndarray:
        resampling = Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST
        return np.asarray(Image.fromarray(np.ascontiguousarray(values)).resize(self.size, resampling))


def preview_png(result: Result) -> bytes:
    """Three planes of the scan with each class's outline, and a legend. A picture has one plane."""
    planes = _planes(result)
    scans = [plane.cut(result.scan_in) for plane in planes]
    labels = [plane.cut(result.labels_in) for plane in planes]
    window = _CT_WINDOW if result.settings.anatomy == "ct-body" else _window(scans, labels)
    panels = []
    for plane, scan, classes in zip(planes, scans, labels, strict=True):
        pixels = _outlined(_grey(plane, scan, window), _fine_labels(result, plane, classes), result.classes)
        panels.append((plane.caption, _lettered(pixels, plane.letters)))
    return _sheet_png(panels, [(_legend_entry(each), each.color) for each in result.classes])


def comparison_png(result: Result, labellings: Mapping[str, np.ndarray]) -> bytes:
    """One plane of the scan, then the same plane of each labelling in the classes' colours, under its caption."""
    plane = _planes(result)[0]
    scan = plane.cut(result.scan_in)
    panels = [("Scan", _grey(plane, scan, _window([scan], [plane.cut(result.labels_in)])))]
    for caption, volume in labellings.items():
        labels = plane.cut(np.reshape(volume, result.grid.shape).__getitem__).astype(np.uint8)
        panels.append((caption, _palette(result.classes)[plane.enlarged(labels, smooth=False)]))
    return _sheet_png(panels)


def field_png(result: Result, field: Callable[[Region], np.ndarray]) -> bytes:
    """The bias field on the preview's planes: blue where it darkens the scan, red where it brightens it."""
    planes = _planes(result)
    neutral = 0 if result.settings.bias == "additive" else 1
    offsets = [plane.cut(field) - np.float32(neutral) for plane in planes]
    inside = [plane.cut(result.labels_in) > 0 for plane in planes]
    reach = max(float(np.abs(each[where]).max(initial=0.01)) for each, where in zip(offsets, inside, strict=True))
    stops, colors = (-reach, 0, reach), ((0.13, 0.4, 0.75), (0.96, 0.96, 0.96), (0.78, 0.15, 0.15))
    ramp = np.column_stack([np.interp(range(256), (0, 127.5, 255), part) for part in np.transpose(colors)])
    panels = []
    for plane, offset, where in zip(planes, offsets, inside, strict=True):
        shade = np.interp(np.where(where, offset, 0), (-reach, reach), (0, 255)).astype(np.uint8)
        pixels = (255 * ramp).astype(np.uint8)[plane.enlarged(shade)]
        pixels[~plane.enlarged(where, smooth=False)] = 0
        panels.append((plane.caption, pixels))
    return _sheet_png(panels, [(f"{neutral + stop:.3g}", color) for stop, color in zip(stops, colors, strict=True)])


def _planes(result: Result) -> list[Plane]:
    """Axial, coronal and sagittal planes through the middle of the object, as a radiologist would hang them."""
    grid = result.grid
    # For L, P and S in turn: the array's axis that runs most nearly along it, and whether it runs backwards.
    cosines = np.reshape(grid.direction, (3, 3))[:, ::-1]
    left = np.abs(cosines)
    axis_of, sign_of = [0] * 3, [1] * 3
    for _ in range(3):
        world, axis = divmod(int(left.argmax()), 3)
        axis_of[world], sign_of[world] = axis, 1 if cosines[world, axis] > 0 else -1
        left[world, :] = left[:, axis] = -1

    placed = (grid.origin, grid.direction) != (Grid.origin, Grid.direction)
    extents = np.multiply(grid.shape, grid.spacing)
    scale = _SIDE / max(extent for extent, n in zip(extents, grid.shape, strict=True) if n > 1)
    centre = _centre(result)
    thickness = max(2, slabs.SLAB_VOXELS // (grid.shape[1] * grid.shape[2]))
    runs = [slice(z, z + thickness) for z in range(0, grid.shape[0], thickness)]
    planes = []
    for name, through, down, right in (("Axial", 2, 1, 0), ("Coronal", 1, 2, 0), ("Sagittal", 0, 2, 1)):
        axes = axis_of[through], axis_of[down], axis_of[right]
        if grid.shape.count(1) and grid.shape[axes[0]] > 1:
            continue
        index = centre[axes[0]]
        depths, rows, columns = (slice(index, index + 1) if axis == axes[0] else slice(None) for axis in range(3))
        where = f"{'zyx'[axes[0]]} = {index}" if grid.shape[axes[0]] > 1 else ""
        planes.append(
            Plane(
                [(z, rows, columns) for z in (runs if axes[0] else [depths])],
                axes,
                (-sign_of[down] if down == 2 else sign_of[down], sign_of[right]),
                (max(1, round(extents[axes[2]] * scale)), max(1, round(extents[axes[1]] * scale))),
                f"{name}  {where}" if placed else where,
                _TOWARDS[down][down == 2] + _TOWARDS[right][0] if placed else "",
            )
        )
    return planes


def _centre(result: Result) -> list[int]:
    """Where the object is, judged on a few slices: the segmented voxels, less the class that fills the corners."""
    depth, height, width = result.grid.shape
    step = max(1, max(height, width) // 128)
    # Slices without a boundary cannot show the object, so look ever closer until some have one.
    for stride in (max(1, depth // 16), max(1, depth // 128), 1):
        slices = range(stride // 2, depth, stride)
        labels = np.stack([result.labels_in(np.s_[z : z + 1, :, :])[0, ::step, ::step].copy() for z in slices])
        background = np.bincount(labels[:, [0, 0, -1, -1], [0, -1, 0, -1]].ravel()).argmax()
        found = (labels != background) & (labels > 0)
        if found.any():
            counts = (np.cumsum(found.sum(axis=others)) for others in ((1, 2), (0, 2), (0, 1)))
            z, y, x = (int(np.searchsorted(count, count[-1] / 2)) for count in counts)
            return [slices[z], y * step, x * step]
    return [n // 2 for n in result.grid.shape]


def _window(scans: Sequence[np.ndarray], labels: Sequence[np.ndarray]) -> tuple[float, float]:
    values = np.concatenate([scan[classes > 0] for scan, classes in zip(scans, labels, strict=True)])
    values = values[:: 1 + len(values) // 50_000].astype(float)
    values = values[np.isfinite(values)]
    if not len(values):
        return 0.0, 1.0
    low, high = np.quantile(values, (0.005, 0.995))
    if high == low:
        low, high = values.min(), values.max()
    return float(low), float(low + 1.25 * (high - low or 1))  # the headroom lets pale outlines show on bright tissue


def _grey(plane: Plane, scan: np.ndarray, window: tuple[float, float]) -> np.ndarray:
    low, high = window
    shade = np.nan_to_num((scan.clip(low, high).astype(float) - low) * (255 / (high - low)))
    return np.repeat(plane.enlarged(shade.clip(0, 255).astype(np.uint8))[..., None], 3, axis=2)


def _fine_labels(result: Result, plane: Plane, labels: np.ndarray) -> np.ndarray:
    """Labels at the picture's resolution, with boundaries where the level set has them."""
    depth = np.where(labels > 0, plane.cut(result.depth_in), 255)
    fine = np.zeros(plane.size[::-1], np.uint8)
    deepest = np.zeros_like(fine)
    for label in np.flatnonzero(np.bincount(labels.ravel())).tolist():
        inside = plane.enlarged((labels == label) * depth)
        fine[inside > deepest] = label
        np.maximum(deepest, inside, out=deepest)
    coarse = plane.enlarged(labels, smooth=False)
    return np.where((fine > 0) & (coarse > 0), fine, coarse)


def _outlined(pixels: np.ndarray, labels: np.ndarray, classes: Sequence[TissueClass]) -> np.ndarray:
    """Each class faintly tinted, with its full colour just inside its boundary."""
    around = np.pad(labels, 1, mode="edge")
    edge = (around[:-2, 1:-1] != labels) | (around[2:, 1:-1] != labels)
    edge |= (around[1:-1, :-2] != labels) | (around[1:-1, 2:] != labels)
    cover = np.where(edge, np.uint8(255), np.uint8(255 * _TINT)) * (labels > 0)
    return np.asarray(Image.composite(*map(Image.fromarray, (_palette(classes).take(labels, axis=0), pixels, cover))))


def _palette(classes: Sequence[TissueClass]) -> np.ndarray:
    palette = np.zeros((256, 3), np.uint8)
    for each in classes:
        palette[each.label] = _rgb(each.color)
    return palette


def _rgb(color: Sequence[float]) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in color)


def _lettered(pixels: np.ndarray, letters: str) -> np.ndarray:
    picture = Image.fromarray(pixels)
    places = ((picture.width // 2, 10), (9, picture.height // 2))
    for letter, place in zip(letters, places, strict=False):
        ImageDraw.Draw(picture).text(place, letter, _INK, _font(), anchor="mm", stroke_width=2, stroke_fill=_BACKGROUND)
    return np.asarray(picture)


def _sheet_png(panels: Sequence[tuple[str, np.ndarray]], legend: Sequence[tuple[str, Sequence[float]]] = ()) -> bytes:
    """Captioned RGB panels in a row, above a legend of names and colours."""
    font = _font()
    cells = [max(pixels.shape[1], round(font.getlength(caption))) + _GAP for caption, pixels in panels]
    width, tallest = max(_GAP + sum(cells), _SIDE), max(pixels.shape[0] for _, pixels in panels)
    top = _GAP + _LINE * any(caption for caption, _ in panels)

    entries, x, y = [], _GAP, top + tallest + _GAP
    for text, color in legend:
        length = round(font.getlength(text)) + 2 * _LINE
        if x > _GAP and x + length > width:
            x, y = _GAP, y + _LINE
        entries.append((x, y, text, _rgb(color)))
        x += length

    sheet = Image.new("RGB", (width, y + _LINE * bool(legend)), _BACKGROUND)
    draw = ImageDraw.Draw(sheet)
    x = _GAP
    for (caption, pixels), cell in zip(panels, cells, strict=True):
        draw.text((x, _GAP), caption, _INK, font)
        sheet.paste(Image.fromarray(pixels), (x, top + (tallest - len(pixels)) // 2))
        x += cell
    for x, y, text, fill in entries:
        draw.rectangle((x, y + 2, x + 12, y + 14), fill)
        draw.text((x + 18, y), text, _INK, font)
    png = io.BytesIO()
    sheet.save(png, "PNG", compress_level=1)
    return png.getvalue()


def _legend_entry(tissue: TissueClass) -> str:
    """Pillow's own font has little beyond ASCII, so accents are dropped. The label number still tells the class."""
    name = " ".join(tissue.name.split())
    if name != f"class {tissue.label}":
        name = f"{tissue.label}  {name}"
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return plain if len(plain) <= 40 else plain[:37] + "..."


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(14)
