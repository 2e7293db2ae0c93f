"""Turns the engine's functions and model into what a `Result` holds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..hmrf.labelling import block_posteriors
from ..levelset.advance import State
from ..levelset.rounds import settle
from ..model.problem import BlockData, Problem
from ..result import DEPTH_STEPS, Maps
from ..voxels.blocks import HALO, Block, extent, split, whole, widened
from ..voxels.grid import Region, Voxels
from ..voxels.lattice import pick, unflatten


class Relabelling(NamedTuple):
    """From the engine's labels, one to a component, to the user's."""

    table: np.ndarray
    split: tuple[Voxels, int, int] | None = None  # inside this region, one label becomes another

    def placed(self, labels: np.ndarray, region: Region) -> np.ndarray:
        """`labels` are the user's already, but for the split."""
        if self.split is not None:
            where, old, new = self.split
            np.copyto(labels, np.uint8(new), where=(labels == old) & where[region])
        return labels


class Finished(NamedTuple):
    maps: Maps  # of the block's core
    voxels: np.ndarray  # by label
    filled: np.ndarray  # the sum of fractions, by label
    steps: int
    settled: bool


def finish(problem: Problem, block: Block, state: State | None, relabelling: Relabelling) -> Finished:
    state = state or settle(problem, block)
    shape = extent(block.outer)
    flat = _boundary_maps(state, relabelling.table)
    labels, rival, depth, share = (np.array(unflatten(each, shape, problem.scan.spacing)[block.inner]) for each in flat)
    labels, rival = (relabelling.placed(each, block.core) for each in (labels, rival))
    voxels = np.zeros(256, int)
    for label in {*relabelling.table[1:].tolist(), *(relabelling.split or [0])[1:]}:
        voxels[label] = np.count_nonzero(labels == label)
    mixed = np.flatnonzero(share.ravel() > 0)
    given, own, other = (pick(each.ravel(), mixed) for each in (share, labels, rival))
    filled = voxels + (np.bincount(other, given, 256) - np.bincount(own, given, 256)) / 255
    return Finished(Maps(labels, rival, depth, share), voxels, filled, state.steps, state.settled)


def _boundary_maps(state: State, table: np.ndarray) -> tuple[np.ndarray, ...]:
    front = state.front
    labels = pick(table, front.labels)
    rival, depth, share = labels.copy(), np.full_like(labels, 255), np.zeros_like(labels)
    for label, nodes in front.parts:
        voxels, phi = front.voxels[nodes].astype(int), front.phi[nodes]
        other = pick(table, front.under[nodes])
        other += (phi <= 0) * (table[label] - other)
        distance = np.clip(np.abs(phi) * DEPTH_STEPS + 0.5, 1, 254).astype(np.uint8)
        visible = (pick(front.labels, voxels) <= label) & (other != pick(labels, voxels))
        nearest = np.flatnonzero(visible & (distance < pick(depth, voxels)))
        voxels = pick(voxels, nearest)
        rival[voxels], depth[voxels] = pick(other, nearest), pick(distance, nearest)
        # Inverting a byte takes it from 255.
        share[voxels] = pick(state.fractions[nodes] ^ (phi > 0) * np.uint8(255), nearest)
    return labels, rival, depth, share


def _bounded(region: Region, shape: tuple[int, ...]) -> Region:
    return tuple(slice(*part.indices(n)) for part, n in zip(region, shape, strict=True))


@dataclass(frozen=True)
class ReportedField:
    """The shading of the brightest class, in the first channel."""

    problem: Problem
    factor: float
    level: float

    @classmethod
    def of(cls, problem: Problem) -> ReportedField | None:
        if (field := problem.model.field) is None:
            return None
        brightest, shift, scale = (
            float(problem.model.mixture.means[:, 0].max()),
            problem.scan.shift[0],
            problem.scan.scale[0],
        )
        response = (float(field.lift[0]) + field.gain * brightest) * scale
        if problem.settings.bias == "additive":
            return cls(problem, response, 0.0)
        intensity = brightest * scale + shift
        return cls(problem, response / intensity if 0 < response < intensity else 1.0, 1.0)

    def __call__(self, region: Region) -> np.ndarray:
        field = self.problem.model.field
        assert field is not None
        grid = field.values[0] * np.float32(self.factor) + np.float32(self.level)
        return field.interpolate(grid, _bounded(region, self.problem.scan.grid.shape))


@dataclass(frozen=True)
class Posteriors:
    problem: Problem
    labels: Voxels
    relabelling: Relabelling

    def __call__(self, label: int, region: Region) -> np.ndarray:
        shape, table = self.problem.scan.grid.shape, self.relabelling.table
        region = _bounded(region, shape)
        solid = tuple(slice(part.start, part.stop) for part in region)
        engine = np.zeros(256, np.uint8)  # any component of a class stands for it
        engine[table] = np.arange(len(table))
        wanted = label
        if self.relabelling.split is not None:
            _, old, new = self.relabelling.split
            engine[new], wanted = engine[old], old if label == new else label
        problem = replace(self.problem, scan=replace(self.problem.scan, seeds=None))
        result = np.zeros(extent(solid), np.float32)
        for core, _ in split(solid):
            block = Block(core, widened(core, HALO, whole(shape)))
            data = BlockData(problem, block.outer)
            shares = block_posteriors(data, data.lattice.flatten(engine[self.labels[block.outer]]))
            own = data.lattice.unflatten(shares[table[1:] == wanted].sum(axis=0))[block.inner]
            own *= self.relabelling.placed(np.full(own.shape, wanted, np.uint8), core) == label
            result[Block(core, solid).inner] = np.minimum(own, 1)
        return result[tuple(slice(None, None, part.step) for part in region)]
