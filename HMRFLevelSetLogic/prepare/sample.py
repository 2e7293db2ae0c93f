"""A weighted sample of the scan, on which the global model is fitted."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..voxels.blocks import scattered
from ..voxels.lattice import Lattice, pick
from .nodes import Nodes
from .patches import Patches, patch_offsets
from .scan import Scan
from .statistics import SD_PER_MAD

_CHUNK = 16384  # patches whose working arrays fit the cache
_CREST = 3  # deviations by which a voxel must leave its patch's mean before that is shape, and not noise
THICK = 1.9  # slices this much thicker than the finest spacing show different things
_CUT = 0.02  # the weight of a patch that the mask cuts


@dataclass(frozen=True)
class Sample:
    """What the patch round each point holds. Arrays have the points last, and most have the channels first."""

    nodes: Nodes
    even: int  # so many points come first, at most one in a cell
    voxels: np.ndarray
    weights: np.ndarray  # how many voxels each point stands for
    complete: np.ndarray  # the whole patch is usable
    priors: np.ndarray
    centre: np.ndarray
    level: np.ndarray  # the patch's mean, or nearer to its centre on a thin wall
    laplacian: np.ndarray
    gradient: np.ndarray  # channels × the scan's axes × points, for one voxel's step
    structure: np.ndarray  # mean square of the patch's slopes and bends; on white noise, its variance
    roughness: np.ndarray  # the same of what a quadratic leaves over

    @classmethod
    def of(cls, patches: Patches, scan: Scan) -> Sample:
        terms, axes = patch_terms(scan.spacing), int(np.isfinite(scan.spacing).sum())
        leftover, summaries = leftover_terms(scan.spacing), []
        for first in range(0, len(patches.weights), _CHUNK):
            values = scan.normalised([each[:, first : first + _CHUNK] for each in patches.channels])
            centre = values[:, values.shape[1] // 2].copy()
            values -= centre[:, None]  # so that a constant patch gives exact zeros
            offset, parts = values.mean(axis=1), terms @ values
            smooth = np.einsum("ctn,ctn->cn", parts, parts)
            rest = np.square(leftover @ values).mean(axis=1)
            gradient = parts[:, :axes] * terms[0].max()
            summaries.append((centre, offset, gradient, smooth / len(terms), rest))
        centre, offset, gradient, structure, roughness = (
            np.concatenate(each, -1) for each in zip(*summaries, strict=True)
        )
        level = centre.copy()
        for own, shift in zip(level, offset, strict=True):
            if (varied := np.abs(shift[: patches.even][shift[: patches.even] != 0])).size:
                limit = np.float32(_CREST * SD_PER_MAD * np.median(varied))
                own += np.clip(shift, -limit, limit)
        given = patches.nodes, patches.even, patches.voxels, patches.weights, patches.complete, patches.priors
        return cls(*given, centre, level, 3 * offset, gradient, structure, roughness)

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def cells(self) -> np.ndarray:
        return self.nodes.cells_of(self.voxels)

    @cached_property
    def lattice(self) -> Lattice:
        """Of the cells that hold an even point."""
        usable = np.zeros(self.nodes.shape, bool)
        usable.flat[self.cells[: self.even]] = True
        return Lattice(usable, [gap / min(self.nodes.gaps) for gap in self.nodes.gaps])

    @cached_property
    def slope(self) -> np.ndarray:
        """The gradient's length, over all channels."""
        return np.sqrt(np.einsum("can,can->n", self.gradient, self.gradient))

    @cached_property
    def trust(self) -> np.ndarray:
        """How much a point counts: the voxels that it stands for, and few of them where the mask cuts its patch."""
        return self.weights * np.where(self.complete, np.float32(1), np.float32(_CUT))

    def usual(self, measure: np.ndarray) -> float:
        """Its lower quartile: what noise and texture give. A clipped or masked background is left out."""
        centres, blank = self.centre[0, : self.even], self.structure[0, : self.even] == 0
        if blank.any():
            blank &= centres == np.quantile(centres[blank], 0.5, method="lower")
        return 0.0 if blank.all() else float(np.quantile(measure[: self.even][~blank], 0.25))

    def on_grid(self, values: np.ndarray) -> np.ndarray:
        """The sum in each cell."""
        size = int(np.prod(self.nodes.shape))
        return np.bincount(self.cells, values, size).astype(np.float32).reshape(self.nodes.shape)

    def off_grid(self, grid: np.ndarray) -> np.ndarray:
        return pick(grid.reshape(*grid.shape[:-3], -1), self.cells)

    def thinned(self, most: int) -> Sample:
        """At most this many even points, and as many of the others."""
        even, rare = scattered(self.even, most), scattered(len(self) - self.even, most)
        index = np.concatenate([even, self.even + rare])
        arrays: dict[str, Any] = {each.name: pick(getattr(self, each.name), index) for each in fields(self)[2:]}
        arrays["weights"][: len(even)] *= self.even / len(even)
        arrays["weights"][len(even) :] *= (len(self) - self.even) / max(len(rare), 1)
        return replace(self, even=len(even), **arrays)


def patch_terms(spacing: tuple[float, ...]) -> np.ndarray:
    """Orthonormal slopes and bends of a patch: terms × offsets."""
    offsets = patch_offsets(spacing).T[np.isfinite(spacing)]
    terms = np.array([*offsets, *(a * b for a, b in itertools.combinations_with_replacement(offsets, 2))], float)
    terms -= terms.mean(axis=1, keepdims=True)
    return (terms / np.linalg.norm(terms, axis=1, keepdims=True)).astype(np.float32)


def leftover_terms(spacing: tuple[float, ...]) -> np.ndarray:
    """An orthonormal basis of what no quadratic explains: terms × offsets. Each thick slice has its own quadratic."""
    offsets, smooth = patch_offsets(spacing), patch_terms(spacing)
    smooth = np.vstack([smooth, np.ones(len(offsets))])
    if np.isfinite(spacing).all() and max(spacing) > THICK:
        smooth = np.vstack([smooth * (offsets[:, np.argmax(spacing)] == at) for at in (-1, 0, 1)])
    rows = np.linalg.svd(smooth)[2]
    return rows[min(np.linalg.matrix_rank(smooth, 1e-5), len(rows) - 1) :].astype(np.float32)
