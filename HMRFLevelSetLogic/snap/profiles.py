"""The scan along the boundary's normals, averaged over each patch."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..prepare.statistics import SD_PER_MAD
from ..voxels.blocks import Runner
from ..voxels.lattice import pick
from .surface import Surface

CONTEXT = 3  # voxels past the reach, which show what lies on each side of an edge there
_KNEE = 0.75  # in the region's own standard deviations: contrast beyond this is compressed
_FLOOR = 0.05  # of the contrast near the boundary: the spread of a region that has no noise
_BINS = 32  # classes of intensity in the likeness
_OUTLIERS = 0.1  # the weight of a uniform component beside them
_SAMPLE = 20_000  # faces or voxels from which the scale and the histograms are learnt
_AT_ONCE = 300_000  # samples, which then stay in the processor's cache


class Profiles(NamedTuple):
    """Patches × samples, one voxel apart from inside to outside, with the boundary half-way along.

    Intensities are relative to `typical`, in units of `spread`.
    """

    means: np.ndarray
    squares: np.ndarray
    compressed: np.ndarray  # the mean arcsinh, in which a faint edge is not lost beside one to air or bone
    likeness: np.ndarray  # the log of how much commoner such values are inside the boundary than outside
    typical: float
    spread: float


def pooled_profiles(values: np.ndarray, surface: Surface, runner: Runner) -> Profiles:
    half, faces = int(surface.reach) + CONTEXT, len(surface.inner)
    some = _along_normals(values, surface, slice(0, faces, faces // _SAMPLE + 1), half).astype(float)
    within = np.flatnonzero(surface.inside & surface.lattice.usable)
    within = values[within[:: len(within) // _SAMPLE + 1]].astype(float)
    typical = float(np.median(within))
    spread = max(SD_PER_MAD * np.median(np.abs(within - typical)), _FLOOR * np.abs(some - typical).mean()) or 1.0
    some = np.arcsinh((some - typical) / (spread * _KNEE))
    low, high = float(some.min()), float(some.max())
    width = (high - low) / 256 or 1.0

    def bins(compressed: np.ndarray) -> np.ndarray:
        return np.clip((compressed - low) / width, 0, 255).astype(np.uint8)

    likeness = _likeness(*np.split(bins(some), 2))

    def sums(firsts: np.ndarray, past: int) -> np.ndarray:
        samples = _relative(_along_normals(values, surface, slice(firsts[0], past), half), typical, spread)
        compressed = np.arcsinh(samples / _KNEE)
        kinds = samples, samples**2, compressed, pick(likeness, bins(compressed))
        return np.array([np.add.reduceat(each, firsts - firsts[0], axis=1).T for each in kinds])

    ends = np.cumsum(surface.sizes)
    parts = np.array_split(np.arange(len(ends)), min(faces * 2 * half // _AT_ONCE + 1, len(ends)))
    tasks = [(ends[part] - surface.sizes[part], ends[part[-1]]) for part in parts]
    means = np.concatenate(list(runner.map(sums, tasks, 0.6)), axis=1) / surface.sizes.astype(np.float32)[:, None]
    return Profiles(means[0], means[1], means[2], means[3], typical, float(spread))


def _likeness(inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """For each byte, the log ratio of its frequency in the two samples, over classes that are equally full."""
    counts = np.array([np.bincount(each.ravel(), minlength=256) / each.size for each in (inner, outer)])
    ranks = (np.cumsum(counts, axis=1) - counts / 2).mean(axis=0)
    classes = np.minimum(ranks * _BINS, _BINS - 1).astype(int)
    inside, outside = (ndimage.gaussian_filter1d(np.bincount(classes, each, _BINS), 1) for each in counts)
    return np.log((inside + _OUTLIERS / _BINS) / (outside + _OUTLIERS / _BINS)).astype(np.float32)[classes]


def _relative(values: np.ndarray, typical: float, spread: float) -> np.ndarray:
    """As float32, clipped so that no square overflows."""
    return np.clip(np.subtract(values, typical, dtype=float) / spread, -1e4, 1e4).astype(np.float32)


def _along_normals(values: np.ndarray, surface: Surface, faces: slice, half: int) -> np.ndarray:
    """Samples × faces, from the nearest voxels. Past the scan's end or a missing value, the last value is repeated."""
    lattice, offsets = surface.lattice, np.arange(-half, half, dtype=np.float32)[:, None] + 0.5
    voxels = np.zeros((2 * half, len(surface.inner[faces])), np.intp)
    for axis, step, centres, normals in zip(lattice.axes, lattice.steps, surface.centres, surface.normals, strict=True):
        indices = np.clip(np.rint(centres[faces] + offsets * normals[faces]), 0, lattice.shape[axis] - 1)
        voxels += indices.astype(np.intp) * step
    if not (usable := pick(lattice.usable, voxels)).all():
        inner = surface.inner[faces]
        outer = inner + lattice.steps @ surface.outward[:, faces]
        for last, rows in ((inner, range(half - 1, -1, -1)), (outer, range(half, 2 * half))):
            for row in rows:
                last = voxels[row] = np.where(usable[row], voxels[row], last)
    return pick(values, voxels)
