"""One object against the rest, on a coarse grid."""

from __future__ import annotations

import numpy as np
from scipy import ndimage, special

from ..voxels.lattice import separable
from .cut import Cut
from .shell import OUTSKIRTS, Shell

_CELLS = 36_000


def membership(
    values: np.ndarray, own: np.ndarray, foreign: np.ndarray, shell: Shell, corner: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """Positive inside the object. `corner` is the place of the first voxel."""
    sizes, axes = np.array(values.shape), np.array(values.shape) > 1
    side = (np.prod((sizes * lengths)[axes]) / _CELLS) ** (1 / axes.sum())
    counts = np.clip(np.rint(sizes * lengths / side).astype(int), 1, sizes)
    pitch = sizes * lengths / counts
    means = [_averaging(n, m) for n, m in zip(sizes, counts, strict=True)]
    known = np.isfinite(values)
    centred = np.where(known, values - np.median(values[own & known]), 0).astype(np.float32)
    image, inner, outer, usable = separable(np.stack([centred, own, foreign, known], dtype=np.float32), means)
    image /= np.maximum(usable, 1e-6)
    inner, outer = inner > outer, (outer > inner) | (usable == 0)
    places = (np.indices(counts).reshape(3, -1).T + 0.5) * pitch + corner - lengths / 2
    radii, doubt = (each.reshape(counts) for each in shell.at(places))
    from_own = ndimage.distance_transform_edt(~inner, pitch)
    beyond = ((radii > 1) & (from_own > 0.2 * shell.radius)) | outer
    to_shell = ndimage.distance_transform_edt(~beyond, pitch) if beyond.any() else shell.radius
    way = from_own / (from_own + to_shell)
    prior = 0.2 + (0.6 - way) * 6 / (1 + 2 * doubt)
    spread = 1.48 * np.median(np.abs(image[way < 0.35])) + 1e-3 * image.std() + 1e-30
    image = 2 * np.arcsinh(image / (2 * spread))
    bins = np.clip(image * 8 + 96, 0, 191).astype(int)
    costs = np.zeros((3, *counts), np.float32)
    for axis in range(3):
        steps = np.diff(image, axis=axis) * pitch[axes].min() / pitch[axis]
        costs[(axis, *[slice(None)] * axis, slice(-1))] = (
            0.08 * shell.radius / pitch[axis] * (0.04 + 1 / (1 + (steps / 0.625) ** 2))
        )
    cut = Cut(costs)

    def density(weights: np.ndarray) -> np.ndarray:
        counted = ndimage.gaussian_filter1d(np.bincount(bins.ravel(), weights.ravel() + 1e-6, 192), 2.4)
        return counted / counted.sum() + 1e-4

    inside, outside = 0.2 * special.expit((0.35 - way) * 20), beyond
    for _ in range(2):
        ratio = np.log(density(inner + 0.5 * inside) / density(outside * (radii < 1.3) + 1.0 * outer))[bins]
        gains = prior + np.where(ratio > 0, 0.5 * np.tanh(ratio / 2), 0.85 * np.maximum(ratio, -3))
        gains = np.select([inner, outer, beyond & (radii > OUTSKIRTS)], [20, -20, -5], gains)
        inside = cut.solve(gains, 40) > 0
        outside = ~inside
    pieces, _ = ndimage.label(inside | inner)
    inside = np.isin(pieces, np.unique(pieces[inner]))
    smooth = ndimage.gaussian_filter(inside.astype(np.float32), 0.8 * pitch[axes].min() / pitch)
    return separable(smooth - 0.4, [_interpolating(n, m) for n, m in zip(sizes, counts, strict=True)])


def _averaging(fine: int, coarse: int) -> np.ndarray:
    edges, voxels = np.linspace(0, fine, coarse + 1)[:, None], np.arange(fine)
    shares = np.maximum(np.minimum(edges[1:], voxels + 1) - np.maximum(edges[:-1], voxels), 0)
    return (shares * coarse / fine).astype(np.float32)


def _interpolating(fine: int, coarse: int) -> np.ndarray:
    places = np.clip((np.arange(fine) + 0.5) * coarse / fine - 0.5, 0, coarse - 1)
    return np.maximum(1 - np.abs(places[:, None] - np.arange(coarse)), 0).astype(np.float32)
