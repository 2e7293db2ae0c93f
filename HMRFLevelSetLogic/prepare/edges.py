"""The two levels that meet at each of the scan's edges: the LH histogram of Šereda et al. (2006)."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..voxels.blocks import Runner, by_block, split
from ..voxels.grid import Region
from .patches import read_around
from .sample import Sample
from .scan import Scan
from .statistics import median, quantile

_RAYS = 8000
_REACH = 8  # voxels each way, which spans an edge with a blur of three
_FOOT = 0.2  # an edge ends where its slope has fallen to this share of the steepest
_STEEP = 3.5  # times the usual slope; Gaussian noise exceeds it at one voxel in 500
_MIDDLE = 1 / 6  # of an edge's height, either side of half-way, where its slope is within a tenth of the steepest
_TALL = 0.75  # the quantile of the heights that is the contrast: above most texture, and below a little metal


@dataclass(frozen=True)
class Edges:
    """A sample of the first channel's edges."""

    ends: np.ndarray  # the lower and the higher level × edges
    areas: np.ndarray  # how many voxels' faces each stands for
    cells: np.ndarray
    width: float = 0.0  # the typical edge's deviation in voxels, as the patches see it

    @property
    def heights(self) -> np.ndarray:
        return self.ends[1] - self.ends[0]

    @cached_property
    def contrast(self) -> float:
        """The height of a tall edge; at most the working range, since in noise only a metal's edges may show."""
        return min(float(quantile(self.heights, self.areas, _TALL)), 1.0) if len(self.areas) else 1.0


def find_edges(scan: Scan, box: Region, sample: Sample, runner: Runner) -> Edges:
    """Follows the gradient both ways from points that are steeper than noise."""
    slopes = np.linalg.norm(sample.gradient[0], axis=0)
    # Where most of what is not blank is an edge, as in a drawing, the usual slope is an edge's own.
    steep = slopes > np.minimum(_STEEP * sample.usual_slope * np.sqrt(sample.loudness), slopes.max() / 2)
    points, weights = sample.drawn(steep * np.sign(sample.weights), _RAYS)  # alike, so that rare materials keep theirs
    weights *= sample.weights[points]
    if not len(points):
        return Edges(np.zeros((2, 0), np.float32), np.zeros(0), points)
    directions = np.zeros((3, len(points)))
    directions[sample.lattice.axes] = sample.gradient[0][:, points]
    directions /= np.abs(directions).max(axis=0)
    groups = [own for own in by_block(split(box), sample.voxels[:, points]) if len(own)]
    tasks = [(scan, sample.voxels[:, points[own]], directions[:, own]) for own in groups]
    ends = np.empty((2, len(points)), np.float32)
    ends[:, np.concatenate(groups)] = np.concatenate(list(runner.map(_ends, tasks)), axis=1)
    # By the co-area formula, the slopes across an edge sum to its height. A ray that found less is no edge.
    heights = ends[1] - ends[0]
    kept = heights >= slopes[points]
    steepness, weights = slopes[points[kept]] / heights[kept], weights[kept]
    # Half-way up a Gaussian edge, the slope is the height over √(2π) σ.
    middle = np.abs(sample.level[0, points] - ends.mean(axis=0))[kept] < _MIDDLE * heights[kept]
    width = 1 / (np.sqrt(2 * np.pi) * median(steepness[middle], (weights * steepness)[middle])) if middle.any() else 0.0
    return Edges(ends[:, kept], weights * steepness, sample.cells[points[kept]], width)


def _ends(scan: Scan, voxels: np.ndarray, directions: np.ndarray) -> np.ndarray:
    corners = np.array(list(itertools.product(*[(0, 1) if np.isfinite(h) else (0,) for h in scan.spacing]))).T
    along = np.floor(directions[:, None] * (np.arange(-_REACH, _REACH)[:, None] + 0.5)).astype(np.int8)
    offsets = (along[:, None] + corners.astype(np.int8)[:, :, None, None]).reshape(3, -1, voxels.shape[1])
    channels, usable = read_around(scan, voxels, offsets)
    shape = (corners.shape[1], 2 * _REACH, -1)
    profile = scan.normalised(channels)[0].reshape(shape).mean(axis=0)
    known = np.asarray(usable.reshape(shape).all(axis=0))
    rises = np.where(known[1:] & known[:-1], np.diff(profile, axis=0), np.float32(0))
    ends = []
    for sign, onwards in ((-1, rises[_REACH - 1 :: -1]), (1, rises[_REACH - 1 :])):
        going = np.logical_and.accumulate(onwards > _FOOT * np.maximum.accumulate(np.abs(onwards)))
        ends.append(profile[_REACH - (sign > 0)] + sign * (onwards * going).sum(axis=0))
    return np.where(rises[_REACH - 1] > 0, ends, 0)
