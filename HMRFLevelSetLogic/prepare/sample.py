"""A weighted sample of the scan, on which the global model is fitted."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..voxels.lattice import Lattice, pick
from .nodes import Nodes
from .patches import Patches, patch_offsets
from .scan import Scan
from .statistics import SD_PER_MAD, quantile

_CHUNK = 16384  # patches whose working arrays fit the cache
_SHAPE = 3  # deviations by which a voxel must leave its patch's mean before that is shape, and not noise
THICK = 1.9  # slices this much thicker than the finest spacing show different things
_CHOICE_STREAM = 4
_LEVELS, _FEWEST = 8, 100  # the noise is measured in so many parts of the range, each of at least so many points
_TAIL, _TAIL_DEVIATIONS = np.array([0.001, 0.01]), 0.55  # Gaussian noise has 0.76 between these quantiles; less is safe
_CUT = 0.02  # the weight of a patch that the mask cuts


@dataclass(frozen=True)
class Sample:
    """What the patch round each point holds. Arrays have the points last, and most have the channels first."""

    nodes: Nodes
    most_noise: float  # a bound on its deviation
    even: int  # so many points come first, at most one in a cell
    voxels: np.ndarray
    weights: np.ndarray  # how many voxels each point stands for
    complete: np.ndarray  # the whole patch is usable
    priors: np.ndarray
    chances: np.ndarray  # uniform and fixed for each voxel; every choice among the points goes by them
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
        # Second differences of the patch's planes, which have half the noise of those through its centre.
        bends = (3 * np.square(patch_offsets(scan.spacing)).sum(axis=1, dtype=np.float32) - 2 * axes) / 3 ** (axes - 1)
        for first in range(0, len(patches.weights), _CHUNK):
            values = scan.normalised([each[:, first : first + _CHUNK] for each in patches.channels])
            centre = values[:, values.shape[1] // 2].copy()
            values -= centre[:, None]  # so that a constant patch gives exact zeros
            offset, parts = values.mean(axis=1), terms @ values
            smooth = np.einsum("ctn,ctn->cn", parts, parts)
            rest = np.square(leftover @ values).mean(axis=1)
            gradient = parts[:, :axes] * terms[0].max()
            summaries.append((centre, offset, bends @ values, gradient, smooth / len(terms), rest))
        centre, offset, laplacian, gradient, structure, roughness = (
            np.concatenate(each, -1) for each in zip(*summaries, strict=True)
        )
        level, bounds = centre.copy(), [_noise_bound(each, patches.weights) for each in centre]
        for own, shift, bound in zip(level, offset, bounds, strict=True):
            if (varied := np.abs(shift[: patches.even][shift[: patches.even] != 0])).size:
                limit = np.float32(_SHAPE * min(SD_PER_MAD * np.median(varied), bound))
                own += np.clip(shift, -limit, limit)
        chances = patches.landmark.chances(patches.landmark.relative(patches.voxels), _CHOICE_STREAM)
        given = patches.even, patches.voxels, patches.weights, patches.complete, patches.priors
        return cls(
            patches.nodes,
            float(np.mean(bounds)),
            *given,
            chances,
            centre,
            level,
            laplacian,
            gradient,
            structure,
            roughness,
        )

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

    @cached_property
    def usual_slope(self) -> float:
        """What noise and texture give. Even correlated noise changes by only half its deviation from voxel to voxel."""
        return min(self._lower_quartile(self.slope), self.most_noise / 2)

    @cached_property
    def usual_structure(self) -> float:
        return min(self._lower_quartile(self.structure.sum(axis=0)), len(self.structure) * self.most_noise**2)

    @cached_property
    def loudness(self) -> np.ndarray:
        """The noise's variance at each point's level, over the usual one. In counts, it rises with the signal.

        Noise raises a patch's roughness as much as its structure. What raises the structure more is an edge.
        """
        measures = self.roughness.sum(axis=0)[: self.even], self.structure.sum(axis=0)[: self.even]
        usual, places = [self._lower_quartile(measures[0]), self.usual_structure], self.level[0] * _LEVELS
        bins = np.clip(places[: self.even], 0, _LEVELS - 1).astype(int)
        if not all(usual) or not len(known := np.flatnonzero(np.bincount(bins) > _FEWEST)):
            return np.ones(len(self), np.float32)
        quartiles = np.array([[np.quantile(each[bins == k], 0.25) for each in measures] for k in known])
        rough, smooth = (quartiles / usual).T
        ratios = np.maximum(rough * np.minimum(rough / (smooth + 1e-30), 1) ** 2, 1)
        # Between the darkest level and the brightest, sharp edges pass for noise.
        ratios = np.minimum(ratios, np.interp(known, known[[0, -1]], ratios[[0, -1]]))
        return np.interp(places, known + 0.5, ratios).astype(np.float32)

    def _lower_quartile(self, measure: np.ndarray) -> float:
        """A clipped or masked background is left out."""
        centres, blank = self.centre[0, : self.even], self.structure[0, : self.even] == 0
        if blank.any():
            blank &= centres == np.quantile(centres[blank], 0.5, method="lower")
        return 0.0 if blank.all() else float(np.quantile(measure[: self.even][~blank], 0.25))

    def off_grid(self, grid: np.ndarray) -> np.ndarray:
        return pick(grid.reshape(*grid.shape[:-3], -1), self.cells)

    def thinned(self, count: int) -> Sample:
        """About this many of the points."""
        share = min(count / len(self), 1)
        index = np.flatnonzero(self.chances < share)
        arrays: dict[str, Any] = {each.name: pick(getattr(self, each.name), index) for each in fields(self)[3:]}
        arrays["weights"] /= share
        arrays["chances"] /= share
        return replace(self, even=int(np.searchsorted(index, self.even)), **arrays)

    def drawn(self, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """About this many points, each as likely as its weight, and the weight that each then stands for."""
        likelihood = np.minimum(weights * (count / (weights.sum(dtype=float) + 1e-300)), 1)
        chosen = np.flatnonzero(self.chances < likelihood)
        return chosen, weights[chosen] / likelihood[chosen]


def _noise_bound(values: np.ndarray, weights: np.ndarray) -> float:
    """Fine structure stays between its materials' levels, and only noise leads beyond. So the tails bound the noise.

    The wider one counts, since clipping or a magnitude image sharpens the other. Where both are clipped, none is known.
    """
    tails = quantile(values, weights, np.array([_TAIL, 1 - _TAIL]))
    return float(np.ptp(tails, axis=1).max()) / _TAIL_DEVIATIONS or np.inf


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
