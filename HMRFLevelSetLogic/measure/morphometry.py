"""The figures by which porous and trabecular samples are compared, for each class."""

from __future__ import annotations

import math
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..voxels.grid import Region
from .contour import cell_blocks, contour, corners_of
from .distance import shifted
from .solid import Allocate, Cancel, Solid, Workers
from .specimen import Specimen
from .thickness import Thickness, local_thickness

if TYPE_CHECKING:
    from ..result import Result


class ClassMeasures(NamedTuple):
    """A figure that is undefined is NaN. The void's volume, share and thickness are those within the envelope."""

    label: int
    name: str
    volume_mm3: float
    envelope_percent: float
    area_mm2: float  # without the faces where the volume or the mask cuts the class
    thickness_mean_mm: float
    thickness_sd_mm: float
    thickness_max_mm: float
    spacing_mean_mm: float  # the thickness of the rest of the envelope
    spacing_sd_mm: float
    euler_number: int  # pieces − tunnels + cavities


class Morphometry:
    """Measures the classes of one result. It keeps the figures that they share, and no maps.

    `void` is the class that surrounds the sample and fills its pores, by default the darkest. `allocate(shape, dtype)`
    gives the zeroed volumes that thickness needs, and may keep them on disk.
    """

    def __init__(
        self,
        result: Result,
        void: int | str | None = None,
        *,
        allocate: Allocate | None = None,
        threads: int | None = None,
        cancel: Cancel = None,
    ) -> None:
        self._result, self._allocate, self._workers = result, allocate or np.zeros, Workers(threads, cancel)
        self._specimen = Specimen(result, void, self._workers)
        self._figures: dict[frozenset[int], tuple[float, float, float]] = {}

    def thickness(self, key: int | str) -> Thickness:
        return self._thickness(frozenset([self._result.find(key).label]))

    def measures(self, key: int | str) -> ClassMeasures:
        tissue, specimen = self._result.find(key), self._specimen
        own = frozenset([tissue.label])
        rest = (specimen.materials | {specimen.void}) - own
        for labels in (own, rest):
            if labels not in self._figures:
                self._thickness(labels)
        volume = specimen.void_mm3 if tissue.label == specimen.void else float(tissue.fraction_volume_mm3)
        envelope = specimen.material_mm3 + specimen.void_mm3
        solid = Solid.of_class(self._result, tissue.label)
        areas, eulers = zip(*self._workers.map(partial(_area_and_euler, solid), cell_blocks(solid.grid)), strict=True)
        share = 100 * volume / envelope if envelope else math.nan
        (mean, sd, largest), (spacing, spacing_sd, _) = self._figures[own], self._figures[rest]
        return ClassMeasures(
            int(tissue.label),
            tissue.name,
            volume,
            share,
            sum(areas),
            mean,
            sd,
            largest,
            spacing,
            spacing_sd,
            sum(eulers),
        )

    def _thickness(self, labels: frozenset[int]) -> Thickness:
        found = local_thickness(self._specimen.solid(labels), self._allocate, self._workers)
        self._figures[labels] = found.mean_mm, found.sd_mm, found.max_mm
        return found


def _area_and_euler(solid: Solid, cells: Region) -> tuple[float, int]:
    """One block's part of each. Voxels count as closed cubes, so those that share a corner are joined."""
    region, margins = corners_of(cells, solid.grid)
    inside, euler = np.pad(solid.read(region)[0], margins), 0
    if not inside.any():
        return 0.0, 0
    # Corners − edges + faces − cubes. Along an axis, each lies within a voxel or between two, and then needs either.
    for within in product((False, True), repeat=3):
        present = inside
        for axis in range(3):
            behind, ahead = shifted(axis, 1)
            present = present[ahead] if within[axis] else present[behind] | present[ahead]
        euler += (-1) ** sum(within) * int(np.count_nonzero(present))
    found = contour(solid, cells, closed=False)
    return found.mesh.area() if found else 0.0, euler
