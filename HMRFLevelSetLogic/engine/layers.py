"""One label against the rest: the level set alone, on a volume that is scaled to 0 outside and 1 inside."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..anatomy.coarse import box_of
from ..anatomy.record import Layer
from ..levelset.rounds import settle
from ..model.mixture import Mixture
from ..model.problem import Problem
from ..model.update import Model
from ..prepare.scan import Scan
from ..result import Maps
from ..voxels.blocks import HALO, Block, extent, whole, widened
from ..voxels.grid import Grid, Region, Voxels, marked
from .boundaries import boundary_maps
from .weights import chosen_method, make_recipe

_OUTSIDE, _INSIDE = 1, 2


def paint(maps: Maps, layer: Layer, grid: Grid, mask: Voxels | None, block: Block) -> Maps:
    """The maps of a block's core, with the layer on top."""
    if not (drawn := _drawn(layer, grid, mask, block)):
        return maps
    painted, place = [np.array(each[...]) for each in maps], Block(drawn.region, block.core).inner
    labels, rival, depth, share = (each[place] for each in painted)
    own, _, own_depth, own_share = (each[...] for each in drawn.maps)
    inside = own == _INSIDE
    nearest = inside | (own == _OUTSIDE) & (own_depth < depth)
    np.copyto(rival, np.where(inside, labels, np.uint8(layer.label)), where=nearest)
    np.copyto(depth, own_depth, where=nearest)
    np.copyto(share, own_share, where=nearest)
    labels[inside] = layer.label
    return Maps(*painted)


class _Drawn(NamedTuple):
    region: Region
    maps: Maps


def _drawn(layer: Layer, grid: Grid, mask: Voxels | None, block: Block) -> _Drawn | None:
    """The layer alone, in the part of the block's core that it reaches."""
    if not (start := marked(layer.start[block.outer])).any():
        return None
    if layer.starts_half_way:  # the boundary then stays near the start
        box = widened(box_of(start), HALO, whole(start.shape))
        outer = tuple(slice(at.start + by.start, at.stop + by.start) for at, by in zip(box, block.outer, strict=True))
        block = Block(widened(outer, 0, block.core), outer)
        if min(extent(block.core)) < 1:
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
    blur = tuple(0.0 for spacing in scan.spacing if math.isfinite(spacing))  # none is undone
    recipe = make_recipe(layer.settings, chosen_method(layer.settings, True), "none", False, layer.noise, blur)
    model, same = Model(Mixture.at(np.array([[0], [1]])), None), np.arange(256, dtype=np.uint8)
    problem = Problem(scan, recipe, model, layer.noise, blur, same, same)
    alone = Block(block.inner, whole(shape))
    return _Drawn(block.core, boundary_maps(settle(problem, alone), same, alone, scan.spacing))
