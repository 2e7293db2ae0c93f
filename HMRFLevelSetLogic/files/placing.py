"""Puts one volume on the grid of another, by physical position."""

from __future__ import annotations

from itertools import permutations, product

import numpy as np

from ..errors import InputError
from ..voxels.grid import Grid, Region, Voxels
from ..voxels.slabs import Computed
from .source import Source, grid_of_matrix

_SAME_PLACE = 0.01  # voxels; headers round their numbers
_SAMPLES, _BINS = 32, 16  # along each axis, and of each volume's intensities, where two placements are compared
_CLEAR_GAIN = 0.02  # nats; chance alone gives a fifth of it


def placed_like(
    voxels: Voxels, source: Source, scan: Source, outside: float = 0, smooth: bool = False, match: Voxels | None = None
) -> Voxels:
    """`voxels`, which came from `source`, on the scan's grid. Files without a position match voxel for voxel.

    `match` is the scan's own voxels, which decide where the headers can be read in several ways.
    """
    if source.grid.shape == scan.grid.shape and not (source.has_position and scan.has_position):
        return voxels
    if not source.has_position:
        own, wanted = (" × ".join(map(str, each.grid.shape[::-1])) for each in (source, scan))
        raise InputError(f"{source.path} stores no position, so it needs the scan's size: {wanted}, not {own}")
    frame = _common_frame(source, scan)
    if match is not None:
        frame = _best_matched(voxels, match, [frame, *_frames(source, scan)])
    return resampled(voxels, *frame, outside, smooth)


def _best_matched(voxels: Voxels, scan: Voxels, frames: list[tuple[Grid, Grid]]) -> tuple[Grid, Grid]:
    """The first, unless the intensities agree clearly better in another.

    A registration may change a NIfTI's sform alone, and the header does not say to what it was aligned.
    """
    matrices = [np.linalg.solve(own.index_to_lps, target.index_to_lps) for own, target in frames]
    rivals = [
        each for each, matrix in zip(frames, matrices, strict=True) if abs(matrix - matrices[0]).max() > _SAME_PLACE
    ]
    if not rivals:
        return frames[0]
    usual, *others = (
        _information(resampled(voxels, *each, np.nan, smooth=True), scan) for each in (frames[0], *rivals)
    )
    return rivals[int(np.argmax(others))] if max(others) > usual + _CLEAR_GAIN else frames[0]


