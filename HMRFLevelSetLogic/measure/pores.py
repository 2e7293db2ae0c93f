"""Closed pores, and total, open and closed porosity, block by block."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..errors import InputError
from ..voxels.grid import Grid, Region, Voxels, WritableVoxels
from .solid import Allocate, Cancel, Workers
from .specimen import Specimen
from .voids import CORE, OPEN, counted_on, parts_of, stretches

if TYPE_CHECKING:
    from ..result import Result

_ROWS_AT_ONCE = 1 << 10


class Pore(NamedTuple):
    volume_mm3: float
    diameter_mm: float  # of the sphere with that volume; in a single slice, of the disc with that area
    x_mm: float  # the centre, in LPS
    y_mm: float
    z_mm: float
    voxels: int
    sphericity: float  # that sphere's area over the pore's (Wadell); in a single slice, the same of perimeters


class _Listing(NamedTuple):
    """The listed pores that end in one `Stretch`."""

    cores: list[Region]
    inherited: int
    table: Voxels  # as `_table` gives it, sorted
    places: Voxels  # of each member, among the unfinished pieces and then the rows; that of the open void if unlisted


@dataclass(frozen=True)
class Porosity:
    """The volumes and shares count all closed pores, also those too small to be listed."""

    pore_volume_mm3: float  # closed
    open_volume_mm3: float  # the rest of the void within the envelope
    material_volume_mm3: float  # of all the other classes
    _listings: list[_Listing] = field(repr=False, compare=False)
    _specimen: Specimen = field(repr=False, compare=False)

    @property
    def envelope_mm3(self) -> float:
        return self.material_volume_mm3 + self.pore_volume_mm3 + self.open_volume_mm3

    @property
    def closed_percent(self) -> float:
        return _percent(self.pore_volume_mm3, self.envelope_mm3)

    @property
    def open_percent(self) -> float:
        return _percent(self.open_volume_mm3, self.envelope_mm3)

    @property
    def total_percent(self) -> float:
        return self.open_percent + self.closed_percent

    @property
    def percent(self) -> float:
        """The closed pores' share of the material and themselves, which needs no envelope."""
        return _percent(self.pore_volume_mm3, self.pore_volume_mm3 + self.material_volume_mm3)

    @property
    def count(self) -> int:
        return sum(each.table.shape[0] for each in self._listings)

    @cached_property
    def pores(self) -> tuple[Pore, ...]:
        return tuple(self.rows())

    def rows(self) -> Iterator[Pore]:
        """The listed pores, the largest first."""
        for (volume, z, y, x, diameter, voxels, sphericity), _ in self._merged():
            yield Pore(-volume, diameter, x, y, z, int(voxels), sphericity)

    def label_map(self, allocate: Allocate | None = None) -> Voxels:
        """Each listed pore's voxels hold its place in the list, from 1. Indexed z, y, x."""
        specimen, allocate = self._specimen, allocate or np.zeros
        labels = allocate(specimen.result.grid.shape, np.uint16 if self.count < 1 << 16 else np.uint32)
        unfinished = np.zeros(1, np.int64)
        # A piece gets its number where it ends, so the numbers are handed back from the last stretch to the first.
        for (cores, inherited, _, places), own in zip(self._listings[::-1], self._numbers(allocate)[::-1], strict=True):
            numbers = np.concatenate([unfinished, own[:]]).take(places[:])
            unfinished, last = numbers[:inherited], inherited - 1
            for core, (part, more) in zip(cores, specimen.workers.map(partial(parts_of, specimen), cores), strict=True):
                if more:
                    labels[core] = numbers.take(counted_on(part[CORE].clip(OPEN), last))
                last += more
        return labels

    def _numbers(self, allocate: Allocate) -> list[WritableVoxels]:
        """For each listing, its rows' places in the whole list."""
        numbers = [_kept(np.zeros(each.table.shape[0], np.uint32), allocate) for each in self._listings]
        merged, written = (source for _, source in self._merged()), [0] * len(numbers)
        at_once = _ROWS_AT_ONCE * len(numbers)  # so that the number of writes grows only as the list does
        for start in range(1, self.count + 1, at_once):
            sources = np.fromiter(islice(merged, at_once), np.min_scalar_type(len(numbers)))
            grouped = np.split(start + np.argsort(sources, kind="stable"), np.cumsum(np.bincount(sources))[:-1])
            for source, some in enumerate(grouped):
                numbers[source][written[source] : written[source] + len(some)] = some
                written[source] += len(some)
        return numbers

    def _merged(self) -> Iterator[tuple[list[float], int]]:
        """The rows of all the listings in order, each with its listing's index."""

        def rows(source: int, listing: _Listing) -> Iterator[tuple[list[float], int]]:
            return ((row.tolist(), source) for some in _read(listing.table) for row in some)

        return heapq.merge(*(rows(*each) for each in enumerate(self._listings)))


