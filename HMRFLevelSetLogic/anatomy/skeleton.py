"""Where a patient's bones are, and the local levels between which the engine draws their surface."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..voxels.blocks import Block, Runner, extent, split, whole, widened
from ..voxels.grid import Region
from .coarse import Binned, Expanded, Packed, bounded, box_of
from .cortex import Limits, find_cortex, find_enhancement, local_peak, smoothed, surface_level
from .hounsfield import GAS, MUSCLE, Hounsfield
from .marrow import solid_bones
from .morphology import blurred, dilate
from .patient import AT_SKIN, UNDER_SKIN, Patient

F = np.float32
TILE_VOXELS = 8_000_000
_OVERLAP = 16.0  # mm that a tile sees of its neighbours: the radius of a vertebra
_FINEST = 1.0  # mm; voxels of half this size or less are binned, for the search alone
_SPECK = 40.0  # mm³; a smaller piece cannot be printed
_FAINTEST_PEAK = 150  # Hounsfield units; half-way up to less than this lies in soft tissue


def find_skeleton(patient: Patient, sensitivity: float, runner: Runner) -> Expanded:
    """The solid bones, on the scan's grid. They are sought in overlapping tiles, so that memory is bounded."""
    bins = np.maximum(1, (_FINEST / patient.voxel + 0.01).astype(int))
    organs, pools = find_enhancement(np.where(patient.body, patient.cells, 0), patient.step)
    limits = Limits.of(sensitivity, organs)
    search = _Search(
        Binned(patient.units, bins),
        Binned(patient.zones, bins),
        Binned(patient.expanded(pools), bins),
        patient.voxel * bins,
        limits,
    )
    solid = Packed(search.units.shape)
    hints = dilate(patient.body & (patient.cells > limits.faint), 2, np.ones(3))
    tiles = list(search.tiles(box_of(hints), patient.step)) if hints.any() else []
    for tile, found in zip(tiles, runner.map(search.bones, [(tile,) for tile in tiles], 0.3), strict=True):
        solid[tile.core] = found
    return Expanded(solid, bins, patient.units.shape)


@dataclass(frozen=True, eq=False)
class _Search:
    units: Binned
    zones: Binned
    pools: Binned
    spacing: np.ndarray
    limits: Limits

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
            pieces = ndimage.label(solid, np.ones((3, 3, 3)))[0][solid]
            # A piece in a thin slab is taken to go on beyond it.
            voxel_volume = np.maximum(self.spacing, np.cbrt(_SPECK) / np.array(self.units.shape)).prod()
            solid[solid] = (np.bincount(pieces) * voxel_volume >= _SPECK)[pieces]
            bones[box] = solid
        return bones[tile.inner]


@dataclass(frozen=True, eq=False)
class BonePosition:
    """`Voxels` that are 0 at the level of soft tissue and 1 at the local peak of bone, so the surface is at a half.

    Dense bone is then not inflated, nor thin bone holed, as they are by one threshold.
    """

    units: Hounsfield
    solid: Expanded
    spacing: np.ndarray
    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.units.shape

    def __getitem__(self, region: Region) -> np.ndarray:
        region = bounded(region, self.shape)
        block = Block(region, widened(region, int(1 / self.spacing.min()) + 1, whole(self.shape)))
        solid, smooth = self.solid[block.outer], smoothed(self.units[block.outer], self.spacing)
        peak, around = local_peak(smooth * solid, self.spacing), 1 / self.spacing
        peak = np.maximum(blurred(peak, 1.4 * around) / (blurred(peak > 0, 1.4 * around) + F(1e-3)), F(_FAINTEST_PEAK))
        position = (smooth - F(MUSCLE)) / (2 * (surface_level(peak, self.spacing) - F(MUSCLE)))
        # Marrow and faint walls are inside whatever their level, and all that lies away from the solid is outside.
        share = blurred(solid, np.maximum(0.7 / self.spacing, 0.5))
        crest = (
            np.minimum(F(2.5) * share, 1)
            * (smooth - F(MUSCLE))
            / (F(2.4) * np.maximum(blurred(smooth, np.maximum(around, 0.6)) - F(MUSCLE), F(25)))
        )
        least = np.maximum(F(1.6) * share - F(0.6), crest)
        return np.clip(position, least, np.minimum(4 * share, 1))[block.inner]
