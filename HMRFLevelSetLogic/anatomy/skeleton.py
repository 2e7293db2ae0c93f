"""Where a patient's bones are."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..voxels.blocks import Block, Runner, extent, split, widened
from ..voxels.grid import Region
from .coarse import Binned, Expanded, Packed, box_of
from .cortex import Limits, find_cortex, smoothed
from .edge_width import edge_widths
from .enhancement import find_enhancement
from .hounsfield import GAS
from .marrow import solid_bones
from .morphology import dilate
from .patient import AT_SKIN, UNDER_SKIN, Patient
from .streaks import METAL, STREAK_LENGTH, without_streaks
from .surface import printable

TILE_VOXELS = 3_000_000  # and no more, since each thread keeps the memory of the largest tile that it has had
_OVERLAP = 16.0  # mm that a tile sees of its neighbours: the radius of a vertebra
_FINEST = 1.0  # mm; voxels of half this size or less are binned, for the search alone


def tiles_at_once(voxels: int) -> int:
    """Whatever the cores. A tile and its overlap take 40 bytes for each voxel, so this is 4 for the scan's."""
    return max(2, voxels // (10 * TILE_VOXELS))


def find_skeleton(patient: Patient, sensitivity: float, runner: Runner, axial: int = 0) -> Expanded:
    """The solid bones, on the scan's grid. They are sought in overlapping tiles, so that memory is bounded.

    `axial` is the array's axis that runs from the feet to the head.
    """
    bins = np.maximum(1, (_FINEST / patient.voxel + 0.01).astype(int))
    organs, pools, angiogram = find_enhancement(np.where(patient.body, patient.cells, 0), patient.step)
    edges = edge_widths(replace(patient.units, floor=None), patient.voxel)
    limits = Limits.of(sensitivity, organs, angiogram, edges)
    search = _Search(
        Binned(patient.units, bins),
        Binned(patient.zones, bins),
        Binned(patient.expanded(pools), bins),
        patient.voxel * bins,
        limits,
        axial,
    )
    solid = Packed(search.units.shape)
    hints = dilate(patient.body & (patient.cells > limits.faint), 2)
    tiles = list(search.tiles(box_of(hints), patient.step)) if hints.any() else []
    at_once = tiles_at_once(math.prod(patient.units.shape))
    for first in range(0, len(tiles), at_once):
        batch = tiles[first : first + at_once]
        found = runner.map(search.bones, [(tile,) for tile in batch], 0.3 * (first + len(batch)) / len(tiles))
        for tile, bones in zip(batch, found, strict=True):
            solid[tile.core] = bones
    return Expanded(solid, bins, patient.units.shape)


@dataclass(frozen=True, eq=False)
class _Search:
    units: Binned
    zones: Binned
    pools: Binned
    spacing: np.ndarray
    limits: Limits
    axial: int

    def tiles(self, cells: Region, step: np.ndarray) -> Iterator[Block]:
        """Nearly cubic tiles that cover a box of the coarse grid."""
        ends = np.array([(at.start, at.stop) for at in cells]).T * step / self.spacing
        first, last = ends[0].astype(int), np.minimum(np.ceil(ends[1]).astype(int), self.units.shape)
        counts, overlap = np.ones(3, int), np.ceil(_OVERLAP / self.spacing).astype(int)
        while np.prod((last - first) / counts) > TILE_VOXELS:
            counts[np.argmax((last - first) / counts * self.spacing)] += 1
        for place in itertools.product(*map(range, counts)):
            start, stop = (first + (last - first) * (np.array(place) + end) // counts for end in (0, 1))
            outer = np.maximum(start - overlap, 0), np.minimum(stop + overlap, self.units.shape)
            yield Block(*(tuple(map(slice, low.tolist(), high.tolist())) for low, high in ((start, stop), outer)))

    def bones(self, tile: Block) -> np.ndarray:
        smooth, gas = np.empty(extent(tile.outer), np.int16), np.empty(extent(tile.outer), bool)
        inside, deep, pools = np.empty((3, *gas.shape), bool)
        for block in split(tile.outer):
            near = Block(block.core, widened(block.core, 2, tile.outer))
            units, zones, place = self.units[near.outer], self.zones[near.core], Block(near.core, tile.outer).inner
            smooth[place], gas[place] = smoothed(units, self.spacing)[near.inner], units[near.inner] < GAS
            inside[place], deep[place] = (zones >= AT_SKIN) & (units[near.inner] > GAS), zones == UNDER_SKIN
            pools[place] = self.pools[near.core]
        if (metal := (smooth > METAL) & inside).any():
            box = box_of(metal, STREAK_LENGTH / self.spacing)
            region = (slice(at.start + by.start, at.stop + by.start) for at, by in zip(box, tile.outer, strict=True))
            smooth[box] = without_streaks(smooth[box], self.units[tuple(region)], metal[box], self.spacing, self.axial)
        bones = np.zeros(gas.shape, bool)
        if inside.any():
            # Within the patient's box, so that padding beyond a cut bone makes no ridge and opens no marrow.
            body = box_of(inside)
            bones[body] = find_cortex(
                smooth[body], gas[body], inside[body], deep[body], pools[body], self.spacing, self.limits
            )
        if bones.any():
            box = widened(box_of(bones), int(_OVERLAP / 2 / self.spacing.min()), body)
            cortex, smooth, gas = (np.ascontiguousarray(each[box]) for each in (bones, smooth, gas))
            solid = solid_bones(cortex, smooth, gas, self.spacing, self.limits)
            bones[box] = printable(solid, smooth, self.spacing)
        return bones[tile.inner]
