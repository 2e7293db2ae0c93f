"""One label against the rest: the level set alone, on a volume that is scaled to 0 outside and 1 inside."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..anatomy.record import Layer
from ..levelset.rounds import settle
from ..model.mixture import Mixture
from ..model.problem import Problem
from ..model.update import Model
from ..prepare.scan import Scan, marked
from ..result import Maps
from ..voxels.blocks import Block, Runner, extent, split, whole
from ..voxels.grid import Grid, Voxels
from .boundaries import boundary_maps
from .weights import chosen_method, make_recipe

_OUTSIDE, _INSIDE = 1, 2


def draw(layer: Layer, grid: Grid, mask: Voxels | None, runner: Runner) -> np.ndarray:
    """The voxels inside the layer's boundary."""
    inside, blocks = np.zeros(grid.shape, bool), split(whole(grid.shape))
    for block, maps in zip(blocks, runner.map(_drawn, [(layer, grid, mask, each) for each in blocks]), strict=True):
        if maps:
            inside[block.core] = maps.labels == _INSIDE
    return inside


def paint(maps: Maps, layer: Layer, grid: Grid, mask: Voxels | None, block: Block) -> Maps:
    """The maps of a block's core, with the layer on top."""
    if not (drawn := _drawn(layer, grid, mask, block)):
        return maps
    labels, rival, depth, share = (each[...] for each in maps)
    inside, label = drawn.labels == _INSIDE, np.uint8(layer.label)
    nearest = inside | (drawn.labels == _OUTSIDE) & (drawn.depth[...] < depth)
    return Maps(
        np.where(inside, label, labels),
        np.where(inside, labels, np.where(nearest, label, rival)),
        np.where(nearest, drawn.depth[...], depth),
        np.where(nearest, drawn.share[...], share),
    )


def _drawn(layer: Layer, grid: Grid, mask: Voxels | None, block: Block) -> Maps | None:
    """The layer alone, in the block's core. None where it does not reach."""
    if not (start := marked(layer.start[block.outer])).any():
        return None
    shape, position = extent(block.outer), layer.position[block.outer]
    start = position > 0.5 if layer.starts_half_way else start
    scan = Scan(
        replace(grid, shape=shape),
        (position,),
        None if mask is None else mask[block.outer],
        start=start.view(np.uint8) + np.uint8(_OUTSIDE),
        shift=(0.0,),
        scale=(1.0,),
    )
    blur = tuple(sd**2 for sd, spacing in zip(layer.blur, scan.spacing, strict=True) if math.isfinite(spacing))
    recipe = make_recipe(layer.settings, chosen_method(layer.settings, True), "none", False, layer.noise, blur)
    model, same = Model(Mixture.at(np.array([[0], [1]])), None), np.arange(256, dtype=np.uint8)
    problem = Problem(scan, recipe, model, layer.noise, blur, same, same)
    alone = Block(block.inner, whole(shape))
    return boundary_maps(settle(problem, alone), same, alone, scan.spacing)
