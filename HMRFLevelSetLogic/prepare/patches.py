"""Reads the scan round scattered voxels: evenly spread ones, and more of those with rare intensities."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np

from ..voxels.blocks import Runner, by_block, split
from ..voxels.grid import Region
from ..voxels.lattice import pick
from .landmark import Landmark
from .nodes import Nodes
from .scan import Scan

# The darkest and the brightest such shares of a scan are sampled on their own, each with this share of the points.
# Bone in a body is about the first, and a bead in air the second.
_TAILS, _TAIL_POINTS = (0.03, 0.0005), 0.12
_TAIL_STREAM = 3


@dataclass(frozen=True)
class Patches:
    """The stored intensities in the 3 × 3 × 3 patch round each point of the sample."""

    nodes: Nodes
    landmark: Landmark
    even: int  # so many points come first, at most one in a cell
    voxels: np.ndarray  # z, y, x × points
    weights: np.ndarray  # how many voxels each point stands for
    complete: np.ndarray  # the whole patch is usable
    priors: np.ndarray  # maps × points
    channels: list[np.ndarray]  # each offsets × points; an unusable voxel repeats the centre

    @property
    def centres(self) -> list[np.ndarray]:
        """Of the even points."""
        return [patches[len(patches) // 2, : self.even] for patches in self.channels]


def patch_offsets(spacing: tuple[float, ...]) -> np.ndarray:
    """Offsets × 3. The middle one is the centre, and the reverse order mirrors them."""
    return np.array(list(itertools.product(*[(-1, 0, 1) if math.isfinite(h) else (0,) for h in spacing])))


def even_patches(scan: Scan, box: Region, nodes: Nodes, landmark: Landmark, runner: Runner) -> Patches | None:
    """None if no point is usable."""
    nodes = nodes.tied_to(landmark, box)
    voxels = nodes.one_in_each_cell(landmark, box)
    tasks = [(scan, voxels[:, own], nodes.cell_voxels) for own in by_block(split(box), voxels) if len(own)]
    if not (pieces := [each for each in runner.map(_patches_at, tasks) if len(each[1])]):
        return None
    voxels, weights, complete, priors, *channels = (np.concatenate(each, axis=-1) for each in zip(*pieces, strict=True))
    return Patches(nodes, landmark, len(weights), voxels, weights, complete, priors, channels)


def with_tails(patches: Patches, scan: Scan, box: Region, runner: Runner) -> Patches:
    """Stratified by intensity: the even points in each tail give their weight to more points, drawn from all of it."""
    if patches.nodes.cell_voxels == 1:
        return patches
    centres, blocks = patches.centres[0], split(box)
    ranks = np.array([*_TAILS[::-1], *(1 - tail for tail in _TAILS)]) * len(centres)
    limits = np.sort(centres)[ranks.astype(int)]
    rates = np.minimum(_TAIL_POINTS / np.array(_TAILS) / patches.nodes.cell_voxels, 1)
    if limits[0] == limits[-1]:  # the little that differs is all there is to find
        rates[:] = 1
    weights = np.where((centres < limits[1]) | (centres > limits[2]), np.float32(0), patches.weights)
    pieces = [(patches.voxels, weights, patches.complete, patches.priors, *patches.channels)]
    tasks = [(scan, block.core, patches.landmark, limits, rates) for block in blocks]
    pieces += filter(None, runner.map(_tails_in, tasks))
    voxels, weights, complete, priors, *channels = (np.concatenate(each, axis=-1) for each in zip(*pieces, strict=True))
    return Patches(patches.nodes, patches.landmark, patches.even, voxels, weights, complete, priors, channels)


def _tails_in(
    scan: Scan, region: Region, landmark: Landmark, limits: np.ndarray, rates: np.ndarray
) -> tuple[np.ndarray, ...] | None:
    (values, *_), usable = scan.read_raw(region)
    rare = np.flatnonzero(((values < limits[1]) | (values > limits[2])) & usable)
    found = pick(values.ravel(), rare)
    rate = np.where((found < limits[0]) | (found > limits[3]), rates[1], rates[0])
    voxels = np.array(np.unravel_index(rare, values.shape)) + [[part.start] for part in region]
    chosen = landmark.chances(landmark.relative(voxels), _TAIL_STREAM) < rate
    return _patches_at(scan, voxels[:, chosen].astype(np.int32), 1 / rate[chosen]) if chosen.any() else None


def _patches_at(scan: Scan, voxels: np.ndarray, weights: np.ndarray | int) -> tuple[np.ndarray, ...]:
    channels, present = read_around(scan, voxels, patch_offsets(scan.spacing).T[:, :, None])
    middle = len(present) // 2
    kept = np.flatnonzero(present[middle])
    voxels, present, weights = pick(voxels, kept), pick(present, kept), np.broadcast_to(weights, voxels.shape[1])[kept]
    channels = [np.where(present, pick(each, kept), each[middle, kept]) for each in channels]
    priors = np.zeros((len(scan.priors), len(kept)), np.float32)
    for row, prior in zip(priors, scan.priors if len(kept) else (), strict=False):
        low = voxels.min(axis=1)
        row[:] = prior[tuple(map(slice, low.tolist(), (voxels.max(axis=1) + 1).tolist()))][tuple(voxels - low[:, None])]
    return voxels, weights.astype(np.float32), np.asarray(present.all(axis=0)), priors, *channels


def read_around(scan: Scan, voxels: np.ndarray, offsets: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Each channel, and what is usable, as offsets × points. `offsets` is 3 × offsets × (1 or points).

    The points must lie close together, since the box round them is read.
    """
    reach = np.abs(offsets).max(axis=(1, 2))
    low, high = voxels.min(axis=1) - reach, voxels.max(axis=1) + reach + 1
    start, stop = np.maximum(low, 0), np.minimum(high, scan.grid.shape)
    channels, usable = scan.read_raw(tuple(map(slice, start.tolist(), stop.tolist())))
    margins, (_, height, width) = np.transpose([start - low, high - stop]), high - low
    steps = np.array([height * width, width, 1])
    index = steps @ (voxels - low[:, None]) + np.einsum("a,aon->on", steps, offsets)
    values = [pick(np.pad(each, margins).ravel(), index) for each in channels]
    return values, pick(np.pad(usable, margins).ravel(), index)