def find_pores(
    result: Result,
    key: int | str | None = None,
    *,
    least_diameter: float = 0.0,
    allocate: Allocate | None = None,
    threads: int | None = None,
    cancel: Cancel = None,
) -> Porosity:
    """The pieces of a class, by default the darkest, that touch neither the volume's edge nor an unsegmented voxel.

    Voxels that share a corner are one piece. Volumes count the share of mixed voxels on both sides of a pore's wall.
    Pores under `least_diameter`, in millimetres, are not listed. `allocate(shape, dtype)` gives the zeroed arrays that
    hold the list, and may keep them on disk.
    """
    if not (math.isfinite(least_diameter) and least_diameter >= 0):
        raise InputError(f"the least pore diameter must be 0 or more millimetres, not {least_diameter}")
    specimen = Specimen(result, key, Workers(threads, cancel))
    listings, shares = [], 0.0
    for cores, inherited, piece, sums, unfinished in stretches(specimen):
        closed = np.flatnonzero(~unfinished & (sums[:, 1] > 0))
        shares += float(sums[closed, 1].sum())
        table = _table(sums[closed], result.grid)
        order = np.lexsort(table.T[3::-1])
        order = order[table[order, 4] >= least_diameter]
        places, placed = np.zeros(len(sums), np.int32), np.concatenate([np.flatnonzero(unfinished), closed[order]])
        places[placed] = np.arange(len(placed))
        kept = (_kept(each, allocate or np.zeros) for each in (table[order], places[piece]))
        listings.append(_Listing(cores, inherited, *kept))
    volume = shares * (result.grid.voxel_volume / 255)
    return Porosity(volume, max(specimen.void_mm3 - volume, 0.0), specimen.material_mm3, listings, specimen)


def _percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole else 0.0


def _read(table: Voxels) -> Iterator[np.ndarray]:
    return (table[start : start + _ROWS_AT_ONCE] for start in range(0, table.shape[0], _ROWS_AT_ONCE))


def _kept(values: np.ndarray, allocate: Allocate) -> WritableVoxels:
    kept = allocate(values.shape, values.dtype) if len(values) else values
    kept[:] = values
    return kept


def _table(totals: np.ndarray, grid: Grid) -> np.ndarray:
    """The fields of `Pore`, beginning with those that order the list: minus the volume, z, y and x.

    Sphericity takes the volume within the same wall as the area, so it is never over 1.
    """
    voxels, shares, areas, fluxes = totals[:, [0, 1, 5, 6]].T
    volumes, matrix = shares * (grid.voxel_volume / 255), grid.index_to_lps
    centres = (totals[:, 4:1:-1] / shares[:, None]) @ matrix[:3, :3].T + matrix[:3, 3]
    if 1 in grid.shape:
        thickness = grid.spacing[grid.shape.index(1)]
        diameters, ideal = np.sqrt(4 / np.pi * volumes / thickness), np.sqrt(2 * np.pi * np.abs(fluxes) * thickness)
    else:
        diameters, ideal = np.cbrt(6 / np.pi * volumes), np.cbrt(4 * np.pi * fluxes**2)
    sphericities = np.divide(
        ideal, areas, out=np.full(len(areas), np.nan), where=(areas > 0) & (grid.shape.count(1) < 2)
    )
    return np.column_stack([-volumes, centres[:, ::-1], diameters, voxels, sphericities])
