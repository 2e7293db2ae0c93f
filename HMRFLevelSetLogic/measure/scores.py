"""How well one labelling agrees with another."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..voxels.grid import Grid, marked
from ..voxels.slabs import slabs
from .faces import Faces

MAX_LABELS = 1000


class Score(NamedTuple):
    """One class against all the rest. The first four run from 0 to 1. A figure that is undefined is NaN."""

    label: int
    accuracy: float
    precision: float
    recall: float
    dice: float
    mean_surface_distance_mm: float
    surface_distance_95_mm: float
    volume_error_percent: float


def evaluate(
    labels: Any, truth: Any, spacing: Sequence[float] | Grid | None = None, *, mask: Any = None
) -> tuple[Score, ...]:
    """Scores each label other than 0 that either volume holds, over all voxels or those where `mask` is not zero.

    The volumes are arrays on one grid, whose `spacing` follows their axes, or SimpleITK images, which are compared
    on the grid of `truth`. A class's surface is the set of faces between its voxels and others, and the distances
    from each surface to the other are pooled, weighted by the faces' areas.
    """
    if hasattr(truth, "GetDirection"):
        spacing = Grid.of_image(truth) if spacing is None else spacing
    labels, mask, truth = (_on_grid_of(each, truth) for each in (labels, mask, truth))
    for name, volume in (("labels", labels), ("mask", mask)):
        if volume is not None and volume.shape != truth.shape:
            raise InputError(f"the shape of the {name} is {volume.shape}, but that of the truth is {truth.shape}")
    if truth.ndim not in (2, 3) or not truth.size:
        raise InputError(f"labels must have 2 or 3 dimensions, not the shape {truth.shape}")
    steps = _steps(spacing, truth.ndim)
    shape = (1, *truth.shape)[-3:]
    judged = np.ones(shape, bool) if mask is None else marked(mask.reshape(shape))
    if not (total := int(np.count_nonzero(judged))):
        raise InputError("the mask is empty")

    volumes = _whole_numbers(labels.reshape(shape), "labels"), _whole_numbers(truth.reshape(shape), "truth")
    found_sizes, true_sizes, shared_sizes = _sizes(*volumes, judged)
    present = sorted((found_sizes.keys() | true_sizes.keys()) - {0})
    if not 0 < len(present) <= MAX_LABELS:
        count = f"over {MAX_LABELS}" if present else "no"
        raise InputError(f"the volumes hold {count} labels; are both label maps?")
    faces = Faces(shape, steps)
    surfaces = [faces.by_label(each, judged) for each in volumes]

    scores = []
    for label in present:
        found, true, shared = (sizes[label] for sizes in (found_sizes, true_sizes, shared_sizes))
        scores.append(
            Score(
                label,
                1 - (found + true - 2 * shared) / total,
                _ratio(shared, found),
                _ratio(shared, true),
                _ratio(2 * shared, found + true),
                *_surface_distances(faces, *(each.pop(label, None) for each in surfaces)),
                100 * _ratio(found - true, true),
            )
        )
    return tuple(scores)


def _on_grid_of(volume: Any, truth: Any) -> Any:
    if not hasattr(volume, "GetDirection"):
        return None if volume is None else np.asarray(volume)
    import SimpleITK as sitk

    if volume is not truth and hasattr(truth, "GetDirection"):
        if volume.GetDimension() != truth.GetDimension():
            raise InputError(f"a {volume.GetDimension()}D image cannot be compared with a {truth.GetDimension()}D one")
        volume = sitk.Resample(volume, truth, interpolator=sitk.sitkNearestNeighbor)
    return sitk.GetArrayFromImage(volume)


def _steps(spacing: Sequence[float] | Grid | None, dimensions: int) -> np.ndarray:
    """One voxel's step along z, y and x, as three rows in millimetres."""
    if isinstance(spacing, Grid):
        return spacing.index_to_lps[:3, 2::-1].T
    sizes = np.ones(dimensions) if spacing is None else np.asarray(spacing, float)
    if sizes.shape not in ((dimensions,), (3,)) or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise InputError(f"spacing must be {dimensions} positive numbers, not {spacing}")
    return np.diag((1.0, *sizes)[-3:])


def _whole_numbers(volume: np.ndarray, name: str) -> np.ndarray:
    if volume.dtype.kind == "f" and not (np.isfinite(volume) & (volume == np.rint(volume))).all():
        raise InputError(f"the {name} must be whole numbers; is this a scan rather than a label map?")
    return volume


def _sizes(labels: np.ndarray, truth: np.ndarray, judged: np.ndarray) -> tuple[Counter[int], ...]:
    """The voxels of each label in the one volume, in the other, and in both."""
    sizes: tuple[Counter[int], ...] = Counter(), Counter(), Counter()
    for region in slabs(labels.shape):
        found, true = labels[region][judged[region]], truth[region][judged[region]]
        for size, values in zip(sizes, (found, true, true[found == true]), strict=True):
            # Labels come in long runs, and there are far fewer runs to sort than voxels.
            starts = np.flatnonzero(np.concatenate([[len(values) > 0], values[1:] != values[:-1]]))
            present, which = np.unique(values[starts], return_inverse=True)
            counts = np.bincount(which, np.diff(starts, append=len(values)))
            size.update({int(label): int(count) for label, count in zip(present, counts, strict=True)})
        if len(sizes[0]) > MAX_LABELS + 1 or len(sizes[1]) > MAX_LABELS + 1:
            break
    return sizes


def _surface_distances(faces: Faces, ours: np.ndarray | None, theirs: np.ndarray | None) -> tuple[float, float]:
    if ours is None or theirs is None:
        return math.nan, math.nan
    both_ways = [*faces.distances(ours, theirs), *faces.distances(theirs, ours)]
    pooled, areas = map(np.concatenate, zip(*both_ways, strict=True))
    order = np.argsort(pooled)
    covered = np.cumsum(areas[order])
    return float(np.average(pooled, weights=areas)), float(pooled[order[np.searchsorted(covered, 0.95 * covered[-1])]])


def _ratio(part: int, whole: int) -> float:
    return part / whole if whole else math.nan
