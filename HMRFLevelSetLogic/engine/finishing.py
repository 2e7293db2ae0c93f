"""Turns the engine's functions and model into what a `Result` holds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..anatomy.coarse import bounded
from ..anatomy.record import Guidance
from ..hmrf.labelling import block_posteriors
from ..levelset.advance import State
from ..levelset.rounds import settle
from ..model.problem import BlockData, Problem
from ..prepare.scan import Scan
from ..result import Maps
from ..voxels.blocks import HALO, Block, extent, split, whole, widened
from ..voxels.grid import Region, Voxels, marked
from .boundaries import boundary_maps
from .layers import paint
from .tally import Portion, portions


class Finished(NamedTuple):
    maps: Maps  # of the block's core
    portions: list[Portion]
    steps: int
    settled: bool


@dataclass(frozen=True)
class Finisher:
    """Takes a block from its functions to the user's labels. Picklable, like its parts."""

    scan: Scan  # as the user gave it
    guidance: Guidance
    labels: tuple[int, ...]  # the user's
    problem: Problem | None = None  # None where there are only layers
    table: np.ndarray | None = None  # the user's label for each of the engine's

    def finish(self, block: Block, state: State | None, points: int) -> Finished:
        blank = np.zeros(extent(block.core), np.uint8)
        maps = Maps(blank, blank, blank + 255, blank)
        mask = self.scan.mask if self.guidance.mask is None else self.guidance.mask
        if self.guidance.known and (known := self.guidance.known(block.core)) is not None:
            known = known if mask is None else known * marked(mask[block.core])
            maps = maps._replace(labels=known, rival=known)
        elif self.problem is not None and self.table is not None:
            state = state or settle(self.problem, block)
            maps = boundary_maps(state, self.table, block, self.problem.scan.spacing)
            labels, rival = self._relabelled(np.stack([maps.labels[...], maps.rival[...]]), block.core)
            maps = maps._replace(labels=labels, rival=rival)
        for layer in self.guidance.layers:
            maps = paint(maps, layer, self.scan.grid, mask, block)
        values, field = self.scan.channels[0][block.core], self.field
        if self.guidance.layers and values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
            maps = Maps(maps.labels[...] * finite, maps.rival[...] * finite, maps.depth, maps.share[...] * finite)
        if field is not None:
            values = field.removed_from(values, block.core)
        parts = ((maps.labels == label) & marked(where[block.core]) for _, label, where in self.guidance.compartments)
        counted = portions(maps, values, self.labels, parts, points)
        return Finished(maps, counted, state.steps if state else 0, not state or state.settled)

    @property
    def field(self) -> ReportedField | None:
        return None if self.problem is None or self.problem.model.field is None else ReportedField(self.problem)

    def _relabelled(self, labels: np.ndarray, region: Region) -> np.ndarray:
        return self.guidance.relabel(labels, region) if self.guidance.relabel else labels

    def posteriors(self, final: Voxels, fractions: Callable[[int, Region], np.ndarray], region: Region) -> np.ndarray:
        """Classes × the region's voxels, given the `final` labels. A layer's probability is its fraction."""
        shape = self.scan.grid.shape
        region = bounded(region, shape)
        solid = tuple(slice(part.start, part.stop) for part in region)
        result = np.zeros((len(self.labels), *extent(solid)), np.float32)
        if self.problem is not None and self.table is not None:
            engine = np.zeros(256, np.uint8)  # any component of a class stands for it
            engine[self.table] = np.arange(len(self.table))
            problem = replace(self.problem, scan=replace(self.problem.scan, seeds=None))
            for core, _ in split(solid):
                block = Block(core, widened(core, HALO, whole(shape)))
                data = BlockData(problem, block.outer)
                shares = block_posteriors(data, data.lattice.flatten(engine[final[block.outer]]))
                for label, share in zip(self.table[1:], data.lattice.unflatten(shares), strict=True):
                    owners = self._relabelled(np.full(extent(core), label), core)
                    for own, total in zip(self.labels, result, strict=True):
                        total[Block(core, solid).inner] += np.where(owners == own, share[block.inner], 0)
        for layer in self.guidance.layers:
            covered = fractions(layer.label, solid)
            result *= 1 - covered
            result[self.labels.index(layer.label)] += covered
        z, y, x = (part.step for part in region)
        return np.minimum(result[:, ::z, ::y, ::x], 1)


class ReportedField:
    """The shading of the brightest class, in the first channel."""

    def __init__(self, problem: Problem) -> None:
        field, scan = problem.model.field, problem.scan
        assert field is not None
        self._field, self._shape, self._additive = field, scan.grid.shape, problem.recipe.bias == "additive"
        brightest = float(problem.model.mixture.means[:, 0].max())
        response = (float(field.lift[0]) + field.gain * brightest) * scan.scale[0]
        intensity = brightest * scan.scale[0] + scan.shift[0]
        if self._additive:
            self._values = field.values[0] * np.float32(response)
        else:
            self._values = field.values[0] * np.float32(response / intensity if 0 < response < intensity else 1) + 1

    def __call__(self, region: Region) -> np.ndarray:
        return self._field.nodes.interpolate(self._values, bounded(region, self._shape))

    def removed_from(self, values: np.ndarray, region: Region) -> np.ndarray:
        return values - self(region) if self._additive else values / self(region)
