"""A regular sample of the scan: a coarse image on which the global model is fitted."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..voxels.blocks import extent, whole
from ..voxels.grid import Region
from ..voxels.lattice import Lattice, pick
from .scan import Scan

_MOST_NODES_ON_AN_AXIS = 512  # the field's kernels are matrices of this size
_SLAB_VOXELS = 2_000_000


@dataclass(frozen=True)
class Nodes:
    """Where the sample is taken: the voxel indices along z, y and x."""

    indices: tuple[range, ...]
    spacing: tuple[float, ...]  # of the voxels, as in `Scan`

    @classmethod
    def spread(cls, box: Region, spacing: tuple[float, ...], most: float) -> Nodes:
        """At most this many nodes, centred in the box, and as evenly spaced in space as the voxels allow."""
        sizes = extent(box)
        strides = [math.ceil(n / _MOST_NODES_ON_AN_AXIS) for n in sizes]
        while math.prod(math.ceil(n / stride) for n, stride in zip(sizes, strides, strict=True)) > most:
            gaps = [(s + 1) * h if s < n else math.inf for n, s, h in zip(sizes, strides, spacing, strict=True)]
            strides = [stride + (gap == min(gaps)) for stride, gap in zip(strides, gaps, strict=True)]
        parts = zip(box, sizes, strides, strict=True)
        return cls(tuple(range(part.start + (n - 1) % s // 2, part.stop, s) for part, n, s in parts), spacing)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.indices))

    @property
    def gaps(self) -> list[float]:
        """The distance between nodes along each axis, in finest voxels."""
        return [along.step * h for along, h in zip(self.indices, self.spacing, strict=True)]

    def inside(self, region: Region) -> Region:
        """The part of the node grid that lies in a region of the scan."""
        pairs = zip(self.indices, region, strict=True)
        return tuple(slice(*np.searchsorted(along, (part.start, part.stop)).tolist()) for along, part in pairs)

    def voxels(self, nodes: Region, within: Region) -> Region:
        """Where these nodes are in an array that holds `within`."""
        chosen = [along[part] for along, part in zip(self.indices, nodes, strict=True)]
        return tuple(slice(c.start - w.start, c.stop - w.start, c.step) for c, w in zip(chosen, within, strict=True))


@dataclass(frozen=True)
class Sample:
    """What the 3 × 3 × 3 patch round each usable node holds. Arrays are channels × nodes."""

    nodes: Nodes
    usable: np.ndarray  # on the node grid
    centre: np.ndarray
    mean: np.ndarray
    structure: np.ndarray  # mean square of the patch's slopes and bends; on white noise, its variance
    slope: np.ndarray  # squared, for one voxel's step
    roughness: np.ndarray  # the same of what a quadratic leaves over
    complete: np.ndarray  # the whole patch is usable
    priors: np.ndarray  # classes × nodes

    def __len__(self) -> int:
        return self.centre.shape[1]

    @cached_property
    def lattice(self) -> Lattice:
        return Lattice(self.usable, [gap / min(self.nodes.gaps) for gap in self.nodes.gaps])

    @cached_property
    def places(self) -> np.ndarray:
        """Each node's flat index on the node grid."""
        return np.flatnonzero(self.usable)

    @cached_property
    def trust(self) -> np.ndarray:
        """How much a node counts in the fit: little where the mask cuts its patch, and nothing outside the range."""
        whole = self.complete | (self.complete.mean() < 0.1)  # a thin mask cuts them all
        return np.float32(0.02 + whole) * (np.abs(self.mean - 0.5).max(axis=0) < 1)

    @cached_property
    def noise_of_means(self) -> np.ndarray:
        """The variance that noise leaves in a patch's mean, for each channel."""
        return np.median(self.roughness[:, :: len(self) // 5000 + 1], axis=1) / len(patch_offsets(self.nodes.spacing))

    def on_grid(self, values: np.ndarray) -> np.ndarray:
        grid = np.zeros((*values.shape[:-1], self.usable.size), values.dtype)
        for row in np.ndindex(values.shape[:-1]):
            grid[row][self.places] = values[row]
        return grid.reshape(*values.shape[:-1], *self.usable.shape)

    def off_grid(self, grid: np.ndarray) -> np.ndarray:
        return pick(grid.reshape(*grid.shape[:-3], -1), self.places)

    def kept(self, chosen: np.ndarray) -> Sample:
        arrays = ("centre", "mean", "structure", "slope", "roughness", "complete", "priors")
        index = np.flatnonzero(chosen)
        picked: dict[str, Any] = {name: pick(getattr(self, name), index) for name in arrays}
        return replace(self, usable=self.on_grid(chosen), **picked)

    def coarser(self, about: int) -> Sample:
        """Every few nodes, so that no fewer than about this many remain."""
        stride = max(1, int((len(self) / about) ** (1 / len(self.lattice.axes)) + 0.35))
        thinned = tuple(slice((n - 1) % stride // 2, None, stride) for n in self.nodes.shape)
        chosen = np.zeros(self.nodes.shape, bool)
        chosen[thinned] = True
        sample = self.kept(self.off_grid(chosen))
        if len(sample) < min(about / 4, len(self)):  # a thin mask can lie between the nodes
            return self
        indices = tuple(along[part] for along, part in zip(self.nodes.indices, thinned, strict=True))
        return replace(sample, nodes=Nodes(indices, self.nodes.spacing), usable=sample.usable[thinned])


def patch_offsets(spacing: tuple[float, ...]) -> np.ndarray:
    """Offsets × 3. The middle one is the centre."""
    return np.array(list(itertools.product(*[(-1, 0, 1) if math.isfinite(h) else (0,) for h in spacing])))


def patch_terms(spacing: tuple[float, ...]) -> np.ndarray:
    """Orthonormal slopes and bends of a patch: terms × offsets."""
    offsets = patch_offsets(spacing).T[np.isfinite(spacing)]
    terms = np.array([*offsets, *(a * b for a, b in itertools.combinations_with_replacement(offsets, 2))], float)
    terms -= terms.mean(axis=1, keepdims=True)
    return (terms / np.linalg.norm(terms, axis=1, keepdims=True)).astype(np.float32)


@dataclass(frozen=True)
class Patches:
    """The stored intensities round the usable nodes, before their working range is known."""

    nodes: Nodes
    usable: np.ndarray
    channels: list[np.ndarray]  # each offsets × nodes; an unusable voxel repeats the centre
    complete: np.ndarray
    priors: np.ndarray

    @property
    def centres(self) -> list[np.ndarray]:
        return [patches[len(patches) // 2] for patches in self.channels]

    def kept(self, chosen: np.ndarray, padding: float) -> Patches:
        """The chosen nodes, with the first channel's padding no longer usable."""
        usable = self.usable.copy()
        usable[self.usable] = chosen
        padded = self.channels[0][:, chosen] == padding
        channels = [np.where(padded, each[len(each) // 2, chosen], each[:, chosen]) for each in self.channels]
        return Patches(
            self.nodes, usable, channels, self.complete[chosen] & ~padded.any(axis=0), self.priors[:, chosen]
        )

    def summarised(self, scan: Scan) -> Sample:
        terms, axes = patch_terms(scan.spacing), int(np.isfinite(scan.spacing).sum())
        summaries = []
        for first in range(0, len(self.complete), 16384):
            values = scan.normalised([patches[:, first : first + 16384] for patches in self.channels])
            centre = values[:, values.shape[1] // 2].copy()
            values -= centre[:, None]  # so that a constant patch gives exact zeros
            offset = values.mean(axis=1)
            squares = np.square(np.einsum("to,con->ctn", terms, values))
            smooth, slope = squares.sum(axis=1), squares[:, :axes].sum(axis=1) * (1.5 / values.shape[1])
            rest = np.einsum("con,con->cn", values, values) - values.shape[1] * offset**2 - smooth
            spare = max(values.shape[1] - 1 - len(terms), 1)
            summaries.append((centre, centre + offset, smooth / len(terms), slope, np.maximum(rest, 0) / spare))
        centre, mean, structure, slope, roughness = np.concatenate(summaries, axis=-1)
        return Sample(self.nodes, self.usable, centre, mean, structure, slope, roughness, self.complete, self.priors)


def read_patches(scan: Scan, nodes: Nodes) -> Patches:
    """Reads only the slabs that hold nodes."""
    shape, offsets = scan.grid.shape, patch_offsets(scan.spacing)
    planes = nodes.indices[0]
    at_once = max(1, _SLAB_VOXELS // (shape[1] * shape[2] * planes.step))
    usable = np.zeros(nodes.shape, bool)
    pieces = []
    for first in range(0, len(planes), at_once):
        group = planes[first : first + at_once]
        slab = (slice(max(group[0] - 1, 0), min(group[-1] + 2, shape[0])), *whole(shape[1:]))
        channels, present = scan.read_raw(slab)
        part = (slice(first, first + len(group)), *whole(nodes.shape[1:]))
        at = nodes.voxels(part, slab)
        usable[part] = present[at]
        where = [s.start + s.step * index for s, index in zip(at, np.nonzero(usable[part]), strict=True)]
        centres = np.ravel_multi_index(where, present.shape)
        around = centres + (offsets @ (shape[1] * shape[2], shape[2], 1))[:, None]
        framed = pick(np.pad(present, 1).ravel(), _framed_index(where, offsets, present.shape))
        np.copyto(around, centres, where=~framed)
        priors = [prior[slab][at][usable[part]] for prior in scan.priors]
        priors_here = np.array(priors, np.float32).reshape(len(priors), len(centres))
        pieces.append((framed.all(axis=0), priors_here, *(pick(values.ravel(), around) for values in channels)))
    complete, all_priors, *patches = (np.concatenate(each, axis=-1) for each in zip(*pieces, strict=True))
    return Patches(nodes, usable, patches, complete, all_priors)


def _framed_index(where: list[np.ndarray], offsets: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    steps = np.array([(shape[1] + 2) * (shape[2] + 2), shape[2] + 2, 1])
    return steps @ np.array(where) + ((offsets + 1) @ steps)[:, None]