def _information(*volumes: Voxels) -> float:
    """The mutual information of two volumes on one grid, times the share of it where both have values."""
    steps = [-(-size // _SAMPLES) for size in volumes[0].shape]
    within = [slice(step // 2, None, step) for step in steps[1:]]
    planes = [(slice(z, z + 1), *within) for z in range(steps[0] // 2, volumes[0].shape[0], steps[0])]
    values = np.array([[each[plane] for plane in planes] for each in volumes], float).reshape(2, -1)
    if not (known := np.isfinite(values).all(axis=0)).any():
        return 0.0
    first, second = (np.searchsorted(np.quantile(each, np.arange(1, _BINS) / _BINS), each) for each in values[:, known])
    joint = np.bincount(first * _BINS + second, minlength=_BINS**2).reshape(_BINS, _BINS) / known.sum()
    seen, apart = joint > 0, np.outer(joint.sum(axis=1), joint.sum(axis=0))
    return float(known.mean() * joint[seen] @ np.log(joint[seen] / apart[seen]))


def _frames(source: Source, scan: Source) -> list[tuple[Grid, Grid]]:
    return list(product((source.grid, *source.other_grids), (scan.grid, *scan.other_grids)))


def _common_frame(source: Source, scan: Source) -> tuple[Grid, Grid]:
    """The two grids. Where programs read a header differently, they are those under which the voxels coincide.

    So a mask fits whether the program that made it took the scan's qform or its sform, and its unit or not.
    """

    def mismatch(grids: tuple[Grid, Grid]) -> int:
        matrix = np.linalg.solve(grids[0].index_to_lps, grids[1].index_to_lps)[:3]
        if grids[0].shape == grids[1].shape and np.allclose(matrix, np.eye(3, 4), rtol=0, atol=_SAME_PLACE):
            return 0
        whole = np.rint(matrix)  # when cropped, flipped or with its axes in another order
        return 1 if np.allclose(matrix, whole, rtol=0, atol=_SAME_PLACE) and abs(whole[:, :3]).sum() == 3 else 2

    return min(_frames(source, scan), key=mismatch)


def upright(voxels: Voxels, grid: Grid) -> tuple[Voxels, Grid]:
    """The same volume, flipped and transposed so that x, y and z run as nearly as they can along L, P and S."""
    cosines = np.reshape(grid.direction, (3, 3))[::-1, ::-1]  # S, P, L by z, y, x
    order = max(permutations(range(3)), key=lambda axes: abs(cosines[range(3), axes]).sum())
    steps = [1 if cosine >= 0 else -1 for cosine in cosines[range(3), order]]
    if order == (0, 1, 2) and min(steps) > 0:
        return voxels, grid
    shape = tuple(grid.shape[axis] for axis in order)
    to_stored = np.diag([0.0, 0, 0, 1])
    for axis, (stored, step) in enumerate(zip(order, steps, strict=True)):
        to_stored[2 - stored, [2 - axis, 3]] = step, 0 if step > 0 else shape[axis] - 1

    def compute(region: Region) -> np.ndarray:
        spans = [range(size)[::step][part][::step] for size, step, part in zip(shape, steps, region, strict=True)]
        stored = tuple(slice(spans[axis].start, spans[axis].stop, spans[axis].step) for axis in np.argsort(order))
        return voxels[stored].transpose(order)[:: steps[0], :: steps[1], :: steps[2]]

    return Computed(shape, compute, voxels.dtype), grid_of_matrix(shape, grid.index_to_lps @ to_stored)[0]


def resampled(voxels: Voxels, grid: Grid, target: Grid, outside: float = 0, smooth: bool = False) -> Voxels:
    """The nearest voxel or, if `smooth`, linear interpolation. A region reads only the part that it needs."""
    matrix = np.linalg.solve(grid.index_to_lps, target.index_to_lps)
    axes, shift = matrix[2::-1, 2::-1], matrix[2::-1, 3]  # z, y, x
    corners = np.array(list(product(*((0, size - 1) for size in target.shape))))
    if grid.shape == target.shape and np.abs(corners @ axes.T + shift - corners).max() < _SAME_PLACE:
        return voxels
    shift = shift + 1e-6  # a centre exactly between two voxels picks the same one in every region
    dtype = np.dtype(np.float32) if smooth else voxels.dtype

    def compute(region: Region) -> np.ndarray:
        from scipy.ndimage import affine_transform

        spans = [range(size)[part] for size, part in zip(target.shape, region, strict=True)]
        shape = tuple(map(len, spans))
        reached = np.array(list(product(*((span[0], span[-1]) for span in spans)))) @ axes.T + shift
        low = np.clip(np.floor(reached.min(0)), 0, grid.shape).astype(int)
        high = np.clip(np.ceil(reached.max(0)) + 1, 0, grid.shape).astype(int)
        if (low >= high).any():
            return np.full(shape, outside, dtype)
        part = voxels[tuple(map(slice, low, high))].astype(dtype, copy=False)
        mapping = (axes * [span.step for span in spans], reached[0] - low, shape)
        nearest = affine_transform(part, *mapping, order=0, mode="grid-constant", cval=np.nan if smooth else outside)
        if not smooth:
            return nearest
        linear = affine_transform(part, *mapping, order=1, mode="nearest")
        return np.where(np.isnan(nearest), np.float32(outside), np.where(np.isnan(linear), nearest, linear))

    return Computed(target.shape, compute, dtype)
