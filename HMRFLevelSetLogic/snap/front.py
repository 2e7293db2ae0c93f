"""Moves the boundary through the voxels, one layer at a time."""

from __future__ import annotations

import numpy as np

from ..voxels.blocks import Runner
from ..voxels.lattice import Lattice, pick
from .edges import Edges
from .surface import Surface

_PLACING = 2.0  # log odds for each voxel of distance from where the patch's edge lies
_COUPLING = 1.0  # log odds that each face neighbour lends
_BLUR = 0.25  # the share of a voxel's intensity that is its neighbours' mean
_SWEEPS = 3  # of the mean field
_SURE = 127  # a mean-field label, as int8


def moved(values: np.ndarray, surface: Surface, edges: Edges, runner: Runner) -> np.ndarray:
    """The new region, flat. The front's log odds are the data term of a Potts model, solved by mean field."""
    lattice = surface.lattice
    voxels, odds = _front(values, surface, edges, runner)
    labels = surface.inside.view(np.int8) * np.int8(2) - np.int8(1)
    labels *= _SURE
    labels *= lattice.usable
    field = odds
    for _ in range(_SWEEPS):
        labels[voxels] = np.rint(_SURE * np.tanh(field / 2))
        field = odds.copy()
        for step, length in zip(lattice.steps, lattice.spacing, strict=True):
            both = np.add(pick(labels, voxels + step), pick(labels, voxels - step), dtype=np.float32)
            field += both * (_COUPLING / _SURE / length)
        runner.progress(0.95)
    inside = surface.inside.copy()
    inside[voxels] = field > 0
    return inside


def _front(values: np.ndarray, surface: Surface, edges: Edges, runner: Runner) -> tuple[np.ndarray, np.ndarray]:
    """The voxels that the boundary may cross, and the log odds that each is inside.

    The front leaves each face both ways, and stops at voxels that were drawn rightly, so it never jumps a wall.
    """
    lattice, count = surface.lattice, len(surface.inner)
    steps, spacing = np.array(lattice.steps), np.array(lattice.spacing, np.float32)[:, None]
    moves = np.concatenate([np.eye(len(steps), dtype=np.int16), -np.eye(len(steps), dtype=np.int16)], axis=1)
    patches = np.repeat(np.arange(len(surface.sizes)), surface.sizes)
    halves = np.sum(surface.normals * surface.outward, axis=0) / 2
    claims = np.zeros(len(values), np.int32)  # not 0 once the front has been there
    reached, odds = [], []
    for way in (1, -1):
        # `travelled` leads to each voxel from the one on the other side of the face that its front left.
        faces, travelled = np.arange(count), way * surface.outward
        voxels = surface.inner + (steps @ surface.outward if way > 0 else 0)
        while len(voxels):
            # Of the fronts that reach a voxel together, the one from the nearest face claims it, by writing last.
            squared = np.sum(np.square(travelled * spacing), axis=0) / surface.reach**2
            order = np.flatnonzero(squared <= 1)
            order = order[np.argsort((65535 * (1 - squared[order])).astype(np.uint16), kind="stable")]
            claims[voxels[order]] = order + 1
            first = np.flatnonzero(pick(claims, voxels) == np.arange(1, len(voxels) + 1))
            voxels, faces, travelled = (pick(each, first) for each in (voxels, faces, travelled))

            patch = pick(patches, faces)
            depth = np.abs(way * np.sum(travelled * pick(surface.normals, faces), axis=0) - pick(halves, faces))
            inside = edges.levels.odds(_denoised(values, voxels, lattice), patch)
            inside += _PLACING * (pick(edges.shifts, patch) - way * depth) - way * pick(edges.hold, patch)
            reached.append(voxels)
            odds.append(inside)

            passed = np.flatnonzero(way * inside > 0)
            ahead = voxels[passed, None] + steps @ moves
            free = pick(lattice.usable, ahead) & (pick(surface.inside, ahead) == (way < 0)) & (pick(claims, ahead) == 0)
            source, move = np.nonzero(free)
            source = passed[source]
            voxels, faces, travelled = ahead[free], faces[source], pick(travelled, source) + pick(moves, move)
            runner.progress(0.85 - 0.05 * way)
    return np.concatenate(reached), np.concatenate(odds)


def _denoised(values: np.ndarray, voxels: np.ndarray, lattice: Lattice) -> np.ndarray:
    weights = np.repeat(lattice.spacing, 2) ** -2
    around = np.einsum("n,nv->v", weights / weights.sum(), lattice.around(values, voxels))
    return (1 - _BLUR) * pick(values, voxels).astype(float) + _BLUR * around
